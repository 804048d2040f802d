package engine_test

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/histories"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// input is what one signal or update carries.
type input []*common.Payload

func encoded(encoding string, texts ...string) (in input) {
	for _, text := range texts {
		in = append(in, &common.Payload{Metadata: map[string][]byte{converter.MetadataEncoding: []byte(encoding)}, Data: []byte(text)})
	}
	return in
}

func asJSON(texts ...string) input { return encoded(converter.MetadataEncodingJSON, texts...) }

// huge is nearly all that Temporal takes in one payload.
func huge() string { return strings.Repeat("x", 1900<<10) }

// garbage is input that means nothing under any name, in each form that the SDK decodes differently. The unit tests of
// package workflows have more that is merely bad JSON.
func garbage() map[string]input {
	return map[string]input{
		"mistyped fields":  asJSON(`{"approval":7,"by":[],"skipUnits":"x","plan":{},"leg":1,"view":true}`),
		"a strange codec":  encoded("binary/encrypted", "\x01\x02"),
		"no encoding":      {{Data: []byte("\xc3\x28")}},
		"several payloads": asJSON(`{}`, `{"toStep":"canary"}`, `7`),
	}
}

func hugePlan() input { return asJSON(`{"plan":"` + huge() + `"}`) }

// handlerNames has one name for each way in which input is received. The other controls share that of approve.
func handlerNames() []string {
	return []string{"pause", "approve", rollout.UpdateReplace, "progress", "no-such-name"}
}

// signal and update try again while the workflow continues as new.
func signal(t *testing.T, s *harness.Stagger, id, name string, in input) {
	t.Helper()
	request := &workflowservice.SignalWorkflowExecutionRequest{
		Namespace: client.DefaultNamespace, WorkflowExecution: &common.WorkflowExecution{WorkflowId: id},
		SignalName: name, Input: &common.Payloads{Payloads: in}, RequestId: rand.Text(),
	}
	require.NoError(t, sandbox.Until(t.Context(), func(ctx context.Context) error {
		_, err := s.Temporal.Client.WorkflowService().SignalWorkflowExecution(ctx, request)
		return err
	}))
}

func update(t *testing.T, s *harness.Stagger, id, name string, in input) (refused bool) {
	t.Helper()
	options := client.UpdateWorkflowOptions{WorkflowID: id, UpdateName: name, WaitForStage: client.WorkflowUpdateStageCompleted}
	for _, payload := range in {
		options.Args = append(options.Args, converter.NewRawValue(payload))
	}
	require.NoError(t, sandbox.Until(t.Context(), func(ctx context.Context) error {
		handle, err := s.Temporal.Client.UpdateWorkflow(ctx, options)
		if err == nil {
			err = handle.Get(ctx, nil)
		}
		if _, refused = errors.AsType[*temporal.ApplicationError](err); refused {
			return nil
		}
		return err
	}))
	return refused
}

// requireNoFailedTask passes over the tasks that Temporal repeats for causes of its own: a signal came as the run closed, or
// more signals came during the task than the server buffers.
func requireNoFailedTask(t *testing.T, s *harness.Stagger, id string) {
	t.Helper()
	serversOwn := []enums.WorkflowTaskFailedCause{
		enums.WORKFLOW_TASK_FAILED_CAUSE_UNHANDLED_COMMAND, enums.WORKFLOW_TASK_FAILED_CAUSE_FORCE_CLOSE_COMMAND,
	}
	runs, err := histories.Collect(t.Context(), s.Temporal.Client, id)
	require.NoError(t, err)
	for _, run := range runs {
		for _, event := range run.GetEvents() {
			if failed := event.GetWorkflowTaskFailedEventAttributes(); failed != nil {
				require.Contains(t, serversOwn, failed.GetCause(), failed.GetFailure().GetMessage())
			}
		}
	}
}

