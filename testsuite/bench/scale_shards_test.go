package bench_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
	"stagger.dev/stagger/testsuite/vitess/fake"
)

// BenchmarkScaleShards rolls 26 shards of one keyspace and then 256, eight at a time. Each is a StatefulSet of three
// tablets, behind two gates.
func BenchmarkScaleShards(b *testing.B) {
	const atOnce, image = 8, "vitess/lite:v24.0.1"
	atTwoSizes(b, 256, func(b *testing.B, shards int) rollCost {
		layout := vitess.Layout{Shards: shards}.WithDefaults()
		s := suite.On(b, sandbox.New(b, sandbox.Options{Audit: true}))
		installation := fake.Start(s.Cluster, s.Namespace, layout)
		ctx, cancel := context.WithTimeout(b.Context(), largePatience)
		defer cancel()
		require.NoError(b, s.Cluster.Deploy(ctx, s.Namespace, layout.Objects()...))
		installation.Elect()
		ref := referee.Watch(b, s.Cluster, s.Namespace)

		cost := rollLarge(b, s, layout.TabletCount(), fmt.Sprintf(`
tiers:
  - name: db
    vitess:
      namespace: $NAMESPACE
      maxParallelShards: %d
      tablets: {selector: component=vttablet, images: {vttablet: %q}}
      control: {selector: component=vtctld, images: {vtctld: %[2]q}}
      gates: {selector: component=vtgate, images: {vtgate: %[2]q}}
`, atOnce, image))

		tablets, gates := layout.Select("vttablet"), layout.Select("vtgate")
		ref.Require(b, referee.OneDownPerShard(tablets, "shard"), referee.AtMostShardsAtOnce(tablets, "shard", atOnce),
			referee.ReplacedOnce(tablets), referee.RolledBefore(tablets, gates), referee.NoLitter(s.Name))
		require.Empty(b, installation.Harm())
		require.Len(b, installation.Reparents(), shards)
		traffic := installation.Traffic()
		b.ReportMetric(float64(traffic.VtctldCalls), "vtctld-calls")
		b.ReportMetric(float64(traffic.GateCalls), "gate-calls")
		b.ReportMetric(float64(traffic.GateBytes)/1e6, "gate-MB")
		b.ReportMetric(float64(cost.requests)/float64(layout.TabletCount()), "requests/pod")
		return cost
	})
}
