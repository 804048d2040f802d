package cli_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
)

// startUnread starts stagger with a redirection to descriptor 3, which is a pipe whose reader has gone.
func startUnread(t *testing.T, s *harness.Stagger, redirection string, args ...string) *harness.Command {
	t.Helper()
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, reader.Close())
	defer writer.Close()
	cmd := s.Command("sh", append([]string{"-c", `exec "$0" "$@" ` + redirection, s.Binary}, args...)...)
	cmd.ExtraFiles = []*os.File{writer}
	return harness.Launch(t, cmd)
}

func TestAClosedOutputStopsNoRolloutAndEndsAWatchQuietly(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	ref := deploy(s)
	run := startUnread(t, s, ">&3", "run", dbPlan(s, "app:2", ""))
	require.Contains(t, run.RequireExit(0).Stderr(), "standard output is closed")
	ref.Require(t, referee.ReplacedOnce(pods), referee.NoLitter(s.Name))

	startUnread(t, s, ">&3 2>&3", "rollback", s.Name).RequireExit(0)
	require.Equal(t, map[string]int{"app:1": 2}, images(t, s))

	require.NotContains(t, startUnread(t, s, ">&3", "status", "--watch").RequireExit(0).Stderr(), "stagger:")
}
