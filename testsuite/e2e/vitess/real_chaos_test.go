//go:build realvitess

package vitess_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/vitess"
)

func TestRealVitessIsRolledGatesFirstWithNoFailedQuery(t *testing.T) {
	s := startReal(t, true)
	s.requireNoFailure(s.rollUnderLoad("GatesFirst", demoting, promoting))
}

func TestRealVitessWithNoOperatorIsRolledWithNoFailedQuery(t *testing.T) {
	s := startReal(t, false)
	s.requireNoFailure(s.rollUnderLoad("TabletsFirst", demoting, promoting))
	s.requireNoFailure(s.rollUnderLoad("GatesFirst", promoting, demoting))
}

// A worker that calls an endpoint takes the reparent with it when it dies. Queries may fail then, so their number is only logged.
func TestRealVitessLosesNoRowWhenAReparentIsCutOff(t *testing.T) {
	s := startReal(t, false)
	address, err := s.vitess.VtctldAddress(t.Context())
	require.NoError(t, err)
	s.endpoint = "main"
	s.Settings(`endpoints: [{name: main, vtctld: "` + address + `"}]`)
	s.worker.Kill()
	s.worker = s.Worker()
	s.rollUnderLoad("TabletsFirst", promoting, promoting)
	s.rollUnderLoad("GatesFirst", demoting, demoting)
}

func TestRealVitessSurvivesABadImageAndIsThenRolledWithNoHands(t *testing.T) {
	s := startReal(t, true)
	s.ref = referee.Watch(t, s.Cluster, s.Namespace)
	clients := s.startLoad()
	primaries, err := s.vitess.Primaries(t.Context())
	require.NoError(t, err)

	s.Run("run", "--detach", s.plan("vitess/lite:crash", next))
	require.Contains(t, s.reach(rollout.Halted).Reason, "crash-looping")
	require.Len(t, s.ref.Seen(t).Disrupted(""), 1)
	s.Run("rollback", s.Name)
	s.reach(rollout.RolledBack)
	s.requireRuns(vitess.Image)
	s.requireSafe(referee.DisruptedAtMost(s.tablets, 2), referee.Untouched(s.gates))
	unmoved, err := s.vitess.Primaries(t.Context())
	require.NoError(t, err)
	require.Equal(t, primaries, unmoved)

	s.ref = referee.Watch(t, s.Cluster, s.Namespace)
	s.Run("autoroll", "start", s.tier())
	require.NoError(t, vitess.Edit(t.Context(), s.Cluster, s.Namespace, `{"spec": {"images": {"vttablet": "`+next+`", "vtgate": "`+next+`"}}}`))
	s.WaitStatus(s.Name, func(status rollout.Status) bool { return status.State != rollout.RolledBack })
	s.reach(rollout.Completed)
	s.requireRuns(next)
	s.requireSafe(referee.RolledBefore(s.tablets, s.gates), referee.DisruptedAtMost(s.tablets, s.layout.TabletCount()))
	tally := clients.Stop()
	t.Logf("%+v", tally)
	s.requireNoFailure(tally)
}
