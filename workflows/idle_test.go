package workflows_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/workflows"
)

// idleScene is a scene of a Temporal service that notes each activity that the engine asks for.
type idleScene struct {
	*scene
	interceptor.WorkerInterceptorBase
	began time.Time
	calls []noted
	// tokens has the latest activity of each type that has been left pending.
	tokens map[string][]byte
}

// noted is an activity that was asked for at a time since the start.
type noted struct {
	at       time.Duration
	activity string
	options  workflow.ActivityOptions
}

func (n noted) idle() bool { return n.options.HeartbeatTimeout == rollout.IdleHeartbeatTimeout }

func onService(t *testing.T) *idleScene {
	base, _ := remembering(t, nil)
	return noting(base)
}

func noting(base *scene) *idleScene {
	s := &idleScene{scene: base, began: base.Now(), tokens: map[string][]byte{}}
	s.SetWorkerOptions(worker.Options{
		Interceptors: []interceptor.WorkerInterceptor{workflows.Interceptor(), s}, DeadlockDetectionTimeout: time.Minute,
	})
	s.RegisterActivityWithOptions(s.check, activity.RegisterOptions{Name: rollout.ActivityCheck, DisableAlreadyRegisteredCheck: true})
	return s
}

func (s *idleScene) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &notingInbound{interceptor.WorkflowInboundInterceptorBase{Next: next}, s}
}

type notingInbound struct {
	interceptor.WorkflowInboundInterceptorBase
	scene *idleScene
}

func (n *notingInbound) Init(next interceptor.WorkflowOutboundInterceptor) error {
	return n.Next.Init(&notingOutbound{interceptor.WorkflowOutboundInterceptorBase{Next: next}, n.scene})
}

type notingOutbound struct {
	interceptor.WorkflowOutboundInterceptorBase
	scene *idleScene
}

func (n *notingOutbound) ExecuteActivity(ctx workflow.Context, name string, args ...any) workflow.Future {
	call := noted{workflow.Now(ctx).Sub(n.scene.began).Round(time.Second), name, workflow.GetActivityOptions(ctx)}
	if call.idle() && call.options.WaitForCancellation {
		n.scene.t.Errorf("a control would wait for the idle %s of a dead worker", name)
	}
	n.scene.calls = append(n.scene.calls, call)
	return n.Next.ExecuteActivity(ctx, name, args...)
}

// leavePending makes an activity wait until finish.
func (s *idleScene) leavePending(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	info := activity.GetInfo(ctx)
	s.tokens[info.ActivityType.Name] = info.TaskToken
	return activity.ErrResultPending
}

func (s *idleScene) finish(when time.Duration, name string, result any) {
	s.at(when, func() {
		s.mu.Lock()
		token := s.tokens[name]
		s.mu.Unlock()
		require.NoError(s.t, s.CompleteActivity(token, result, nil))
	})
}

var steady = rollout.Checked{Steady: true, State: rollout.CheckState{WaitsFor: "it to stay good"}}

// check passes a hold. A `during` check has one good sample, and then no news.
func (s *idleScene) check(ctx context.Context, request rollout.CheckRequest) (rollout.Checked, error) {
	switch {
	case !request.Throughout:
		return rollout.Checked{Passed: true}, nil
	case request.State.WaitsFor == "":
		return steady, nil
	}
	return rollout.Checked{}, s.leavePending(ctx)
}

// between words, in alphabetical order, the activities that were asked for in a span of time: "30s idle Check".
func (s *idleScene) between(from, to time.Duration) []string {
	var words []string
	for _, call := range s.calls {
		pace := "quick"
		if call.idle() {
			pace = "idle"
		}
		if from <= call.at && call.at < to {
			words = append(words, fmt.Sprint(call.at, " ", pace, " ", call.activity))
		}
	}
	slices.Sort(words)
	return words
}

const (
	day = 24 * time.Hour
	// secondApproval has c0 complete, and c1 waiting before its last tier, once the first approval has been given.
	secondApproval = planHead + `  - {name: db, workloads: {names: [statefulset/db]}}
  - {name: web, before: [{approval: go}], workloads: {names: [deployment/web]}}
steps:
  - {name: first, extendTo: [c0]}
  - {name: rest, extendTo: [c1]`
	withCheck = ", during: [{check: {webhook: hook}}]}"
)

func TestADayAtAnApprovalTakesOneIdleActivityForEachWatch(t *testing.T) {
	s := onService(t)
	s.send(10*time.Second, rollout.Approve, rollout.Control{})
	s.send(day, rollout.Abort, rollout.Control{})

	s.runPlan(secondApproval + withCheck)

	require.Equal(t, []string{"40s idle Check", "40s idle Check", "40s idle LookBack", "40s idle LookBack"}, s.between(11*time.Second, day))
	require.NotContains(t, fmt.Sprint(s.between(0, 40*time.Second)), "idle", "a short wait keeps its quick failover")
}

