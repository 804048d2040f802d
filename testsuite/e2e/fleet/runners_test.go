package fleet_test

import (
	"testing"

	"stagger.dev/stagger/rollout"
)

func TestAPromotedCanaryIsRolledBackFromTheRecordAlone(t *testing.T) {
	t.Parallel()
	f := service(t)
	f.eu1.deploy(site()...)
	f.launch(inEU1 + unroutedTier)
	f.ends(rollout.Completed)
	f.eu1.requireWhole("app:2")

	f.Run("rollback", f.Name, "--cluster", "eu-1")

	f.eu1.requireWhole("app:1")
}
