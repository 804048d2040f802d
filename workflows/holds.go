package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// holdRun is the progress through one list of holds.
type holdRun struct {
	Index int `json:"index,omitempty"`
	// Shown is set once the hold at Index has begun, which was at Since.
	Shown    *rollout.HoldStatus `json:"shown,omitempty"`
	Since    time.Time           `json:"since,omitzero"`
	Approved bool                `json:"approved,omitempty"`
	Checks   []*checkRun         `json:"checks,omitempty"`
}

// holdSite is where a list of holds stands: at a step, or at one tier in one cluster.
type holdSite struct {
	step string
	at   place
	// clusters are those in which a check is run.
	clusters []*clusterRun
	repeats  bool
	run      *holdRun
}

func (r *root) siteOf(at place) holdSite {
	return holdSite{at: at, clusters: []*clusterRun{at.cluster}, run: &at.tier.Hold}
}

func (r *root) passHolds(ctx workflow.Context, site holdSite, holds []plan.Hold) bool {
	for run := site.run; run.Index < len(holds); *run = (holdRun{Index: run.Index + 1}) {
		if ctx.Err() != nil {
			return false
		}
		passed, why := r.passHold(ctx, site, holds[run.Index])
		if !passed || ctx.Err() != nil {
			return false
		}
		if run.Shown != nil {
			countWait(ctx, why, workflow.Now(ctx).Sub(run.Since))
		}
		r.publish()
	}
	// A check that runs beside this may have failed in the same workflow task.
	if ctx.Err() != nil {
		return false
	}
	*site.run = holdRun{}
	return true
}

func (r *root) passHold(ctx workflow.Context, site holdSite, hold plan.Hold) (bool, cause) {
	switch {
	case hold.Approval != "":
		return r.awaitApproval(ctx, site, hold.Approval), causeApproval
	case hold.Check != nil:
		return r.passCheck(ctx, site, *hold.Check), causeCheck
	}
	return r.soak(ctx, site, hold.Soak), causeSoak
}

// beginHold shows a hold, and reports false if an earlier pass has done so.
func (r *root) beginHold(ctx workflow.Context, site holdSite, status rollout.HoldStatus) bool {
	if site.run.Shown != nil {
		return false
	}
	status.Step = site.step
	status.Cluster, status.Tier = r.names(site.at)
	site.run.Shown, site.run.Since = &status, workflow.Now(ctx)
	r.note(ctx, site.at, "Waiting for "+status.WaitsFor)
	return true
}

func (r *root) awaitApproval(ctx workflow.Context, site holdSite, name string) bool {
	cluster, _ := r.names(site.at)
	key := grant{Approval: name, Cluster: cluster}
	if slices.Contains(r.Granted, key) {
		return true
	}
	if r.beginHold(ctx, site, rollout.HoldStatus{Approval: name, WaitsFor: "approval " + name}) {
		r.notify(ctx, rollout.Notice{Event: rollout.OnApproval, Approval: name, Cluster: cluster})
	}
	if !until(ctx, func() bool { return site.run.Approved }) || ctx.Err() != nil {
		return false
	}
	if !site.repeats {
		r.Granted = append(r.Granted, key)
	}
	return true
}

// soak waits until a fixed time, so that neither a pause nor continue-as-new begins it again.
func (r *root) soak(ctx workflow.Context, site holdSite, length plan.Duration) bool {
	r.beginHold(ctx, site, rollout.HoldStatus{
		Until:    workflow.Now(ctx).Add(time.Duration(length)),
		WaitsFor: fmt.Sprintf("a soak of %s", length),
	})
	left := site.run.Shown.Until.Sub(workflow.Now(ctx))
	options := workflow.TimerOptions{Summary: summary(fmt.Sprintf("Soak for %s%s", length, holdPlace(*site.run.Shown)))}
	return left <= 0 || workflow.NewTimerWithOptions(ctx, left, options).Get(ctx, nil) == nil
}

// holdPlace says where a hold stands, with a leading space.
func holdPlace(hold rollout.HoldStatus) string {
	switch {
	case hold.Tier != "":
		return fmt.Sprintf(" at tier %s in %s", hold.Tier, hold.Cluster)
	case hold.Step != "":
		return " at step " + hold.Step
	}
	return ""
}

// openHolds lists the holds that have begun and not passed.
func (p *program) openHolds() []*holdRun {
	var open []*holdRun
	add := func(run *holdRun) {
		if run.Shown != nil && !run.Approved {
			open = append(open, run)
		}
	}
	add(&p.Hold)
	p.eachTier(func(c *clusterRun, t *tierRun) {
		if !c.Skipped {
			add(&t.Hold)
		}
	})
	return open
}