func TestOnlyAStandstillOfAServiceTurnsIdle(t *testing.T) {
	after := func(hold string) string {
		return twoTiers + "steps: [{name: all, extendTo: [c0], after: [" + hold + "]}]"
	}
	for name, test := range map[string]struct {
		plan    string
		service bool
		idle    bool
	}{
		"an approval":                      {after("{approval: go}"), true, true},
		"a long soak":                      {after("{soak: 30m}"), true, true},
		"a short soak":                     {after("{soak: 29m}"), true, false},
		"an approval of the first release": {after("{approval: go}"), false, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := noting(simulate(t, 1))
			if test.service {
				s = onService(t)
			}
			s.send(10*time.Minute, rollout.Abort, rollout.Control{})
			s.runPlan(test.plan)
			require.Equal(t, test.idle, slices.ContainsFunc(s.calls, noted.idle))
		})
	}
}

func TestNoWatchIsIdleWhileAMoveIsInFlightInAnotherCluster(t *testing.T) {
	s := onService(t)
	start := func(_ context.Context, request rollout.StartRequest) (rollout.Started, error) {
		return s.fleet.Start(request), nil
	}
	inC1 := mock.MatchedBy(func(request rollout.StartRequest) bool { return request.Cluster.Name == "c1" })
	s.OnActivity(rollout.ActivityStart, mock.Anything, inC1).After(7 * time.Minute).Return(start)
	s.OnActivity(rollout.ActivityStart, mock.Anything, mock.Anything).Return(start)
	waiting, _ := s.observe(5 * time.Minute)
	s.send(6*time.Minute, rollout.Abort, rollout.Control{})

	s.runPlan(planHead + "  - {name: db, after: [{approval: go}], workloads: {names: [statefulset/db]}}\n" +
		"steps: [{name: all, extendTo: [c0, c1], maxParallelClusters: 2}]")

	require.Len(t, waiting.Holds, 1)
	require.False(t, slices.ContainsFunc(s.calls, noted.idle))
}

func TestWhatBrokeUnderADeadIdleWatchIsSeenBeforeTheNextMove(t *testing.T) {
	s := onService(t)
	s.send(10*time.Second, rollout.Approve, rollout.Control{})
	// Unlike setHealth, this doesn't answer the watch.
	s.at(time.Hour, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.health["c0"] = crashing
	})
	s.send(2*time.Hour, rollout.Approve, rollout.Control{})
	halted, moves := s.observe(3 * time.Hour)
	s.send(4*time.Hour, rollout.Abort, rollout.Control{})

	s.runPlan(secondApproval + "}")

	require.Equal(t, rollout.Halted, halted.State)
	require.Equal(t, []string{"c0/db", "c0/web", "c1/db"}, *moves)
}

func TestNothingMovesUntilAnIdleCheckHasBeenSampledAgain(t *testing.T) {
	s := onService(t)
	s.send(time.Hour, rollout.Approve, rollout.Control{})
	_, unsampled := s.observe(time.Hour + time.Minute)
	s.finish(time.Hour+2*time.Minute, rollout.ActivityCheck, steady)

	status := s.runPlan(planHead + `  - {name: db, workloads: {names: [statefulset/db]}}
  - {name: web, before: [{approval: go}], workloads: {names: [deployment/web]}}
steps: [{name: all, extendTo: [c0]` + withCheck + "]")

	require.Equal(t, []string{"c0/db"}, *unsampled)
	require.Equal(t, rollout.Completed, status.State)
	require.NotContains(t, fmt.Sprint(s.between(time.Hour, day)), "idle")
}

func TestACanaryIsWatchedIdlyAtAnApprovalAndInAPause(t *testing.T) {
	s := onService(t)
	monitoring := mock.MatchedBy(func(request rollout.AwaitRequest) bool { return request.Monitoring })
	s.OnActivity(rollout.ActivityAwait, mock.Anything, monitoring).Return(
		func(ctx context.Context, _ rollout.AwaitRequest) (rollout.Sighting, error) {
			return rollout.Sighting{}, s.leavePending(ctx)
		})
	s.OnActivity(rollout.ActivityAwait, mock.Anything, mock.Anything).Return(s.fleet.Await)
	s.send(time.Hour, rollout.Pause, rollout.Control{})
	s.finish(2*time.Hour, rollout.ActivityAwait, rollout.Sighting{Survey: rollout.Survey{Failure: crashing.Failure}})
	halted, _ := s.observe(3 * time.Hour)
	s.send(day, rollout.Abort, rollout.Control{})

	s.runPlan(canaryPlan)

	require.Equal(t, []string{"1h0m0s quick Await", "1h0m30s idle Await", "30s idle Await", "30s idle LookBack"}, s.between(time.Second, 2*time.Hour))
	require.Equal(t, rollout.Halted, halted.State)
	require.Empty(t, s.between(3*time.Hour, day))
}

