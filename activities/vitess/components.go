package vitess

import (
	"slices"
	"time"

	"stagger.dev/stagger/activities/kube/apps"
)

// controlWave is the wave of vtctld, VTOrc and vtadmin.
const controlWave = "the control components"

// component is a Deployment that Kubernetes rolls: a cell's gates, or a control component.
type component struct {
	*apps.State
	// cell is set for gates.
	cell string
	// operatorSetsStrategy marks gates whose VitessCell has a strategy for them.
	operatorSetsStrategy bool
	// perShard marks VTOrc, whose change arrives only with its shard's.
	perShard bool
	opening
	// settling says what the operator has yet to do before the Deployment can be judged.
	settling string
	// ignored marks one that is skipped, or that a rollback leaves alone.
	ignored bool
	// diverged marks one to which a rollback has handed something else than it had before.
	diverged bool
}

func (c *component) isGates() bool { return c.cell != "" }

func (c *component) wave() string {
	if c.isGates() {
		return "the gates of " + c.cell
	}
	return controlWave
}

// stale reports whether the Deployment has pods of another template than its present one.
func (c *component) stale() bool {
	return slices.ContainsFunc(c.Places, func(p apps.Place) bool { return !p.Updated })
}

// pausedBehind reports whether resuming the Deployment would restart pods.
func (c *component) pausedBehind() bool { return c.Paused() && c.stale() }

// pausedByStagger reports whether it was Stagger that last paused the Deployment.
func (c *component) pausedByStagger() bool { return c.Paused() && has(c.Object, originalAnnotation) }

func (c *component) hasWork() bool {
	if c.ignored {
		return false
	}
	return c.unopened() || c.settling != "" || !c.Observed || c.stale()
}

// surging reports whether a Deployment that was paused in mid-roll may yet stop its old pods, as it does once the new
// ones are all available.
func (c *component) surging() bool {
	coming := 0
	for _, place := range c.Places {
		if place.Updated && place.Pod != nil && place.Hopeless == "" {
			coming++
		}
	}
	return c.stale() && coming >= c.Desired
}

// followsTablets reports whether the component's change came by way of the tablets, or while it was paused for them.
func (c *component) followsTablets() bool {
	changedWhilePaused := c.pausedByStagger() && !c.unopened() && c.settling == ""
	return c.perShard || changedWhilePaused
}

// waitsFor says what keeps the Deployment from having all its pods updated and available, or is empty.
func (c *component) waitsFor() string {
	if c.settling != "" {
		return c.settling
	}
	return c.WaitsFor(time.Time{})
}

// slowPlace returns the new pod that best explains why a roll has not ended, or nil.
func (c *component) slowPlace() *apps.Place {
	i := slices.IndexFunc(c.Places, func(p apps.Place) bool { return p.Updated && p.Hopeless != "" })
	if i < 0 {
		i = slices.IndexFunc(c.Places, func(p apps.Place) bool { return p.Updated && p.Pod != nil && !p.Available })
	}
	if i < 0 {
		return nil
	}
	return &c.Places[i]
}
