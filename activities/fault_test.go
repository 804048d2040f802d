package activities

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

const faultReport = "a fault in Stagger itself; please report it: boom"

// brokenKind ends every call with the result of one function.
type brokenKind func() error

func (k brokenKind) Preview(context.Context, rollout.Request) (rollout.Preview, error) {
	return rollout.Preview{}, k()
}

func (k brokenKind) Targets(context.Context, rollout.Request) ([]string, error) { return nil, k() }

func (k brokenKind) Survey(context.Context, rollout.Request) (rollout.Survey, error) {
	return rollout.Survey{}, k()
}

func (k brokenKind) Start(context.Context, rollout.Request, rollout.Move) (rollout.Outcome, error) {
	return rollout.Outcome{}, k()
}

func (k brokenKind) Checkup(context.Context, rollout.Request) (rollout.Checkup, error) {
	return rollout.Checkup{}, k()
}

func (k brokenKind) Cleanup(context.Context, rollout.Request) (rollout.Leftovers, error) {
	return rollout.Leftovers{}, k()
}

func panics() error { panic("boom") }

func panicsInAGoroutine() error {
	var group contain.Group
	group.Go(panics)
	return fmt.Errorf("read the pods: %w", group.Wait())
}

// bareFleet has one cluster, "test", which only says who it is.
func bareFleet(t *testing.T) *kube.Fleet {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kube-system", "uid": "1"}}`)
	}))
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	text := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "test", "cluster": {"server": %q}}],
		"contexts": [{"name": "test", "context": {"cluster": "test"}}]}`, server.URL)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	fleet := kube.NewFleet(config.Settings{Kubeconfig: path})
	t.Cleanup(fleet.Close)
	return fleet
}

// testWorker runs activities as a worker would, but with no server.
type testWorker struct {
	worker.ActivityRegistry
	env *testsuite.TestActivityEnvironment
}

func (w testWorker) RegisterActivityWithOptions(definition any, options activity.RegisterOptions) {
	w.env.RegisterActivityWithOptions(definition, options)
}

// newTestWorker has the real activities over a kind, and two more that reach a kind's Preview and Start with no cluster.
func newTestWorker(t *testing.T, kind Kind) testWorker {
	t.Helper()
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	w := testWorker{env: suite.NewTestActivityEnvironment()}
	a := &Activities{Fleet: bareFleet(t), KindOf: func(plan.Tier) Kind { return kind }}
	a.Register(w)
	register(w, "PreflightTier", a.preflightTier)
	register(w, "StartMove", func(ctx context.Context, request rollout.Request) (rollout.Outcome, error) {
		return a.startMove(ctx, request, rollout.Move{}), nil
	})
	return w
}

// failureOf runs an activity, which must end in a way that is not tried again, and returns the cause that it gives.
func (w testWorker) failureOf(t *testing.T, name string, request any) string {
	t.Helper()
	answer, err := w.env.ExecuteActivity(name, request)
	if err != nil {
		var failure *temporal.ApplicationError
		require.ErrorAs(t, err, &failure)
		require.True(t, failure.NonRetryable(), "%v", err)
		return failure.Type() + ": " + failure.Message()
	}
	var result struct {
		Failure  *rollout.Failure
		Survey   rollout.Survey
		Outcomes []rollout.Outcome
	}
	require.NoError(t, answer.Get(&result))
	switch {
	case len(result.Outcomes) > 0:
		result.Failure = result.Outcomes[0].Failure
	case result.Failure == nil:
		result.Failure = result.Survey.Failure
	}
	require.NotNil(t, result.Failure)
	return rollout.ErrorFault + ": " + result.Failure.Cause
}

func testRequest() rollout.Request {
	return rollout.Request{Cluster: rollout.Cluster{Name: "test"}, Tier: plan.Tier{Name: "db"}}
}

// callsOfAKind has a request for each activity that reaches a tier kind for a rollout.
func callsOfAKind() map[string]any {
	request := testRequest()
	monitoring := request
	monitoring.Monitoring = true
	return map[string]any{
		"PreflightTier":              request,
		"StartMove":                  request,
		rollout.ActivityLock:         rollout.LockRequest{Request: request},
		rollout.ActivitySurvey:       rollout.AwaitRequest{Request: request},
		rollout.ActivityAwait:        rollout.AwaitRequest{Request: monitoring},
		rollout.ActivityStart:        rollout.StartRequest{Request: request, Moves: []rollout.Move{{ID: "db-0"}}},
		rollout.ActivityLookBack:     rollout.LookBackRequest{Tiers: []rollout.Request{request}},
		rollout.ActivityCleanup:      request,
		rollout.ActivityIrreversible: request,
	}
}

func pendingRequest() rollout.PendingRequest {
	request := testRequest()
	return rollout.PendingRequest{PreflightRequest: rollout.PreflightRequest{Cluster: request.Cluster, Tiers: []plan.Tier{request.Tier}}}
}

func TestAPanicOfAKindIsReportedAsAFaultAndNotRetried(t *testing.T) {
	w := newTestWorker(t, brokenKind(panics))
	calls := callsOfAKind()
	calls[rollout.ActivityPending] = pendingRequest()
	for name, request := range calls {
		t.Run(name, func(t *testing.T) { require.Equal(t, "Fault: "+faultReport, w.failureOf(t, name, request)) })
	}
}

func TestAPanicInAKindsGoroutineIsReportedLikewise(t *testing.T) {
	w := newTestWorker(t, brokenKind(panicsInAGoroutine))
	calls := callsOfAKind()
	calls[rollout.ActivityPending] = pendingRequest()
	// These go on to read the rollback record, which the bare cluster can't serve.
	for _, name := range []string{rollout.ActivitySurvey, rollout.ActivityAwait, rollout.ActivityStart, rollout.ActivityLookBack} {
		delete(calls, name)
	}
	for name, request := range calls {
		t.Run(name, func(t *testing.T) { require.Equal(t, "Fault: "+faultReport, w.failureOf(t, name, request)) })
	}
}

func TestAPanicOutsideAnyKindIsAFaultToo(t *testing.T) {
	// The worker has no Checker.
	failure := newTestWorker(t, nil).failureOf(t, rollout.ActivityCheck, rollout.CheckRequest{})
	require.Contains(t, failure, "Fault: a fault in Stagger itself")
}

func TestAnAutorollsLookRetriesAFailureThatIsNoPanic(t *testing.T) {
	w := newTestWorker(t, brokenKind(func() error { return rollout.Fail("statefulset/db", "it does not exist") }))

	_, err := w.env.ExecuteActivity(rollout.ActivityPending, pendingRequest())

	var failure *temporal.ApplicationError
	require.ErrorAs(t, err, &failure)
	require.False(t, failure.NonRetryable())
}

func TestAWorkerSaysThatItDoesNotKnowATiersKind(t *testing.T) {
	const want = "this worker doesn't know the kind of tier db; upgrade it"
	w := newTestWorker(t, nil)
	for name, request := range callsOfAKind() {
		t.Run(name, func(t *testing.T) { require.Contains(t, w.failureOf(t, name, request), want) })
	}
	_, err := w.env.ExecuteActivity(rollout.ActivityPending, pendingRequest())
	require.ErrorContains(t, err, want)
}
