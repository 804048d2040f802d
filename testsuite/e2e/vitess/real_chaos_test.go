//go:build realvitess

package vitess_test

import "testing"

func TestRealVitessWithNoOperatorIsRolledWithNoFailedQuery(t *testing.T) {
	s := startReal(t, false)
	s.requireNoFailure(s.rollUnderLoad("TabletsFirst", demoting, promoting))
	s.requireNoFailure(s.rollUnderLoad("GatesFirst", promoting, demoting))
}

// With no sleep on its PATH a worker has nothing to keep its connection open, as when its whole container is killed. Queries
// may fail then, so their number is only logged.
func TestRealVitessLosesNoRowWhenAReparentIsCutOff(t *testing.T) {
	s := startReal(t, false)
	s.Setenv("PATH", t.TempDir())
	s.worker.Kill()
	s.worker = s.Worker()
	s.rollUnderLoad("TabletsFirst", promoting, promoting)
	s.rollUnderLoad("GatesFirst", demoting, demoting)
}
