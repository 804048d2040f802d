package cli_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
)

// The first build runs on another Temporal, so this one knows as little of it as after its retention.
func TestAKeyThatOnlyTheClusterRemembersReplacesNoNewerRollout(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	ref := deploy(s)
	forgotten := s.NewRunner()
	forgotten.Run("run", dbPlan(forgotten, "app:2", ""), "--idempotency-key", "build-2")
	s.Worker()
	newer := s.Start("run", dbPlan(s, "app:3", atApproval), "--idempotency-key", "build-3")
	newer.WaitLine("Next: stagger approve")
	waiting := ref.Mark(t)

	retried := s.Run("run", dbPlan(s, "app:2", ""), "--replace", "--idempotency-key", "build-2")
	require.Regexp(t, "Completed.*already run with this idempotency key", retried.Output())
	other := s.Start("run", dbPlan(s, "app:4", ""), "--replace", "--idempotency-key", "build-2")
	require.Contains(t, other.RequireExit(2).Stderr(), "with another plan: use a new key")
	ref.Require(t, referee.NoDisruptionSince(pods, waiting))

	s.Run("approve", s.Name)
	newer.RequireExit(0)
	require.Equal(t, map[string]int{"app:3": 2}, images(t, s))
}

func TestTheRetryOfAHaltedJobDoesNotRollItsReleaseOutOverTheFix(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	ref := deploy(s)
	job := func(image, key string) *harness.Command {
		runner := s.NewRunner()
		runner.Setenv("CI", "true")
		return runner.Start("run", dbPlan(runner, image, ""), "--idempotency-key", key)
	}
	job("app:crash", "bad").RequireExit(3)
	job("app:2", "fix").RequireExit(0)
	fixed := ref.Mark(t)

	require.Regexp(t, "Aborted.*already run with this idempotency key", job("app:crash", "bad").RequireExit(1).Output())
	ref.Require(t, referee.NoDisruptionSince(pods, fixed))
}
