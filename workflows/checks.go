package workflows

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// checkRun is the progress of one check in one cluster.
type checkRun struct {
	Cluster string             `json:"cluster"`
	State   rollout.CheckState `json:"state,omitzero"`
	Passed  bool               `json:"passed,omitempty"`
}

func checkName(check plan.Check) string {
	if check.Webhook != "" {
		return "webhook " + check.Webhook
	}
	return "check " + check.Query
}

func (r *root) passCheck(ctx workflow.Context, site holdSite, check plan.Check) bool {
	hold := site.run
	r.beginHold(ctx, site, rollout.HoldStatus{WaitsFor: rollout.Clip(checkName(check), maxLine)})
	passed := inParallel(ctx, site.clusters, len(site.clusters), func(ctx workflow.Context, c *clusterRun) bool {
		i := slices.IndexFunc(hold.Checks, func(run *checkRun) bool { return run.Cluster == c.Cluster.Name })
		if i < 0 {
			i, hold.Checks = len(hold.Checks), append(hold.Checks, &checkRun{Cluster: c.Cluster.Name})
		}
		request := r.checkRequest(site, c, check)
		request.Since, request.Change = hold.Since, r.changeIn(c, hold.Since)
		return r.sample(ctx, place{c, site.at.tier}, request, hold.Checks[i])
	})
	if passed {
		r.note(ctx, site.at, "Passed: "+checkName(check))
	}
	return passed
}

// changeIn describes what the rollout had done in a cluster when a hold began.
func (r *root) changeIn(c *clusterRun, since time.Time) rollout.Rolled {
	if !c.Locked {
		return rollout.Rolled{}
	}
	change := rollout.Rolled{Began: r.StartedAt, Ended: c.RolledAt}
	// A checkpoint of the first release, or of a superseded plan, doesn't say when.
	if change.Ended.IsZero() {
		change.Ended = since
	}
	// A rollback must not wait for the pods that it has yet to take back.
	if r.Back == nil {
		change.Owner = r.Owner
	}
	for _, t := range c.Tiers {
		change.Skip = append(change.Skip, t.Cursor.Skip...)
	}
	return change
}

// watchThroughout runs `during` checks until ctx is cancelled.
func (r *root) watchThroughout(ctx workflow.Context, site holdSite, holds []plan.Hold) {
	for _, check := range rollout.ChecksIn(holds) {
		for _, c := range site.clusters {
			request := r.checkRequest(site, c, check)
			request.Throughout = true
			workflow.Go(ctx, func(ctx workflow.Context) {
				r.sample(ctx, place{c, site.at.tier}, request, &checkRun{})
			})
		}
	}
}

// watchWhile runs a tier's `during` checks for as long as it stays in a phase.
func (r *root) watchWhile(ctx workflow.Context, at place, phase rollout.Phase) {
	during := r.spec(at.tier).During
	if len(during) == 0 {
		return
	}
	ctx, stop := workflow.WithCancel(ctx)
	r.watchThroughout(ctx, r.siteOf(at), during)
	workflow.Go(ctx, func(ctx workflow.Context) {
		until(ctx, func() bool { return at.tier.Phase != phase })
		stop()
	})
}

func (r *root) checkRequest(site holdSite, c *clusterRun, check plan.Check) rollout.CheckRequest {
	_, tier := r.names(site.at)
	return rollout.CheckRequest{Rollout: r.Owner.Name, Step: r.Route[r.Step].Name, Tier: tier, Cluster: c.Cluster, Check: check}
}

// sample runs a check in slices, so that what it has seen survives an interruption. It reports whether the check passed.
func (r *root) sample(ctx workflow.Context, at place, request rollout.CheckRequest, run *checkRun) bool {
	c := call{
		activity: rollout.ActivityCheck,
		summary:  "Sample " + checkName(request.Check) + " in " + request.Cluster.Name,
		cluster:  request.Cluster,
		timeout:  10 * time.Minute,
	}
	for !run.Passed {
		request.State = run.State
		checked, err := execute[rollout.Checked](ctx, c, request)
		if ctx.Err() != nil {
			return false
		}
		if err != nil {
			checked.Failure = &rollout.Failure{Object: checkName(request.Check), Cause: err.Error(), TimedOut: errors.Is(err, errUnserved)}
		}
		if checked.Failure != nil {
			run.State = rollout.CheckState{}
			checked.Failure.Object = cmp.Or(checked.Failure.Object, checkName(request.Check))
			r.fail(ctx, at, *checked.Failure)
			return false
		}
		run.State, run.Passed = checked.State, checked.Passed
		r.publish()
	}
	return true
}
