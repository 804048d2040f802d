package bench_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// BenchmarkScaleNodes drains and reboots 100 nodes, and then 1,000. They are one pool over four zones, with a budget of 20%
// of a zone. A reboot takes two seconds. There are three pods to a node, in Deployments of 20.
func BenchmarkScaleNodes(b *testing.B) {
	const podsPerNode, podsPerDeployment = 3, 20
	atTwoSizes(b, 1000, func(b *testing.B, nodes int) rollCost {
		s := suite.On(b, sandbox.New(b, sandbox.Options{Audit: true, Large: true, NoNodes: true}))
		metal := clouds.NewMetal(b, clouds.Site{Cluster: s.Cluster, Name: s.Namespace, Boot: 2 * time.Second})
		s.Settings(metal.Settings())
		perZone := nodes / len(largeZones())
		pool := metal.AddPool(clouds.Pool{Name: "all", Zones: slices.Repeat(largeZones(), perZone)})
		var deployments []runtime.Object
		for i := range nodes * podsPerNode / podsPerDeployment {
			deployments = append(deployments, sandbox.Deployment(fmt.Sprintf("service-%d", i), podsPerDeployment, sandbox.Label("size", "large")))
		}
		ref := deployLarge(b, s, deployments)
		cost := rollLarge(b, s, nodes, "tiers: [{name: nodes, nodePools: {maxUnavailable: 20%, pools: ["+pool+"]}}]")

		seen := ref.Seen(b)
		seen.Require(b, referee.NodesInTurn(corev1.LabelTopologyZone), referee.NodesWithinBudget(clouds.PoolLabel, perZone/5),
			referee.DrainedFirst(largeGroup), referee.NoLitter(s.Name))
		retired := slices.Sorted(slices.Values(metal.Retired()))
		require.Len(b, retired, nodes)
		require.Len(b, slices.Compact(retired), nodes, "a node was rebooted twice")
		b.ReportMetric(float64(cost.requests)/float64(nodes), "requests/node")
		b.ReportMetric(float64(len(seen.Disrupted(largeGroup))), "evictions")
		return cost
	})
}