const checkedTier = planHead + "  - {name: db, during: [{check: {webhook: hook}}], workloads: {names: [statefulset/db]}}\n" + oneStep

func TestALongWaitForAWindowIsIdleAndEndsWithANewSample(t *testing.T) {
	s := onService(t)
	closed := rollout.Sighting{View: "closed", Survey: rollout.Survey{Blocker: &rollout.Blocker{WaitsFor: "the next window", Patient: true}}}
	opened := rollout.Sighting{View: "open", Survey: rollout.Survey{Moves: []rollout.Move{{ID: "db-0"}}}}
	s.OnActivity(rollout.ActivitySurvey, mock.Anything, mock.Anything).Return(closed, nil).Once()
	s.OnActivity(rollout.ActivitySurvey, mock.Anything, mock.Anything).Return(s.fleet.Await)
	limited := mock.MatchedBy(func(request rollout.AwaitRequest) bool { return request.Limit == 30*time.Second })
	s.OnActivity(rollout.ActivityAwait, mock.Anything, limited).After(30*time.Second).Return(closed, nil).Once()
	s.OnActivity(rollout.ActivityAwait, mock.Anything, mock.Anything).After(day-30*time.Second).Return(opened, nil).Once()
	s.OnActivity(rollout.ActivityAwait, mock.Anything, mock.Anything).Return(s.fleet.Await)
	s.finish(day+time.Minute, rollout.ActivityCheck, steady)

	require.Equal(t, rollout.Completed, s.runPlan(checkedTier).State)

	require.Equal(t, []string{"24h0m0s quick Check", "30s idle Await", "30s idle Check"}, s.between(time.Second, day+time.Minute))
}

func TestALongWaitForALockIsIdleAndAQuickCallTakesIt(t *testing.T) {
	s := onService(t)
	held := rollout.Locked{Blocker: &rollout.Blocker{WaitsFor: "the lock", Patient: true}}
	limited := mock.MatchedBy(func(request rollout.LockRequest) bool { return request.Limit == 30*time.Second })
	onlyWaits := mock.MatchedBy(func(request rollout.LockRequest) bool { return request.OnlyWait })
	s.OnActivity(rollout.ActivityLock, mock.Anything, mock.Anything).Return(held, nil).Once()
	s.OnActivity(rollout.ActivityLock, mock.Anything, limited).After(30*time.Second).Return(held, nil).Once()
	s.OnActivity(rollout.ActivityLock, mock.Anything, onlyWaits).After(day-30*time.Second).Return(rollout.Locked{Free: true}, nil)
	s.OnActivity(rollout.ActivityLock, mock.Anything, mock.Anything).After(time.Second).Return(rollout.Locked{}, nil)

	require.Equal(t, rollout.Completed, s.run(oneStep).State)

	require.Equal(t, []string{"24h0m0s quick Lock", "30s idle Lock"}, s.between(time.Second, day+time.Second))
}

func TestAnAutorollIsIdleUnlessItsRolloutMoves(t *testing.T) {
	for name, test := range map[string]struct {
		latest rollout.Overview
		want   []string
	}{
		"with no rollout":    {rollout.Overview{}, []string{"idle Pending", "idle Pending"}},
		"with one that runs": {rollout.Overview{Open: true}, []string{"quick Follow", "quick Pending", "quick Pending"}},
		"with an idle one":   {rollout.Overview{Open: true, Idle: true}, []string{"idle Follow", "idle Pending", "idle Pending"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := onService(t)
			reading := rollout.Reading{{Cluster: "c0", Tier: "db", Done: true}, {Cluster: "c0", Tier: "web", Done: true}}
			test.latest.Checked, test.latest.PlanDigest = reading, recorded(t, twoTiers+oneStep, "c0", 0, "").Account.Outline.Digest
			s.RegisterActivityWithOptions(func(ctx context.Context, request rollout.FollowRequest) (rollout.Overview, error) {
				if request.Known == "" {
					return test.latest, nil
				}
				return test.latest, s.leavePending(ctx)
			}, activity.RegisterOptions{Name: rollout.ActivityFollow})
			s.RegisterActivityWithOptions(func(ctx context.Context, request rollout.PendingRequest) (rollout.Reading, error) {
				if !request.Wait {
					return reading, nil
				}
				return nil, s.leavePending(ctx)
			}, activity.RegisterOptions{Name: rollout.ActivityPending})
			s.at(day, s.CancelWorkflow)

			s.ExecuteWorkflow(rollout.WorkflowAutoroll, twoTiers+oneStep, nil)

			want := []string{"0s quick Follow", "0s quick Load"}
			for _, call := range test.want {
				want = append(want, "0s "+call)
			}
			require.ElementsMatch(t, want, s.between(0, day))
		})
	}
}
