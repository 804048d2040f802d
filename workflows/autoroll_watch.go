package workflows

import (
	"cmp"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// The activities here write nothing. They are called as if they did, so that a run ends only after them: the worker logs
// an error for each one that outlives its run.

// follow returns the standing of the Autoroll's rollout, once that has another digest than known.
func (a *autoroll) follow(ctx workflow.Context, known string) (rollout.Standing, error) {
	c := call{activity: rollout.ActivityFollow, summary: "Follow the rollout " + a.loaded.Plan.Name, writes: true}
	return execute[rollout.Standing](ctx, c, rollout.FollowRequest{Name: a.loaded.Plan.Name, ID: a.Following, Run: a.Run, Known: known})
}

// look reads every cluster, or those of the open rollout. With wait, it ends at the first news since the last reading.
func (a *autoroll) look(ctx workflow.Context, wait bool) rollout.Reading {
	ctx, stop := workflow.WithCancel(ctx)
	defer stop()
	owner := rollout.Owner{Installation: a.loaded.Installation, Name: a.loaded.Plan.Name, ID: "autoroll"}
	clusters := slices.Clone(a.loaded.Clusters)
	if a.standing.Open {
		// The rollout's own marks are then no obstacle, just as in the preflight of its replacement.
		owner.ID = cmp.Or(a.standing.Owner, owner.ID)
		clusters = slices.DeleteFunc(clusters, func(i rollout.Itinerary) bool { return len(a.standing.Checked.In(i.Cluster.Name)) == 0 })
	}
	if wait && len(clusters) == 0 {
		until(ctx, func() bool { return false })
	}
	found := map[string]rollout.Reading{}
	admit := turnstile(ctx, len(clusters), perTask(a.requestSize()))
	inParallel(ctx, clusters, len(clusters), func(ctx workflow.Context, itinerary rollout.Itinerary) bool {
		if !admit(ctx) {
			return false
		}
		name := itinerary.Cluster.Name
		request := rollout.PendingRequest{Wait: wait, Known: a.reading.In(name), Rolling: a.standing.Open}
		request.Owner, request.Cluster, request.Tiers, request.Began = owner, itinerary.Cluster, a.loaded.TiersOf(itinerary), workflow.Now(ctx)
		c := call{activity: rollout.ActivityPending, summary: "Look for a pending change in " + name, cluster: itinerary.Cluster, writes: true}
		reading, err := execute[rollout.Reading](ctx, c, request)
		if found[name] = reading; wait {
			stop()
		}
		return err == nil
	})
	var all rollout.Reading
	for _, itinerary := range clusters {
		all = append(all, found[itinerary.Cluster.Name]...)
	}
	return all
}

// requestSize is about how many bytes a look sends to one cluster.
func (a *autoroll) requestSize() int {
	const beside = 1 << 10
	return len(rollout.Pack(a.loaded.Plan.Tiers)) + beside
}

// wait ends at news of the targets or of the open rollout, and at a deadline unless that is zero.
func (a *autoroll) wait(ctx workflow.Context, deadline time.Time) {
	ctx, stop := workflow.WithCancel(ctx)
	defer stop()
	if a.standing.Open {
		workflow.Go(ctx, func(ctx workflow.Context) {
			_, _ = a.follow(ctx, a.standing.Digest())
			stop()
		})
	}
	if !deadline.IsZero() {
		workflow.Go(ctx, func(ctx workflow.Context) {
			_ = workflow.NewTimerWithOptions(ctx, deadline.Sub(workflow.Now(ctx)), workflow.TimerOptions{Summary: "Try again"}).Get(ctx, nil)
			stop()
		})
	}
	a.look(ctx, true)
}
