package nodes_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestANewNodeThatGoesDownDuringTheLastHoldKeepsTheRolloutFromCompleting(t *testing.T) {
	r := newRig(t)
	cloud := r.clusterAPI()
	r.pool(cloud, "Only", "a")
	r.deploy()
	cloud.Publish()
	run := r.roll("afterFirstWave: [{approval: go-on}]")
	r.WaitStatus(r.Name, func(s rollout.Status) bool { return len(s.Holds) > 0 })
	node := r.nodeNames(clouds.VersionLabel + "=2")[0]
	require.NoError(t, r.Cluster.SetNodeReady(t.Context(), node, false))
	run.WaitLine(node + " is not ready")

	r.Run("approve", r.Name)
	r.WaitStatus(r.Name, func(s rollout.Status) bool {
		require.False(t, s.State.Closed())
		return strings.Contains(s.Reason, node+" is not ready")
	})

	require.NoError(t, r.Cluster.SetNodeReady(t.Context(), node, true))
	run.RequireExit(0)
}

func TestADrainQuotesAndWaitsOutAWebhooksDenial(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	r.pool(cloud, "Only", "a")
	r.deploy(sandbox.Deployment("web", 1, r.here()))
	allow := r.Cluster.DenyEvictions(t, r.Namespace, http.StatusForbidden, "not yet")
	cloud.Publish()

	run := r.roll()
	r.waitsFor("denied the request: not yet")
	allow()

	run.RequireExit(0)
}
