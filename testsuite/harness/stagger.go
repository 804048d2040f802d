package harness

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// Stagger is the binary, as one test has set it up.
type Stagger struct {
	Binary string
	// Dir is the home and working directory of its commands.
	Dir string
	// Name is unique to the test. It serves as the plan's name and as the task queue.
	Name      string
	Cluster   *sandbox.Cluster
	Namespace string
	// Temporal is nil while commands use the embedded server.
	Temporal *Temporal

	tb  testing.TB
	env []string
}

func newStagger(tb testing.TB, binary string) *Stagger {
	dir := tb.TempDir()
	return &Stagger{
		Binary: binary, Dir: dir, Name: "t-" + strings.ToLower(rand.Text()[:8]),
		tb: tb, env: Environment(dir, filepath.Join(dir, "no-kubeconfig")),
	}
}

// Use points later commands at a Temporal server, with Name as their task queue.
func (s *Stagger) Use(temporal *Temporal) *Stagger {
	s.Temporal = temporal
	s.Setenv("TEMPORAL_ADDRESS", temporal.Address)
	s.Setenv("STAGGER_TASK_QUEUE", s.Name)
	return s
}

// Setenv sets a variable for later commands.
func (s *Stagger) Setenv(key, value string) { s.env = append(s.env, key+"="+value) }

// File writes a file in Dir and returns its path. In the text, $NAME and $NAMESPACE are filled in.
func (s *Stagger) File(name, text string) string {
	s.tb.Helper()
	path := filepath.Join(s.Dir, name)
	text = strings.NewReplacer("$NAMESPACE", s.Namespace, "$NAME", s.Name).Replace(text)
	require.NoError(s.tb, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Plan writes a plan named Name, given all that follows its apiVersion and name, and returns its path.
func (s *Stagger) Plan(rest string) string {
	s.tb.Helper()
	return s.File("plan.yaml", "apiVersion: stagger/v1\nname: $NAME\n"+rest)
}

// Settings writes the settings file of later commands.
func (s *Stagger) Settings(text string) {
	s.tb.Helper()
	s.Setenv("STAGGER_CONFIG", s.File("settings.yaml", text))
}

// Deploy creates objects in the test's namespace, waits until they are ready, and returns a referee that watches
// from then on.
func (s *Stagger) Deploy(objects ...runtime.Object) *referee.Referee {
	s.tb.Helper()
	require.NoError(s.tb, s.Cluster.Deploy(s.tb.Context(), s.Namespace, objects...))
	return referee.Watch(s.tb, s.Cluster, s.Namespace)
}

// Command prepares any program to run in the test's environment. Pass it to Launch.
func (s *Stagger) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = s.Dir, slices.Clone(s.env)
	return cmd
}

// Start starts stagger in the background.
func (s *Stagger) Start(args ...string) *Command {
	s.tb.Helper()
	return Launch(s.tb, s.Command(s.Binary, args...))
}

// Run runs stagger to its end, and fails the test unless it exits with 0. For other codes, use Start and RequireExit.
func (s *Stagger) Run(args ...string) *Command {
	s.tb.Helper()
	return s.Start(args...).RequireExit(0)
}

// TemporalCLI is Run for the temporal command, against the server given to Use.
func (s *Stagger) TemporalCLI(args ...string) *Command {
	s.tb.Helper()
	require.NotNil(s.tb, s.Temporal, "the temporal command needs a server: call Use first")
	return Launch(s.tb, s.Command(s.Temporal.CLI, args...)).RequireExit(0)
}

// Worker starts `stagger worker`, and waits until it polls its task queue.
func (s *Stagger) Worker(args ...string) *Command {
	s.tb.Helper()
	require.NotNil(s.tb, s.Temporal, "a worker needs a server: call Use first")
	queue := s.getenv("STAGGER_TASK_QUEUE")
	// An idle poller of an earlier worker was last heard from before this moment.
	started := time.Now()
	worker := s.Start(append([]string{"worker"}, args...)...)
	require.NoError(s.tb, sandbox.Until(s.tb.Context(), func(ctx context.Context) error {
		require.False(s.tb, worker.Exited(), "the worker has exited")
		return s.Temporal.polledSince(ctx, queue, started)
	}))
	return worker
}

func (s *Stagger) getenv(key string) string {
	for _, entry := range slices.Backward(s.env) {
		if value, ok := strings.CutPrefix(entry, key+"="); ok {
			return value
		}
	}
	return ""
}

// WaitState waits until a rollout is in a state, and returns its status. It fails the test at once if the rollout
// has closed in another; so after starting a name afresh, first wait for a line of output.
func (s *Stagger) WaitState(name string, state rollout.State) rollout.Status {
	s.tb.Helper()
	return s.WaitStatus(name, func(status rollout.Status) bool {
		require.False(s.tb, status.State != state && status.State.Closed(),
			"%s ended as %s, not %s: %s %v", name, status.State, state, status.Reason, status.Problems)
		return status.State == state
	})
}

// WaitStatus waits until a rollout's status meets a condition, and returns it.
func (s *Stagger) WaitStatus(name string, holds func(rollout.Status) bool) rollout.Status {
	s.tb.Helper()
	var status rollout.Status
	err := sandbox.Until(s.tb.Context(), func(ctx context.Context) (err error) {
		if status, err = s.status(ctx, name); err == nil && !holds(status) {
			return fmt.Errorf("%s is %s: %s", name, status.State, status.Reason)
		}
		return err
	})
	if err != nil && s.Temporal != nil {
		s.tb.Log(s.Temporal.Standstill(s.tb.Context(), s.getenv("STAGGER_TASK_QUEUE")))
	}
	require.NoError(s.tb, err)
	return status
}

// Status returns a rollout's status, as soon as it has one.
func (s *Stagger) Status(name string) rollout.Status {
	s.tb.Helper()
	return s.WaitStatus(name, func(rollout.Status) bool { return true })
}

// status prefers the query, which costs far less than starting the binary.
func (s *Stagger) status(ctx context.Context, name string) (rollout.Status, error) {
	var status rollout.Status
	if s.Temporal != nil {
		answer, err := s.Temporal.Client.QueryWorkflow(ctx, name, "", "status")
		if err == nil {
			err = answer.Get(&status)
		}
		return status, err
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, s.Binary, "status", name, "-o", "json")
	cmd.Dir, cmd.Env, cmd.Stderr = s.Dir, s.env, &stderr
	document, err := cmd.Output()
	if err != nil {
		return status, fmt.Errorf("stagger status: %w: %s", err, &stderr)
	}
	err = json.Unmarshal(document, &status)
	return status, err
}
