package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// limitFiles makes a command's writes fail beyond a size, which stands in for a full disk.
func limitFiles(t *testing.T, command *harness.Command, size uint64) {
	t.Helper()
	require.NoError(t, unix.Prlimit(command.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
}

func TestARolloutWhoseStateFolderFillsUpSaysSoAndGoesOnOnceThereIsRoom(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	ref := deploy(s)
	run, _ := stuck(t, s)
	limitFiles(t, run, 1)
	s.Cluster.Script(s.Namespace, "app:2", sandbox.Script{})
	s.Cluster.ReleaseAll(s.Namespace)

	fault := "stagger: the state folder " + harness.StateDir(s.Dir) + " can't be written"
	require.Contains(t, run.WaitLine(fault), "file too large")
	require.Contains(t, s.Start("pause", s.Name).RequireExit(2).Stderr(), fault)

	limitFiles(t, run, unix.RLIM_INFINITY)
	require.Contains(t, run.RequireExit(0).Stdout(), "Completed")
	ref.Require(t, referee.ReplacedOnce(pods), referee.NoLitter(s.Name))
}

func TestNoServerStartsOnAStateFolderWithNoRoom(t *testing.T) {
	t.Parallel()
	s := suite.Offline(t)
	server := harness.Launch(t, s.Command("sh", "-c", `ulimit -f 1; exec "$0" serve`, s.Binary))
	require.Contains(t, server.RequireExit(2).Stderr(), "the state folder "+harness.StateDir(s.Dir)+" can't be written")
	require.NoFileExists(t, filepath.Join(harness.StateDir(s.Dir), "temporal.db"))
}

func TestDamageToTheDatabaseStopsItsHostAndWhoeverWouldTakeOver(t *testing.T) {
	t.Parallel()
	s := suite.Offline(t)
	host := serve(s)
	guest := s.Start("status", "--watch")
	guest.WaitLine("No rollouts")
	database := filepath.Join(harness.StateDir(s.Dir), "temporal.db")
	require.NoError(t, os.Truncate(database, 0))

	for _, command := range []*harness.Command{host, guest} {
		require.Contains(t, command.RequireExit(4).Stderr(), "has a damaged database ("+database)
	}
	require.FileExists(t, database+"-wal")
}
