// Package cli_test tests the command line and the embedded server, through the real binary.
package cli_test

import (
	"context"
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

var suite harness.Suite

func TestMain(m *testing.M) {
	defer suite.Stop()
	m.Run()
}

const pods = "app=db"

// deploy makes the one target of these tests: two pods, in two zones.
func deploy(s *harness.Stagger) *referee.Referee {
	return s.Deploy(sandbox.StatefulSet("db", 2, sandbox.OnDelete(), sandbox.AcrossZones("a", "b")))
}

// dbPlan writes the plan that rolls it to an image. more is a further field of the tier.
func dbPlan(s *harness.Stagger, image, more string) string {
	return s.Plan(fmt.Sprintf(`tiers:
  - name: db
    workloads: {namespace: $NAMESPACE, selector: app=db, images: {app: %q}}
    %s
`, image, more))
}

const atApproval = "afterFirstWave: [{approval: go}]"

// stuck starts a rollout, and returns once its first new pod is being held.
func stuck(t *testing.T, s *harness.Stagger) (run *harness.Command, plan string) {
	t.Helper()
	s.Cluster.Script(s.Namespace, "app:2", sandbox.Script{HoldStart: true})
	plan = dbPlan(s, "app:2", "")
	run = s.Start("run", plan)
	require.NoError(t, sandbox.Until(t.Context(), func(context.Context) error {
		require.False(t, run.Exited())
		if images(t, s)["app:2"] == 0 {
			return fmt.Errorf("no pod in %s has been replaced", s.Namespace)
		}
		return nil
	}))
	return run, plan
}

// images counts the pods by image.
func images(t *testing.T, s *harness.Stagger) map[string]int {
	t.Helper()
	found, err := s.Cluster.Pods(t.Context(), s.Namespace, pods)
	require.NoError(t, err)
	counts := map[string]int{}
	for _, pod := range found {
		counts[pod.Spec.Containers[0].Image]++
	}
	return counts
}

func interrupt(t *testing.T, command *harness.Command) *harness.Command {
	t.Helper()
	command.Signal(syscall.SIGINT)
	return command.RequireExit(130)
}

func serve(s *harness.Stagger) *harness.Command {
	server := s.Start("serve")
	server.WaitLine("msg=Serving")
	return server
}
