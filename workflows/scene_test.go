package workflows_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/simulation"
	"stagger.dev/stagger/workflows"
)

// scene runs the engine in skipped time, over clusters in which every tier is one unit that is replaced at once.
type scene struct {
	*testsuite.TestWorkflowEnvironment
	t     *testing.T
	fleet *simulation.Fleet

	mu sync.Mutex
	// health has what a look back finds in each cluster, and looks the task token of the latest that had no news.
	health map[string]rollout.LookedBack
	looks  map[string][]byte
}

func simulate(t *testing.T, clusters int) *scene {
	t.Helper()
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	s := &scene{TestWorkflowEnvironment: suite.NewTestWorkflowEnvironment(), t: t, fleet: &simulation.Fleet{Clusters: clusters, Zones: 1, Pods: 1}}
	s.health, s.looks = map[string]rollout.LookedBack{}, map[string][]byte{}
	s.SetTestTimeout(3 * time.Minute)
	s.SetStartWorkflowOptions(client.StartWorkflowOptions{ID: "shop"})
	s.SetWorkerOptions(worker.Options{
		Interceptors: []interceptor.WorkerInterceptor{workflows.Interceptor()}, DeadlockDetectionTimeout: time.Minute,
	})
	workflows.Register(s)
	s.fleet.Register(s)
	s.RegisterActivityWithOptions(s.lookBack, activity.RegisterOptions{Name: rollout.ActivityLookBack})
	return s
}

// lookBack leaves a look with no news pending, since time is skipped only while no activity runs.
func (s *scene) lookBack(ctx context.Context, request rollout.LookBackRequest) (rollout.LookedBack, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cluster := request.Tiers[0].Cluster.Name
	found := s.health[cluster]
	oneLook := request.Confirming && request.Known == ""
	if oneLook || found.Failure != nil || found.Healthy() != (request.Known == "") {
		return found, nil
	}
	s.looks[cluster] = activity.GetInfo(ctx).TaskToken
	return found, activity.ErrResultPending
}

// setHealth says what a look back finds in a cluster from now on, and answers the look that is pending there.
func (s *scene) setHealth(cluster string, found rollout.LookedBack) {
	s.mu.Lock()
	pending := s.looks[cluster]
	s.health[cluster] = found
	delete(s.looks, cluster)
	s.mu.Unlock()
	if pending != nil {
		require.NoError(s.t, s.CompleteActivity(pending, found, nil))
	}
}

// at acts once this much time has been skipped, which happens only while the rollout waits.
func (s *scene) at(when time.Duration, act func()) { s.RegisterDelayedCallback(act, when) }

func (s *scene) send(when time.Duration, verb rollout.Verb, control rollout.Control) {
	s.at(when, func() { s.SignalWorkflow(string(verb), control) })
}

func (s *scene) status() rollout.Status {
	answer, err := s.QueryWorkflow(rollout.QueryStatus)
	require.NoError(s.t, err)
	var status rollout.Status
	require.NoError(s.t, answer.Get(&status))
	return status
}

const (
	planHead = "apiVersion: stagger/v1\nname: shop\ntiers:\n"
	twoTiers = planHead + "  - {name: db, workloads: {names: [statefulset/db]}}\n  - {name: web, workloads: {names: [deployment/web]}}\n"
	oneStep  = "steps: [{name: all, extendTo: [c0]}]"
)

// run rolls the tiers db and web through the given steps.
func (s *scene) run(steps string) rollout.Status { return s.runPlan(twoTiers + steps) }

func (s *scene) runPlan(text string) rollout.Status {
	s.ExecuteWorkflow(rollout.WorkflowRollout, text, nil)
	return s.result()
}

func (s *scene) result() rollout.Status {
	require.NoError(s.t, s.GetWorkflowError())
	var status rollout.Status
	require.NoError(s.t, s.GetWorkflowResult(&status))
	return status
}
