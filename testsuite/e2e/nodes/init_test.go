package nodes_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/sandbox"
)

// It is not parallel, since init reads all the nodes of the shared sandbox.
func TestInitGivesEachPoolItsProviderAndItsPlanPassesWhateverIsStillToBeFilledIn(t *testing.T) {
	r := rigOf(t, suite.Embedded(t))
	draft := func() (plan, forecast string) {
		plan = r.Run("init", "--nodes").Stdout()
		return plan, unwrapped(r.Run("plan", r.File("plan.yaml", plan)))
	}
	r.spare()
	require.NoError(t, r.Cluster.AddNode(t.Context(), sandbox.Node{
		Name: r.Name + "-gke", Zone: "a", Labels: map[string]string{clouds.SiteLabel: r.site.Name, "cloud.google.com/gke-nodepool": "blue"},
	}))

	plan, forecast := draft()
	require.Contains(t, plan, "# - {name: blue, migrate: {from: cloud.google.com/gke-nodepool=blue,")
	require.Contains(t, plan, "# - {name: machines, inPlace:")
	require.Contains(t, forecast, "Nothing to roll.")

	r.metal()
	karpenter, clusterAPI := r.karpenter(), r.clusterAPI()
	r.pool(karpenter, "elastic", "a")
	r.pool(clusterAPI, "workers", "b")
	karpenter.Publish()
	clusterAPI.Publish()

	plan, forecast = draft()
	require.Regexp(t, `(?m)^ +- \{name: \S+, karpenter: \{nodePool: \S*elastic\}\}$`, plan)
	require.Regexp(t, `(?m)^ +- \{name: \S+, clusterAPI: \{machineDeployment: `+r.Namespace+`/\S*workers\}\}$`, plan)
	require.NotContains(t, plan, "nothing-yet")
	require.Contains(t, forecast, r.Name+"-spare")
	require.NotContains(t, forecast, r.Name+"-gke")
	require.Regexp(t, "Wave 1: zone a.* approval first-zone ", forecast)
}
