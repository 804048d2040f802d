package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// close removes the rollout's marks and locks from every cluster that it has been in, and lists what it can't.
func (r *root) close(ctx workflow.Context) {
	const lastNotices = 5 * time.Second
	r.publish()
	entered := r.clustersWhere(func(c *clusterRun) bool { return c.Locked })
	inParallel(ctx, entered, r.fanOut(), func(ctx workflow.Context, c *clusterRun) bool {
		r.tidy(ctx, c)
		r.unlock(ctx, c)
		return true
	})
	r.endedAt = workflow.Now(ctx)
	state, reason := r.standing()
	r.note(ctx, place{}, fmt.Sprintf("%s: %s", state, reason))
	r.notify(ctx, rollout.Notice{Event: rollout.OnEnd})
	if len(r.Outbox) > 0 {
		options := workflow.AwaitOptions{Timeout: lastNotices, TimerOptions: workflow.TimerOptions{Summary: "Let the last notifications leave"}}
		_, _ = workflow.AwaitWithOptions(ctx, options, func() bool { return len(r.Outbox) == 0 })
	}
	until(ctx, func() bool { return r.settled(ctx) })
}

// patience is how many attempts the cluster gets while the rollout closes.
func (c *clusterRun) patience() int32 {
	if c.Skipped {
		return 1
	}
	return attemptsFor(time.Minute)
}

// tidy cleans up the tiers that did not come to their end.
func (r *root) tidy(ctx workflow.Context, c *clusterRun) {
	tiers := c.all()
	slices.Reverse(tiers)
	for _, t := range tiers {
		if !t.Marked {
			continue
		}
		at := place{c, t}
		request := withCursor(r.request(at), t.Cursor)
		request.Renewing = t.renewing
		leftovers, err := cleanUp(ctx, request, c.patience())
		if err != nil {
			r.leave(at, "not cleaned up: "+err.Error())
			continue
		}
		r.takeLeftovers(at, leftovers)
		t.Cursor.Flights = nil
	}
}

func (r *root) takeLeftovers(at place, leftovers rollout.Leftovers) {
	const maxNamed = 20
	at.tier.Marked, at.tier.Carrying = false, first(leftovers.Changed, maxNamed)
	if more := len(leftovers.Changed) - maxNamed; more > 0 {
		at.tier.Carrying = append(slices.Clip(at.tier.Carrying), fmt.Sprintf("%d more", more))
	}
	r.leave(at, leftovers.Left...)
}

func (r *root) unlock(ctx workflow.Context, c *clusterRun) {
	_, err := execute[none](ctx, call{
		activity: rollout.ActivityUnlock,
		summary:  "Remove the locks in " + c.Cluster.Name,
		cluster:  c.Cluster,
		attempts: c.patience(),
		writes:   true,
	}, rollout.ClusterRequest{Owner: r.Owner, Cluster: c.Cluster})
	if err != nil {
		r.leave(place{cluster: c}, fmt.Sprintf("locks remain, which `stagger unlock` removes: %v", err))
	}
}

func (r *root) leave(at place, what ...string) {
	r.Left = appendFindings(r.Left, r.where(at), what)
}

func (r *root) where(at place) string {
	cluster, tier := r.names(at)
	if tier == "" {
		return "cluster " + cluster
	}
	return "cluster " + cluster + ", tier " + tier
}
