package fleet_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestACanaryOfARewrittenImageRunsOnceAndIsRolledBackOnlyWithItsRecord(t *testing.T) {
	t.Parallel()
	const stored = "mirror.example.com/app:2"
	f := service(t)
	f.eu1.deploy(site()...)
	f.eu1.Mutate(t, f.Namespace, sandbox.StoreAs("app:2", stored), "deployments")
	f.launch(mostlyUnrouted)
	f.awaits("all")
	f.Run("approve", f.Name)
	f.ends(rollout.Completed)
	f.eu1.requireWhole(stored)

	require.Contains(t, f.Run("run", f.Plan(inEU1+unroutedTier)).Output(), "nothing to roll")

	putBack := f.DeleteRecord()
	f.Start("rollback", f.Name).RequireExit(3)
	require.Contains(t, f.Status(f.Name).Reason, "the rollback record has been deleted")
	putBack()
	f.Run("resume", f.Name)
	f.ends(rollout.RolledBack)
	f.eu1.requireWhole("app:1")
}
