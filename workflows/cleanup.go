package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// cleaner removes the rollout's marks and locks where no leg does, and lists what it can't remove.
type cleaner struct {
	state *rolloutState
}

// leaveClusters cleans up and unlocks every cluster that the rollout has been in.
func (c *cleaner) leaveClusters(ctx workflow.Context) {
	if c.state.TakenOver != "" {
		return
	}
	entered := c.state.clustersWhere((*clusterRun).mayHaveLocks)
	inParallel(ctx, entered, c.state.fanOut(), func(ctx workflow.Context, cluster *clusterRun) bool {
		c.cleanUpUnfinished(ctx, cluster)
		c.unlock(ctx, cluster)
		return true
	})
}

// cleanUpUnfinished cleans up the tiers that did not come to their end, last first.
func (c *cleaner) cleanUpUnfinished(ctx workflow.Context, cluster *clusterRun) {
	for _, tier := range slices.Backward(cluster.all()) {
		if !tier.Marked {
			continue
		}
		at := scope{cluster, tier}
		request := c.state.requestWithCursor(at)
		request.Renewing = tier.renewing
		leftovers, err := cleanUp(ctx, request, closingAttempts(cluster))
		if err != nil {
			c.state.leave(at, "not cleaned up: "+err.Error())
			continue
		}
		c.state.takeLeftovers(at, leftovers)
		tier.Cursor.Flights = nil
	}
}

func (c *cleaner) unlock(ctx workflow.Context, cluster *clusterRun) {
	ending := endingOf(ctx, c.state)
	if c.state.outcome == rollout.RolledBack && cluster.skippedWithChange() {
		// Its record must not read as rolled back, so that another rollback can go by it.
		ending = nil
	}
	_, err := execute[none](ctx, call{
		activity: rollout.ActivityUnlock,
		summary:  "Remove the locks in " + cluster.name(),
		cluster:  cluster.Cluster,
		attempts: closingAttempts(cluster),
		writes:   true,
	}, rollout.UnlockRequest{
		ClusterRequest: rollout.ClusterRequest{Owner: c.state.Owner, Cluster: cluster.Cluster}, Ending: ending,
	})
	if err != nil {
		c.state.leave(scope{cluster: cluster}, fmt.Sprintf("locks remain, which `stagger unlock` removes: %v", err))
	}
}

// closingAttempts is how many attempts a cluster gets while the rollout leaves it. A skipped one is probably down.
func closingAttempts(cluster *clusterRun) int32 {
	if cluster.Skipped {
		return 1
	}
	return attemptsFor(time.Minute)
}

// release lets go of the disruption lock of a tier that has no leg open.
func (c *cleaner) release(ctx workflow.Context, at scope) {
	releaseDisruptionLock(ctx, &at.tier.Cursor, rollout.ClusterRequest{Owner: c.state.Owner, Cluster: at.cluster.Cluster})
}

// releaseSkipped lets go of the disruption locks in skipped clusters, which no leg will visit again. Nothing waits for it.
func (c *cleaner) releaseSkipped(ctx workflow.Context) {
	for _, at := range c.state.tiersWhere(func(at scope) bool { return at.cluster.Skipped && at.tier.Cursor.LockSought }) {
		workflow.Go(ctx, func(ctx workflow.Context) { c.release(ctx, at) })
	}
}

// releaseDisruptionLock lets go of the lock, if the cursor may have it. If that fails, the next chance is taken, the end
// of the rollout at the latest.
func releaseDisruptionLock(ctx workflow.Context, cursor *rollout.Cursor, request rollout.ClusterRequest) {
	if !cursor.LockSought {
		return
	}
	_, err := execute[none](ctx, call{
		activity: rollout.ActivityRelease,
		summary:  "Let go of the disruption lock",
		cluster:  request.Cluster,
		attempts: 3,
		writes:   true,
	}, request)
	cursor.Lock = ""
	cursor.LockSought = err != nil
}

// cleanUp has a tier's kind remove the rollout's marks.
func cleanUp(ctx workflow.Context, request rollout.Request, attempts int32) (rollout.Leftovers, error) {
	return execute[rollout.Leftovers](ctx, call{
		activity: rollout.ActivityCleanup,
		summary:  fmt.Sprintf("Clean up %s in %s", request.Tier.Name, request.Cluster.Name),
		cluster:  request.Cluster,
		attempts: attempts,
		writes:   true,
	}, request)
}
