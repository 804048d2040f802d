package nodes_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestUnderAutorollDriftedNodesAreRolledToTheNewestVersion(t *testing.T) {
	r := newRig(t)
	cloud := r.clusterAPI()
	r.pool(cloud, "First", "a")
	r.pool(cloud, "Second", "b")
	r.deploy(sandbox.Deployment("web", 2, r.here()))
	r.Worker()
	r.Run("autoroll", "start", r.plan("afterFirstWave: [{approval: go-on}]"))
	cloud.SetVersion(2)
	r.WaitStatus(r.Name, func(s rollout.Status) bool { return len(s.Holds) > 0 })
	require.Len(t, cloud.Retired(), 1)

	cloud.SetVersion(3)
	r.WaitStatus(r.Name, func(s rollout.Status) bool { return len(s.Controls) > 0 && len(s.Holds) > 0 })
	require.Len(t, r.nodes(clouds.VersionLabel+"=3"), 1)
	r.Run("approve", r.Name)
	r.WaitState(r.Name, rollout.Completed)
	require.Len(t, r.nodes(clouds.VersionLabel+"=3"), 2)
	require.Len(t, cloud.Retired(), 3)
	r.seen().Require(t, referee.NodesInTurn(zone), referee.DrainedFirst("app=web"))
	r.requireClean()
}
