package workflows

import (
	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// guardCanaries guards the canaries that stand, and sets those up again that fell during a step's holds.
func (r *root) guardCanaries(ctx workflow.Context) bool {
	var fallen []place
	r.eachTier(func(c *clusterRun, t *tierRun) {
		switch {
		case t.Former, c.Skipped:
		case t.Phase == rollout.Partial:
			r.guard(ctx, place{c, t})
		case t.Phase == rollout.Active && t.Goal.Partial() && r.Stage != stageRolling:
			fallen = append(fallen, place{c, t})
		}
	})
	return inParallel(ctx, fallen, r.Route[r.Step].MaxParallelClusters, func(ctx workflow.Context, at place) bool {
		return r.rollTier(ctx, at, at.tier.Goal)
	})
}

// guard watches a canary for as long as it stands at its step. No leg is open then, so a contender that begins to crash
// during a soak or an approval would otherwise keep its traffic unnoticed.
func (r *root) guard(ctx workflow.Context, at place) {
	r.watchWhile(ctx, at, rollout.Partial)
	ctx, stop := workflow.WithCancel(ctx)
	workflow.Go(ctx, func(ctx workflow.Context) {
		until(ctx, func() bool { return at.tier.Phase != rollout.Partial })
		stop()
	})
	workflow.Go(ctx, func(ctx workflow.Context) {
		cluster, tier := r.names(at)
		c := call{activity: rollout.ActivityAwait, summary: "Watch the canary of " + tier + " in " + cluster, cluster: at.cluster.Cluster}
		for ctx.Err() == nil && at.tier.Phase == rollout.Partial {
			request := rollout.AwaitRequest{Request: withCursor(r.request(at), at.tier.Cursor)}
			request.Monitoring = true
			sighting, err := execute[rollout.Sighting](ctx, c, request)
			if err != nil {
				sighting = unseen(err)
			}
			if failure := sighting.Survey.Failure; failure != nil && ctx.Err() == nil && at.tier.Phase == rollout.Partial {
				at.tier.aim(at.tier.Goal)
				r.fail(ctx, at, *failure)
				return
			}
		}
	})
}
