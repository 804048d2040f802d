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
	Soaked   time.Duration       `json:"soaked,omitempty"`
	Approved bool                `json:"approved,omitempty"`
	Checks   []*checkRun         `json:"checks,omitempty"`
	// Passed says that the hold at Index is over but for the look back.
	Passed bool `json:"passed,omitempty"`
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
		if !run.Passed && !r.passHold(ctx, site, holds[run.Index]) || !r.confirmAt(ctx, site) {
			return false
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

func (r *root) passHold(ctx workflow.Context, site holdSite, hold plan.Hold) bool {
	r.holding++
	passed, why := r.awaitHold(ctx, site, hold)
	r.holding--
	if !passed || ctx.Err() != nil {
		return false
	}
	if site.run.Shown != nil {
		countWait(ctx, why, workflow.Now(ctx).Sub(site.run.Since))
	}
	if site.run.Passed = true; site.at.cluster == nil {
		r.doubtAll()
	}
	r.publish()
	return true
}

// confirmAt ends a hold with a look back: at a tier in its cluster, and at a step in all.
func (r *root) confirmAt(ctx workflow.Context, site holdSite) bool {
	if site.at.cluster == nil {
		return r.awaitDoubted(ctx)
	}
	site.at.cluster.rested = true
	return r.confirm(ctx, site.at.cluster)
}

func (r *root) awaitHold(ctx workflow.Context, site holdSite, hold plan.Hold) (bool, cause) {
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

// soak counts only time in which the rollout runs, since only then do its checks watch. It waits in slices, so that a
// server that was off for days adds one slice at most.
func (r *root) soak(ctx workflow.Context, site holdSite, length plan.Duration) bool {
	const pieces, shortest = 20, 5 * time.Second
	run, total := site.run, time.Duration(length)
	r.beginHold(ctx, site, rollout.HoldStatus{WaitsFor: fmt.Sprintf("a soak of %s", length)})
	options := workflow.TimerOptions{Summary: summary(fmt.Sprintf("Soak for %s%s", length, holdPlace(*run.Shown)))}
	// The sum is kept here, because a rollback clears the hold under a soak that it interrupts.
	for soaked := run.Soaked; soaked < total; {
		began, slice := workflow.Now(ctx), min(total-soaked, max(total/pieces, shortest))
		run.Shown.Until = began.Add(total - soaked)
		if err := workflow.NewTimerWithOptions(ctx, slice, options).Get(ctx, nil); err != nil || ctx.Err() != nil {
			if run.Shown != nil {
				run.Soaked, run.Shown.Until = soaked+min(slice, workflow.Now(ctx).Sub(began)), time.Time{}
			}
			return false
		}
		soaked += slice
	}
	return true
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
		if run.Shown != nil && !run.Approved && !run.Passed {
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
