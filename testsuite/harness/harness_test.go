package harness_test

import (
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
)

func TestACommandsStreamsSignalsAndExitCodeAreSeen(t *testing.T) {
	script := `trap 'echo bye >&2; exit 130' INT; echo listening on 1; while :; do sleep 0.05; done`
	command := harness.Launch(t, exec.Command("sh", "-c", script))
	require.Equal(t, "listening on 1", command.WaitLine("listening"))
	command.Signal(syscall.SIGINT)
	require.Equal(t, 130, command.ExitCode())
	require.Equal(t, "listening on 1\n", command.Stdout())
	require.Equal(t, "bye\n", command.Stderr())
}

func TestCommandsInheritNoneOfTheDevelopersEnvironment(t *testing.T) {
	t.Setenv("STAGGER_TEST_BINARY", "/usr/bin/env")
	for _, name := range []string{"TEMPORAL_ADDRESS", "AWS_PROFILE", "CI", "KUBECONFIG", "HOME"} {
		t.Setenv(name, "inherited")
	}
	s := new(harness.Suite).Offline(t)
	environment := s.Run().Stdout()
	require.NotContains(t, environment, "inherited")
	require.Contains(t, environment, "HOME="+s.Dir+"\n")
}

func TestWaitStateFollowsTheStatusQueryOfARealServer(t *testing.T) {
	t.Setenv("STAGGER_TEST_BINARY", "/usr/bin/env")
	var suite harness.Suite
	t.Cleanup(suite.Stop)
	s := suite.Offline(t).Use(suite.Temporal(t))
	w := worker.New(s.Temporal.Client, s.Name, worker.Options{})
	w.RegisterWorkflow(pauseOnSignal)
	require.NoError(t, w.Start())
	t.Cleanup(w.Stop)
	_, err := s.Temporal.Client.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: s.Name, TaskQueue: s.Name}, pauseOnSignal)
	require.NoError(t, err)

	require.Equal(t, rollout.Running, s.Status(s.Name).State)
	s.TemporalCLI("workflow", "signal", "--workflow-id", s.Name, "--name", "pause", "--input", `"lunch"`)
	require.Equal(t, "lunch", s.WaitState(s.Name, rollout.Paused).Reason)
}

func pauseOnSignal(ctx workflow.Context) error {
	status := rollout.Status{State: rollout.Running}
	if err := workflow.SetQueryHandler(ctx, "status", func() (rollout.Status, error) { return status, nil }); err != nil {
		return err
	}
	workflow.GetSignalChannel(ctx, "pause").Receive(ctx, &status.Reason)
	status.State = rollout.Paused
	return nil
}
