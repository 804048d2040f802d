package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/referee"
)

func TestAfterUnlockTheNextRunKeepsTheRecordSoThatItsRollbackLeavesNoMix(t *testing.T) {
	service, ref := served(t, 1)
	runner := service.NewRunner()
	lost := runner.Start("run", runner.Plan(job("app:2", "afterFirstWave: [{approval: first}]")))
	lost.WaitLine("approval first")
	lost.Kill()
	service.Run("unlock", service.Name)

	service.Run("run", service.Plan(job("app:3", "")))
	requireRunning(t, service, ingesters, "app:3", 3)
	// With --cluster it goes by the record, as it does once Temporal has forgotten the rollout.
	service.Run("rollback", service.Name, "--cluster", "sandbox")

	requireRunning(t, service, ingesters, "app:1", 3)
	ref.Require(t, referee.NoLitter(service.Name))
	require.Contains(t, service.Start("rollback", service.Name, "-A").RequireExit(2).Output(), "rolled back already")
}
