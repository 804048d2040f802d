package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

func (r *root) goForward(ctx workflow.Context) {
	for r.takeStep(ctx) {
		if r.Step == len(r.Route)-1 {
			r.outcome = rollout.Completed
			return
		}
		r.Step, r.Stage = r.Step+1, stageBefore
	}
}

// takeStep, like all that a pass calls, goes on from wherever the checkpoint stands, and reports false if interrupted.
func (r *root) takeStep(ctx workflow.Context) bool {
	ctx, leave := workflow.WithCancel(ctx)
	defer leave()
	stop := r.Route[r.Step]
	site := holdSite{step: stop.Name, clusters: r.reached(), run: &r.Hold}
	r.watchChanged(ctx)
	if !r.guardCanaries(ctx) {
		return false
	}

	if r.Stage == stageBefore {
		if !r.passHolds(ctx, site, stop.Before) {
			return false
		}
		r.Stage = stageRolling
		if stop.Name != "" {
			r.note(ctx, place{}, "Step "+stop.Name+" begins")
		}
	}
	r.watchThroughout(ctx, site, stop.During)
	if r.Stage == stageRolling {
		if !inParallel(ctx, site.clusters, stop.MaxParallelClusters, r.rollCluster) {
			return false
		}
		r.Stage = stageAfter
	}
	if r.Stage == stageAfter {
		if !r.passHolds(ctx, site, slices.Concat(stop.After, rollout.LastSamples(stop.During))) {
			return false
		}
		r.Stage = stageEnding
		r.doubtAll()
	}
	return inParallel(ctx, site.clusters, len(site.clusters), r.sampleCanaries) && r.awaitDoubted(ctx) && ctx.Err() == nil
}

// sampleCanaries ends a step for the `during` checks of tiers that stand part of the way.
func (r *root) sampleCanaries(ctx workflow.Context, c *clusterRun) bool {
	for _, t := range c.Tiers {
		if t.Phase == rollout.Partial {
			t.Due = []rollout.Point{rollout.During}
			if !r.passDue(ctx, place{c, t}) {
				return false
			}
		}
	}
	return true
}

func (r *root) rollCluster(ctx workflow.Context, c *clusterRun) bool {
	for i, goal := range r.Route.Goals(r.Step, c.Cluster.Name, r.specs(c)) {
		if goal.Undo {
			break
		}
		if !r.rollTier(ctx, place{c, c.Tiers[i]}, goal) {
			return false
		}
	}
	return true
}

func (r *root) rollTier(ctx workflow.Context, at place, goal rollout.Goal) bool {
	t := at.tier
	switch {
	case t.Phase == rollout.Pending || t.Phase == rollout.Undone:
		t.aim(goal)
		t.Due, t.Cursor.Disturbed = []rollout.Point{rollout.Before}, false
	case t.Goal != goal:
		t.aim(goal)
	case t.Phase != rollout.Active:
		return true
	}
	if slices.Contains(t.Due, rollout.Before) && !r.passDue(ctx, at) {
		return false
	}
	r.watchWhile(ctx, at, rollout.Active)
	if !r.reach(ctx, at) {
		return false
	}
	r.arrive(ctx, at)
	if t.Phase == rollout.Partial {
		r.guard(ctx, at)
	}
	return true
}

func (t *tierRun) aim(goal rollout.Goal) {
	t.Phase, t.Goal, t.Reached, t.Due, t.Hold = rollout.Active, goal, false, nil, holdRun{}
	t.Irreversible = ""
	t.Cursor.Redirect()
}

// reach alternates legs and holds until the tier is at its goal.
func (r *root) reach(ctx workflow.Context, at place) bool {
	for r.passDue(ctx, at) {
		if at.tier.Reached {
			return true
		}
		if !r.confirm(ctx, at.cluster) {
			return false
		}
		r.runLeg(ctx, at, starting)
	}
	return false
}

func (r *root) passDue(ctx workflow.Context, at place) bool {
	t := at.tier
	for ; len(t.Due) > 0; t.Due = t.Due[1:] {
		site := r.siteOf(at)
		site.repeats = t.Due[0].Repeats()
		if !r.passHolds(ctx, site, t.Due[0].Holds(r.spec(t), r.Back != nil)) {
			return false
		}
	}
	return ctx.Err() == nil
}

func (r *root) arrive(ctx workflow.Context, at place) {
	t := at.tier
	switch {
	case t.Goal.Undo:
		t.Phase = rollout.Undone
		r.note(ctx, at, "Rolled back")
	case t.Goal.Partial():
		t.Phase = rollout.Partial
		r.note(ctx, at, "The canary has its capacity and traffic")
	case !t.Cursor.Touched:
		t.Phase = rollout.Done
		r.note(ctx, at, "Nothing to roll")
	default:
		t.Phase = rollout.Done
		r.note(ctx, at, "Complete: "+rollout.Count(t.Cursor.Replaced, "unit")+" replaced")
	}
	if len(r.Clusters) > maxDetailedClusters {
		t.View.Waves = nil
	}
}
