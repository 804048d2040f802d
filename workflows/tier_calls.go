package workflows

import (
	"cmp"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

func (l *leg) release(ctx workflow.Context) {
	release(ctx, &l.Cursor, rollout.ClusterRequest{Owner: l.Request.Owner, Cluster: l.Request.Cluster})
}

// release lets go of the disruption lock. If that fails, the next chance is taken, the end of the rollout at the latest.
func release(ctx workflow.Context, cursor *rollout.Cursor, request rollout.ClusterRequest) {
	if !cursor.LockSought {
		return
	}
	c := call{activity: rollout.ActivityRelease, summary: "Let go of the disruption lock", cluster: request.Cluster, attempts: 3, writes: true}
	_, err := execute[none](ctx, c, request)
	cursor.Lock, cursor.LockSought = "", err != nil
}

func cleanUp(ctx workflow.Context, request rollout.Request, attempts int32) (rollout.Leftovers, error) {
	return execute[rollout.Leftovers](ctx, call{
		activity: rollout.ActivityCleanup,
		summary:  fmt.Sprintf("Clean up %s in %s", request.Tier.Name, request.Cluster.Name),
		cluster:  request.Cluster,
		attempts: attempts,
		writes:   true,
	}, request)
}

func (l *leg) call(activity, summary string) call {
	return call{activity: activity, summary: summary, cluster: l.Request.Cluster}
}

func (l *leg) request() rollout.Request { return withCursor(l.Request, l.Cursor) }

func withCursor(request rollout.Request, cursor rollout.Cursor) rollout.Request {
	request.Flights, request.Skip, request.Memo = cursor.Flights, cursor.Skip, cursor.Memo
	request.Recorded = max(request.Recorded, cursor.Recorded)
	if cursor.Lean {
		// Without its manifests a tier would seem to have less to change.
		request.Tier, request.Unmade = request.Tier.Lean(), 0
	}
	return request
}

func (l *leg) turn() rollout.Turn {
	return rollout.Turn{
		Wave:        l.Cursor.Wave,
		Finishing:   l.Finishing,
		Landing:     l.LooksBack && l.Doubted,
		Gathering:   len(rollout.BetweenUnits.Holds(l.Request.Tier, l.RollingBack)) > 0,
		RollingBack: l.RollingBack,
		Windows:     l.Windows,
		Lock:        l.Cursor.Lock,
	}
}

func (l *leg) awaiting() string {
	var names []string
	for _, flight := range l.Cursor.Flights {
		names = append(names, cmp.Or(flight.Unit, flight.Summary))
	}
	return "Wait for " + cmp.Or(rollout.Enumerate(names, 3), l.Cursor.WaitsFor(), l.Request.Tier.Name)
}

func describe(moves []rollout.Move) string {
	summaries := make([]string, len(moves))
	for i, move := range moves {
		summaries[i] = move.Summary
	}
	return rollout.Enumerate(summaries, 2)
}
