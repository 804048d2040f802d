package workflows_test

import (
	"context"
	"fmt"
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

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/workflows"
)

// simulation runs the engine in skipped time, over clusters in which every tier is one unit that is replaced at once.
type simulation struct {
	*testsuite.TestWorkflowEnvironment
	t *testing.T

	mu sync.Mutex
	// changed holds the "cluster/tier" pairs that carry the change, and moves lists every move in order.
	changed    map[string]bool
	moves      []string
	activities int
	// broken is a pair whose move fails.
	broken string
}

func simulate(t *testing.T, clusters int) *simulation {
	t.Helper()
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	s := &simulation{TestWorkflowEnvironment: suite.NewTestWorkflowEnvironment(), t: t, changed: map[string]bool{}}
	s.SetTestTimeout(3 * time.Minute)
	s.SetStartWorkflowOptions(client.StartWorkflowOptions{ID: "shop"})
	s.SetWorkerOptions(worker.Options{
		Interceptors: []interceptor.WorkerInterceptor{workflows.Interceptor()}, DeadlockDetectionTimeout: time.Minute,
	})
	workflows.Register(s)

	var known []rollout.Cluster
	for i := range clusters {
		known = append(known, rollout.Cluster{Name: fmt.Sprint("c", i), Labels: map[string]string{"fleet": "all"}})
	}
	offer(s, rollout.ActivityLoad, func(request rollout.LoadRequest) rollout.Loaded {
		decoded, err := plan.Decode(request.Text)
		if err != nil {
			return rollout.Loaded{Problems: []string{err.Error()}}
		}
		loaded := rollout.Loaded{Plan: decoded, Digest: decoded.Digest()}
		loaded.Route, loaded.Clusters, loaded.Problems = rollout.Chart(decoded.Steps, decoded.Tiers, known)
		return loaded
	})
	offer(s, rollout.ActivityPreflight, func(request rollout.PreflightRequest) rollout.Preflight {
		return rollout.Preflight{Identity: request.Cluster.Name}
	})
	offer(s, rollout.ActivityLock, func(rollout.LockRequest) rollout.Locked { return rollout.Locked{} })
	offer(s, rollout.ActivitySurvey, s.survey)
	offer(s, rollout.ActivityAwait, s.survey)
	offer(s, rollout.ActivityStart, s.start)
	offer(s, rollout.ActivityCleanup, func(rollout.Request) rollout.Leftovers { return rollout.Leftovers{} })
	offer(s, rollout.ActivityUnlock, func(rollout.ClusterRequest) struct{} { return struct{}{} })
	return s
}

func offer[Request, Result any](s *simulation, name string, run func(Request) Result) {
	s.RegisterActivityWithOptions(func(_ context.Context, request Request) (Result, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.activities++
		return run(request), nil
	}, activity.RegisterOptions{Name: name})
}

func pair(request rollout.Request) string { return request.Cluster.Name + "/" + request.Tier.Name }

func (s *simulation) survey(request rollout.AwaitRequest) rollout.Sighting {
	unit := pair(request.Request)
	survey := rollout.Survey{Done: s.changed[unit] != request.Goal.Undo, Waves: []rollout.Wave{{Name: "all", Units: 1}}}
	if !survey.Done {
		survey.Waves[0].Outdated = 1
		survey.Moves = []rollout.Move{{ID: fmt.Sprint(unit, request.Goal.Undo), Summary: "Replace " + unit, Unit: unit, Wave: "all"}}
	}
	for _, flight := range request.Flights {
		progress := rollout.Progress{ID: flight.ID, Done: true}
		if unit == s.broken && !request.Goal.Undo {
			progress = rollout.Progress{ID: flight.ID, Failure: rollout.Fail(unit, "it is broken")}
		}
		survey.Progress = append(survey.Progress, progress)
	}
	sighting := request.Turn.Sight(survey, request.Flights)
	sighting.View = sighting.Digest()
	return sighting
}

func (s *simulation) start(request rollout.StartRequest) rollout.Started {
	unit := pair(request.Request)
	s.changed[unit] = !request.Goal.Undo
	if request.Goal.Undo {
		unit = "undo " + unit
	}
	s.moves = append(s.moves, unit)
	return rollout.Started{Outcomes: make([]rollout.Outcome, len(request.Moves))}
}

// at acts once this much time has been skipped, which happens only while the rollout waits.
func (s *simulation) at(when time.Duration, act func()) { s.RegisterDelayedCallback(act, when) }

func (s *simulation) send(when time.Duration, verb rollout.Verb, control rollout.Control) {
	s.at(when, func() { s.SignalWorkflow(string(verb), control) })
}

func (s *simulation) status() rollout.Status {
	answer, err := s.QueryWorkflow(rollout.QueryStatus)
	require.NoError(s.t, err)
	var status rollout.Status
	require.NoError(s.t, answer.Get(&status))
	return status
}

func (s *simulation) activityCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.activities
}

// run rolls the tiers db and web through the given steps.
func (s *simulation) run(steps string) rollout.Status {
	s.ExecuteWorkflow(rollout.WorkflowRollout, `
apiVersion: stagger/v1
name: shop
tiers:
  - {name: db, workloads: {names: [statefulset/db]}}
  - {name: web, workloads: {names: [deployment/web]}}
`+steps, nil)
	require.NoError(s.t, s.GetWorkflowError())
	var status rollout.Status
	require.NoError(s.t, s.GetWorkflowResult(&status))
	return status
}
