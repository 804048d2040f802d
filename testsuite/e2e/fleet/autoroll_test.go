package fleet_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/simulation"
	"stagger.dev/stagger/workflows"
)

// autorollLargePlan watches simulated clusters with a plan of 200 KB on a real Temporal server, and counts the watches.
func autorollLargePlan(t *testing.T, clusters int) (client.WorkflowRun, func() int) {
	t.Parallel()
	s := suite.Offline(t).Use(suite.Temporal(t))
	w := worker.New(s.Temporal.Client, s.Name, worker.Options{Interceptors: []interceptor.WorkerInterceptor{workflows.Interceptor()}})
	workflows.Register(w)
	(&simulation.Fleet{Clusters: clusters}).Register(w)
	w.RegisterActivityWithOptions(func(context.Context, rollout.FollowRequest) (rollout.Overview, error) {
		return rollout.Overview{}, nil
	}, activity.RegisterOptions{Name: rollout.ActivityFollow})
	var mu sync.Mutex
	watched := map[string]bool{}
	w.RegisterActivityWithOptions(func(_ context.Context, request rollout.PendingRequest) (rollout.Reading, error) {
		if request.Wait {
			mu.Lock()
			defer mu.Unlock()
			watched[request.Cluster.Name] = true
			return nil, activity.ErrResultPending
		}
		return rollout.Reading{{Cluster: request.Cluster.Name, Tier: "web", Done: true}}, nil
	}, activity.RegisterOptions{Name: rollout.ActivityPending})
	require.NoError(t, w.Start())
	t.Cleanup(w.Stop)

	run, err := s.Temporal.Client.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: rollout.AutorollID(s.Name), TaskQueue: s.Name},
		rollout.WorkflowAutoroll, fmt.Sprintf(`
apiVersion: stagger/v1
name: %s
steps: [{name: all, extendTo: [fleet=all]}]
tiers: [{name: web, workloads: {names: [deployment/web], patch: {metadata: {annotations: {bulk: %s}}}}}]
`, s.Name, strings.Repeat("x", 200_000)))
	require.NoError(t, err)
	return run, func() int {
		mu.Lock()
		defer mu.Unlock()
		return len(watched)
	}
}

func TestAutorollWatchesMoreClustersThanOneWorkflowTaskCanAsk(t *testing.T) {
	const clusters = 25
	_, watches := autorollLargePlan(t, clusters)
	require.NoError(t, sandbox.Until(t.Context(), func(context.Context) error {
		if n := watches(); n < clusters {
			return fmt.Errorf("%d clusters are watched", n)
		}
		return nil
	}))
}

func TestAutorollRefusesMoreThanItsHistoryCanHold(t *testing.T) {
	run, _ := autorollLargePlan(t, 100)
	require.ErrorContains(t, run.Get(t.Context(), nil), "split the plan")
}
