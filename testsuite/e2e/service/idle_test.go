package service_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	plans "stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/sandbox"
)

// awaitStarted waits until a workflow's only activity is running, and meets a condition.
func awaitStarted(t *testing.T, s *harness.Stagger, id string, wanted func(*workflowpb.PendingActivityInfo) bool) (pending *workflowpb.PendingActivityInfo) {
	t.Helper()
	require.NoError(t, sandbox.Until(t.Context(), func(ctx context.Context) error {
		described, err := s.Temporal.Client.DescribeWorkflowExecution(ctx, id, "")
		if err != nil || len(described.GetPendingActivities()) != 1 {
			return errors.Join(err, errors.New("there is not just one activity"))
		}
		pending = described.GetPendingActivities()[0]
		if pending.GetState() != enums.PENDING_ACTIVITY_STATE_STARTED || !wanted(pending) {
			return errors.New("the activity is " + pending.String())
		}
		return nil
	}))
	return pending
}

func TestAnIdleAutorollIsHandedOverByAStoppingWorkerAndIsStoppedPastADeadOne(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	deploy(s, 1)
	id := rollout.AutorollID(s.Name)
	first := s.Worker()
	s.Run("autoroll", "start", s.Plan("tiers: [{name: db, workloads: {namespace: $NAMESPACE, selector: app=db}}]"))
	s.WaitAutoroll(s.Name, "waiting for a change")
	waiting := awaitStarted(t, s, id, func(*workflowpb.PendingActivityInfo) bool { return true })
	require.Equal(t, rollout.IdleHeartbeatTimeout, waiting.GetActivityOptions().GetHeartbeatTimeout().AsDuration())

	second := s.Worker()
	first.Signal(syscall.SIGTERM)
	first.RequireExit(0)
	handedOver := awaitStarted(t, s, id, func(pending *workflowpb.PendingActivityInfo) bool { return pending.GetAttempt() > 1 })
	require.Equal(t, "the worker is stopping", handedOver.GetLastFailure().GetMessage())

	second.Kill()
	s.Worker()
	// The command gives up long before the heartbeat timeout.
	require.Contains(t, s.Run("autoroll", "stop", s.Name).Stdout(), "has stopped")
}

// A rollout turns idle only after half a minute, so a workflow of the test's own asks the real worker for an idle check.
func TestAnIdleCheckSendsNoHeartbeatAndStillHearsOfItsEnd(t *testing.T) {
	t.Parallel()
	s := suite.Offline(t).Use(suite.Temporal(t))
	var samples atomic.Int32
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { samples.Add(1) }))
	t.Cleanup(hook.Close)
	s.Settings("endpoints: [{name: hook, webhook: " + hook.URL + "}]")
	checker := monitoredWorker(t, s)
	asker := worker.New(s.Temporal.Client, s.Name+"-asker", worker.Options{})
	asker.RegisterWorkflow(checkIdly)
	require.NoError(t, asker.Start())
	t.Cleanup(asker.Stop)
	start := func(id string) client.WorkflowRun {
		run, err := s.Temporal.Client.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: id, TaskQueue: s.Name + "-asker"}, checkIdly, s.Name)
		require.NoError(t, err)
		return run
	}
	began := time.Now()
	cancelled, terminated := start(s.Name+"-cancelled"), start(s.Name+"-terminated")
	for _, run := range []client.WorkflowRun{cancelled, terminated} {
		// Any other activity has sent a heartbeat with details by then.
		pending := awaitStarted(t, s, run.GetID(), func(pending *workflowpb.PendingActivityInfo) bool {
			return time.Since(pending.GetLastStartedTime().AsTime()) > 1500*time.Millisecond && samples.Load() > 10
		})
		require.Nil(t, pending.GetHeartbeatDetails())
	}

	require.NoError(t, s.Temporal.Client.CancelWorkflow(t.Context(), cancelled.GetID(), ""))
	require.NoError(t, s.Temporal.Client.TerminateWorkflow(t.Context(), terminated.GetID(), "", "the test"))
	require.True(t, temporal.IsCanceledError(cancelled.Get(t.Context(), nil)))
	// Each workflow has had two slices: its first sample, and the idle one.
	bothEnded := regexp.MustCompile(`(?m)^temporal_activity_execution_latency_seconds_count\{activity_type="Check".* 4$`)
	require.NoError(t, sandbox.Until(t.Context(), func(context.Context) error {
		if !bothEnded.MatchString(checker.await("/metrics", "200 ")) {
			return errors.New("a check is still running")
		}
		return nil
	}))
	require.Less(t, time.Since(began), rollout.IdleHeartbeat, "only a heartbeat has ended them")
	require.NotContains(t, checker.Output(), "already completed")
	require.NotContains(t, checker.Output(), `"level":"ERROR"`)
}

// checkIdly samples a webhook until it is cancelled.
func checkIdly(ctx workflow.Context, queue string) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue: queue, HeartbeatTimeout: rollout.IdleHeartbeatTimeout, StartToCloseTimeout: time.Hour, WaitForCancellation: true,
	})
	request := rollout.CheckRequest{
		Check: plans.Check{Webhook: "hook", Interval: plans.Duration(100 * time.Millisecond)}, Throughout: true,
	}
	for {
		var checked rollout.Checked
		if err := workflow.ExecuteActivity(ctx, rollout.ActivityCheck, request).Get(ctx, &checked); err != nil {
			return err
		}
		request.State, request.Idle = checked.State, true
	}
}
