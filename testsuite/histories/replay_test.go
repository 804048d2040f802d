package histories_test

import (
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/histories"
	"stagger.dev/stagger/workflows"
)

const suffix = ".binpb.gz"

func eachRun(t *testing.T, visit func(file string, run *history.History)) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join("testdata", "*", "*"+suffix))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		runs, err := histories.Read(file)
		require.NoError(t, err)
		for _, run := range runs {
			visit(file, run)
		}
	}
}

func replay(run *history.History, changes ...interceptor.WorkerInterceptor) error {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{
		Interceptors: append(changes, workflows.Interceptor()), DisableDeadlockDetection: true,
	})
	if err != nil {
		return err
	}
	workflows.Register(replayer)
	start := histories.Start(run)
	return replayer.ReplayWorkflowHistoryWithOptions(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), run, worker.ReplayWorkflowHistoryOptions{
		OriginalExecution: workflow.Execution{ID: start.GetWorkflowId(), RunID: start.GetOriginalExecutionRunId()},
	})
}

func TestTodaysWorkflowsReplayEveryRecordedHistory(t *testing.T) {
	eachRun(t, func(file string, run *history.History) {
		assert.NoError(t, replay(run), "%s, workflow %s: see docs/changing-workflows.md", file, histories.Start(run).GetWorkflowId())
	})
}

type typeNames []string

func (n *typeNames) RegisterWorkflowWithOptions(_ any, options workflow.RegisterOptions) {
	*n = append(*n, options.Name)
}

func TestTheHistoriesCoverEveryWorkflowTypeAndControl(t *testing.T) {
	seen := map[string]bool{}
	eachRun(t, func(file string, run *history.History) {
		seen["scenario "+strings.TrimSuffix(filepath.Base(file), suffix)] = true
		for _, event := range run.GetEvents() {
			seen[event.GetWorkflowExecutionStartedEventAttributes().GetWorkflowType().GetName()] = true
			seen[event.GetWorkflowExecutionSignaledEventAttributes().GetSignalName()] = true
			seen[event.GetWorkflowExecutionUpdateAcceptedEventAttributes().GetAcceptedRequest().GetInput().GetName()] = true
			seen["next "+event.GetWorkflowExecutionContinuedAsNewEventAttributes().GetWorkflowType().GetName()] = true
		}
	})
	wanted := typeNames{
		string(rollout.Approve), string(rollout.Pause), string(rollout.Resume), string(rollout.Abort), string(rollout.Rollback),
		rollout.UpdateReplace, rollout.UpdateRenew, "next " + rollout.WorkflowRollout, "next " + rollout.WorkflowAutoroll,
		"scenario holds", "scenario steps", "scenario on-failure", "scenario timeout-and-skip", "scenario refused", "scenario cancel",
	}
	workflows.Register(&wanted)
	for _, name := range wanted {
		assert.True(t, seen[name], "no history has %q: add a scenario to record_test.go", name)
	}
}

// extraTimer changes every workflow as a careless edit might: it sets a timer before its first activity.
type extraTimer struct {
	interceptor.WorkerInterceptorBase
}

func (*extraTimer) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &timerFirst{interceptor.WorkflowInboundInterceptorBase{Next: next}}
}

type timerFirst struct {
	interceptor.WorkflowInboundInterceptorBase
}

func (f *timerFirst) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	workflow.NewTimer(ctx, time.Second)
	return f.Next.ExecuteWorkflow(ctx, in)
}

func TestAChangedWorkflowFailsTheReplay(t *testing.T) {
	tried := map[string]bool{}
	eachRun(t, func(file string, run *history.History) {
		if kind := histories.Start(run).GetWorkflowType().GetName(); !tried[kind] {
			tried[kind] = true
			assert.ErrorContains(t, replay(run, &extraTimer{}), "TMPRL1100", "%s in %s", kind, file)
		}
	})
}
