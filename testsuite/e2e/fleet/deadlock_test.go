package fleet_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
)

func TestRolloutsThatTakeClustersInOppositeOrdersDoNotWaitForEver(t *testing.T) {
	t.Parallel()
	f := service(t)
	ingesters(f.eu1, f.eu2)
	f.Worker()
	early, late := f.Name+"-early", f.Name+"-late"
	for name, order := range map[string][2]string{early: {"eu-1", "eu-2"}, late: {"eu-2", "eu-1"}} {
		f.Run("run", "--detach", f.File(name+".yaml", fmt.Sprintf(`
apiVersion: stagger/v1
name: %s
steps: [{name: first, extendTo: [%s]}, {name: second, extendTo: [%s], before: [{approval: cross}]}]
tiers:`, name, order[0], order[1])+ingesterTier))
	}
	f.WaitState(early, rollout.Waiting)
	f.WaitState(late, rollout.Waiting)

	f.Run("approve", early)
	f.WaitStatus(early, func(status rollout.Status) bool { return status.State == rollout.Waiting && len(status.Holds) == 0 })
	require.Contains(t, f.Status(early).Reason, "held by rollout "+late)
	f.Run("approve", late)

	require.Contains(t, f.WaitState(late, rollout.Halted).Reason, "deadlock")
	f.Run("abort", late)
	f.WaitState(early, rollout.Completed)
}