func TestGarbageAsEverySignalAndUpdateOnlyEverPausesARollout(t *testing.T) {
	s, ref := served(t, 1)
	s.Run("run", "--detach", s.Plan(job("app:2", "before: [{approval: go}]")))
	id := waitApproval(s, "go").ID
	requireUnharmed := func(name, what string) {
		t.Helper()
		if name == string(rollout.Pause) {
			s.WaitState(s.Name, rollout.Paused)
			require.False(t, update(t, s, s.Name, string(rollout.Resume), nil))
		}
		status := s.WaitState(s.Name, rollout.Waiting)
		require.Equal(t, id, status.ID)
		require.Equal(t, "go", status.Holds[0].Approval, "after %s as %s", what, name)
		require.Less(t, len(rollout.Pack(status)), 256<<10)
	}

	for _, name := range handlerNames() {
		inputs := garbage()
		switch name {
		case rollout.UpdateReplace:
			inputs["a huge plan"] = hugePlan()
			inputs["text for a plan"] = asJSON(`{"plan":"\u0000\u001b[2J: ["}`)
			fallthrough
		case "progress", "no-such-name":
			inputs["nothing"] = nil
		}
		for what, in := range inputs {
			signal(t, s, s.Name, name, in)
			if controls := s.Status(s.Name).Controls; name != "progress" {
				last := controls[len(controls)-1]
				require.Equal(t, name, string(last.Verb))
				require.Equal(t, name != string(rollout.Pause), last.Refused, "%s as the signal %s", what, name)
			}
			requireUnharmed(name, what)
			require.Equal(t, name != string(rollout.Pause), update(t, s, s.Name, name, in), "%s as the update %s", what, name)
			requireUnharmed(name, what)
		}
	}
	ref.Require(t, referee.Untouched(ingesters))

	signal(t, s, s.Name, string(rollout.Approve), nil)
	s.WaitState(s.Name, rollout.Completed)
	ref.Require(t, jobRules(s)...)
	requireNoFailedTask(t, s, s.Name)
}

func TestGarbageNeitherFillsAnAutorollsHistoryNorRestartsAnAbortedChange(t *testing.T) {
	s, _ := served(t, 1)
	id := rollout.AutorollID(s.Name)
	s.Run("autoroll", "start", s.Plan(`
tiers:
  - name: ingesters
    workloads: {namespace: $NAMESPACE, names: [statefulset/ingester-a]}
    before: [{approval: go}]
`))
	require.NoError(t, s.Cluster.SetImage(t.Context(), s.Namespace, "statefulset/ingester-a", "app:2"))
	aborted := waitApproval(s, "go").ID
	s.Run("abort", s.Name)
	waitWatching := func(laterThan string) (runID string) {
		require.NoError(t, sandbox.Until(t.Context(), func(ctx context.Context) error {
			var status rollout.AutorollStatus
			runID = s.Temporal.Client.GetWorkflow(ctx, id, "").GetRunID()
			answer, err := s.Temporal.Client.QueryWorkflow(ctx, id, runID, rollout.QueryStatus)
			if err != nil || answer.Get(&status) != nil || runID == laterThan || !strings.Contains(status.Reason, "the last rollout: aborted") {
				return errors.Join(err, errors.New("the autoroll says: "+status.Reason))
			}
			require.Equal(t, 1, status.Rollouts)
			return nil
		}))
		return runID
	}
	flooded := waitWatching("")

	// An autoroll treats every name alike. Three huge payloads pass the 4 MiB at which Temporal suggests a new run.
	for range 3 {
		signal(t, s, id, rollout.UpdateReplace, hugePlan())
	}
	inputs := garbage()
	inputs["nothing"] = nil
	for what, in := range inputs {
		signal(t, s, id, "progress", in)
		require.True(t, update(t, s, id, string(rollout.Abort), in), "%s as an update", what)
	}
	waitWatching(flooded)
	require.Equal(t, aborted, s.Status(s.Name).ID)

	require.NoError(t, s.Cluster.SetImage(t.Context(), s.Namespace, "statefulset/ingester-a", "app:3"))
	s.WaitStatus(s.Name, func(status rollout.Status) bool { return status.ID != aborted && len(status.Holds) == 1 })
	s.Run("autoroll", "stop", s.Name)
	s.Run("approve", s.Name)
	s.WaitState(s.Name, rollout.Completed)
	requireNoFailedTask(t, s, id)
}

func TestAWorkflowStartedWithAHugePlanRefusesIt(t *testing.T) {
	t.Parallel()
	s := suite.Offline(t).Use(suite.Temporal(t))
	s.Worker()
	for _, kind := range []string{rollout.WorkflowRollout, rollout.WorkflowAutoroll} {
		run, err := s.Temporal.Client.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: s.Name + kind, TaskQueue: s.Name}, kind, huge())
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), sandbox.Patience)
		require.ErrorContains(t, run.Get(ctx, nil), "larger than 1 MiB", kind)
		cancel()
	}
}
