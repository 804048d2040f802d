package cli_test

import (
	"testing"

	"github.com/stretchr/testify/require"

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
