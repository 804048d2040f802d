package remote

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/worker/encryption"
)

// flaky is a Temporal that is down until a moment, and then has a halted rollout.
type flaky struct {
	client.Client
	backAt time.Time
}

func (f flaky) QueryWorkflow(context.Context, string, string, string, ...any) (converter.EncodedValue, error) {
	if time.Now().Before(f.backAt) {
		return nil, serviceerror.NewUnavailable("connection refused")
	}
	payloads, err := converter.GetDefaultDataConverter().ToPayloads(rollout.Status{State: rollout.Halted})
	return client.NewValue(payloads), err
}

func (flaky) GetWorkflow(context.Context, string, string) client.WorkflowRun { return down{} }
func (flaky) WorkflowService() workflowservice.WorkflowServiceClient         { return down{} }

type down struct {
	client.WorkflowRun
	workflowservice.WorkflowServiceClient
}

func (down) Get(context.Context, any) error { return serviceerror.NewUnavailable("connection refused") }

func (down) DescribeWorkflowExecution(context.Context, *workflowservice.DescribeWorkflowExecutionRequest, ...grpc.CallOption) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	return nil, serviceerror.NewUnavailable("connection refused")
}

type troubles []error

func (*troubles) Show(rollout.Status) {}
func (t *troubles) Trouble(err error) { *t = append(*t, err) }

func follow(t *testing.T, outage time.Duration) (rollout.Status, troubles, error) {
	c := Client{Temporal: flaky{backAt: time.Now().Add(outage)}, Name: "Temporal at somewhere"}
	var told troubles
	status, err := c.Follow(t.Context(), Run{Name: "shop", Open: true}, &told, func(rollout.Status) bool { return true })
	return status, told, err
}

func TestAFollowerWaitsOutAnOutageOfMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		status, told, err := follow(t, 4*time.Minute)
		require.NoError(t, err)
		require.Equal(t, rollout.Halted, status.State)
		require.ErrorIs(t, told[0], ErrLost)
		require.NoError(t, told[len(told)-1])
	})
}

func TestAFollowerGivesUpOnATemporalThatStaysAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, _, err := follow(t, 7*time.Minute)
		require.ErrorIs(t, err, ErrLost)
		require.ErrorContains(t, err, "Temporal at somewhere")
	})
}

// resting is a Temporal whose rollout waits until one moment and then halts, and whose workers are there until another.
type resting struct {
	client.Client
	haltsAt, workersUntil time.Time
	queries               int
}

func (r *resting) QueryWorkflow(context.Context, string, string, string, ...any) (converter.EncodedValue, error) {
	if time.Now().After(r.workersUntil) {
		return nil, serviceerror.NewFailedPrecondition("no poller seen for task queue recently")
	}
	r.queries++
	status := rollout.Status{State: rollout.Waiting}
	if time.Now().After(r.haltsAt) {
		status.State = rollout.Halted
	}
	payloads, err := converter.GetDefaultDataConverter().ToPayloads(status)
	return client.NewValue(payloads), err
}

func (r *resting) WorkflowService() workflowservice.WorkflowServiceClient {
	run := row("shop", "1", running)
	if time.Now().After(r.haltsAt) {
		run.HistoryLength++
	}
	return described{runs: []*workflow.WorkflowExecutionInfo{run}}
}

func (r *resting) DescribeTaskQueue(context.Context, string, enums.TaskQueueType) (*workflowservice.DescribeTaskQueueResponse, error) {
	polled := time.Now().Add(min(0, time.Until(r.workersUntil)))
	return &workflowservice.DescribeTaskQueueResponse{Pollers: []*taskqueue.PollerInfo{{LastAccessTime: timestamppb.New(polled)}}}, nil
}

func (*resting) GetWorkflow(context.Context, string, string) client.WorkflowRun { return down{} }

func (r *resting) follow(t *testing.T) (rollout.Status, error) {
	halted := func(status rollout.Status) bool { return status.State == rollout.Halted }
	return (&Client{Temporal: r, Keys: new(encryption.KeyFile)}).Follow(t.Context(), Run{Name: "shop", Open: true}, new(troubles), halted)
}

func TestAFollowerQueriesOnlyWhenTheHistoryHasGrown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		temporal := &resting{haltsAt: time.Now().Add(time.Hour), workersUntil: time.Now().Add(2 * time.Hour)}
		_, err := temporal.follow(t)
		require.NoError(t, err)
		require.Equal(t, 2, temporal.queries)
		require.WithinDuration(t, temporal.haltsAt, time.Now(), slowPoll)
	})
}

func TestAFollowerOfAQuietRolloutNoticesThatTheWorkersAreGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		temporal := &resting{haltsAt: time.Now().Add(2 * time.Hour), workersUntil: time.Now().Add(time.Hour)}
		_, err := temporal.follow(t)
		require.ErrorIs(t, err, errNoWorker)
		require.True(t, time.Now().Before(temporal.haltsAt))
	})
}
