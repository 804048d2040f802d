package workflows

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"stagger.dev/stagger/rollout"
)

// ruling is what a control would do. Deciding changes nothing, so an update's validator can do it too.
type ruling struct {
	verdict string
	// apply is nil if there is nothing to do.
	apply func()
}

func (r *root) decide(verb rollout.Verb, control rollout.Control) (ruling, error) {
	switch {
	case r.Aborting && verb == rollout.Abort:
		return ruling{verdict: "already aborting"}, nil
	case r.Aborting:
		return ruling{}, errors.New("the rollout is being aborted")
	case r.outcome != "":
		return ruling{}, errors.New("the rollout is ending; try again once it has closed")
	}
	switch verb {
	case rollout.Approve:
		return r.decideApprove(control)
	case rollout.Pause:
		return r.decidePause(control), nil
	case rollout.Resume:
		return r.decideResume(control)
	case rollout.Rollback:
		return r.decideRollback(control)
	case rollout.Abort:
		return ruling{"aborting; nothing will be undone", func() {
			r.Aborting, r.Why = true, attribution(control)
			r.interrupt()
		}}, nil
	}
	return ruling{}, errors.New("no such control; use approve, pause, resume, abort or rollback")
}

func (r *root) decidePause(control rollout.Control) ruling {
	switch {
	case r.Paused:
		return ruling{verdict: "already paused"}
	case r.Halted && r.autorolled:
		return ruling{"the rollout is halted, and autoroll will not replace it until it is resumed", func() {
			r.Paused, r.Why = true, attribution(control)
			r.stops++
		}}
	case r.Halted:
		return ruling{verdict: "the rollout is halted, and starts nothing until it is resumed"}
	}
	return ruling{"pausing; moves in flight will finish", func() {
		r.Paused, r.Why = true, attribution(control)
		r.stops++
		r.interrupt()
	}}
}

func (r *root) decideRollback(control rollout.Control) (ruling, error) {
	toStep, err := r.stepToReturnTo(control.ToStep)
	switch {
	case err != nil:
		return ruling{}, err
	case r.replacement != nil:
		return ruling{}, errors.New("the plan is being replaced; try again in a moment")
	case len(r.Problems) > 0:
		return ruling{}, errors.New("the rollout is being refused, and has changed nothing")
	case r.Back != nil && r.Back.ToStep == toStep && !r.Paused && !r.Halted:
		return ruling{verdict: "already rolling back"}, nil
	}
	verdict := "rolling back"
	if control.ToStep != "" {
		verdict = "going back to step " + control.ToStep + ", to pause there"
	}
	return ruling{verdict, func() { r.turnBack(toStep, attribution(control)) }}, nil
}

func (r *root) decideResume(control rollout.Control) (ruling, error) {
	skips, err := r.decideSkips(control)
	if err != nil {
		return ruling{}, err
	}
	if !r.Paused && !r.Halted && len(skips) == 0 {
		return ruling{verdict: "neither paused nor halted, so there is nothing to resume"}, nil
	}
	verdict := "resumed"
	if len(skips) > 0 {
		verdict += " without " + rollout.Enumerate(slices.Concat(control.SkipUnits, control.SkipClusters), 10)
	}
	return ruling{verdict, func() {
		r.eachTier(func(_ *clusterRun, t *tierRun) {
			if r.Halted {
				t.Cursor.Retry()
			}
			if !slices.Contains(t.Due, rollout.BetweenUnits) {
				t.Cursor.Lapse()
			}
		})
		for _, skip := range skips {
			skip()
		}
		r.doubtAll()
		r.Paused, r.Halted, r.Failures, r.Why = false, false, nil, attribution(control)
		r.interrupt()
	}}, nil
}

func (r *root) decideSkips(control rollout.Control) ([]func(), error) {
	var skips []func()
	for _, name := range control.SkipClusters {
		c := r.cluster(name)
		if c == nil {
			return nil, r.noSuchCluster(name)
		}
		skips = append(skips, func() {
			c.Skipped, c.Checked = true, true
			r.Skipped = appendFindings(r.Skipped, "cluster "+name, []string{"skipped " + attribution(control)})
		})
	}
	for _, unit := range control.SkipUnits {
		places := r.troubledBy(unit)
		if len(places) == 0 {
			return nil, fmt.Errorf("nothing has failed on, or waits for, a unit named %q; the status names those that can be skipped", unit)
		}
		for _, at := range places {
			skips = append(skips, func() { r.skipUnit(at, unit, control) })
		}
	}
	return skips, nil
}

// troubledBy finds the tiers that a unit holds up. A skip applies only there: other clusters have units of that name.
func (r *root) troubledBy(unit string) []place {
	var failed, waiting []place
	r.eachTier(func(c *clusterRun, t *tierRun) {
		cluster, tier := r.names(place{c, t})
		switch {
		case unit == "":
		case slices.ContainsFunc(r.Failures, func(f rollout.Failure) bool {
			return f.Cluster == cluster && f.Tier == tier && (f.Unit == unit || t.Phase == rollout.Active && mentions(f.Error(), unit))
		}):
			failed = append(failed, place{c, t})
		case mentions(r.awaitedAt(place{c, t}), unit):
			waiting = append(waiting, place{c, t})
		case t.Phase != rollout.Active:
		case mentions(t.View.WaitsFor, unit), slices.ContainsFunc(t.View.InFlight, func(m rollout.MoveStatus) bool { return m.Unit == unit }):
			waiting = append(waiting, place{c, t})
		}
	})
	if len(failed) > 0 {
		return failed
	}
	return waiting
}

func mentions(text, name string) bool {
	return slices.ContainsFunc(strings.Fields(text), func(word string) bool {
		word = strings.Trim(word, `:;,()"`)
		return word == name || strings.HasSuffix(word, "/"+name)
	})
}

func (r *root) skipUnit(at place, unit string, control rollout.Control) {
	if at.tier.leg != nil {
		at.tier.skipping = append(at.tier.skipping, unit)
	}
	at.tier.Cursor.SkipUnit(unit)
	r.Skipped = appendFindings(r.Skipped, r.where(at), []string{unit + " skipped " + attribution(control)})
}

func (r *root) noSuchCluster(name string) error {
	names := make([]string, len(r.Clusters))
	for i, c := range r.Clusters {
		names[i] = c.Cluster.Name
	}
	return fmt.Errorf("the rollout has no cluster %q; it has %s", name, rollout.Enumerate(names, 10))
}
