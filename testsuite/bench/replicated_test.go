package bench_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/systems"
)

// BenchmarkReplicated rolls each real system under a writer, first by Stagger and then by a plain RollingUpdate. A pod takes
// five seconds to start.
func BenchmarkReplicated(b *testing.B) {
	for name, system := range map[string]systems.System{
		"etcd": systems.Etcd(), "patroni": systems.Patroni(), "mongodb": systems.MongoDB(), "vault": systems.Vault(),
		"valkey-sentinel": systems.Valkey().UnderSentinel(), "redis-sentinel": systems.Redis().UnderSentinel(),
		"valkey-cluster": systems.Valkey().AsCluster(), "redis-cluster": systems.Redis().AsCluster(),
	} {
		b.Run(name, func(b *testing.B) {
			s := suite.Service(b)
			db := systems.Deploy(b, s.Cluster, s.Namespace, system, 5*time.Second)
			s.Worker()
			var guarded, plain []systems.Verdict
			for b.Loop() {
				s.Run("run", s.Plan(`tiers: [{name: db, workloads: {namespace: $NAMESPACE, names: [statefulset/db], images: {app: "app:2"}}}]`))
				guarded = append(guarded, db.Settle())

				require.NoError(b, s.Cluster.SetImage(b.Context(), s.Namespace, "statefulset/db", "app:1"))
				_, err := s.Cluster.WaitPods(b.Context(), s.Namespace, "", len(db.Members), sandbox.Runs("app:1"), sandbox.IsReady)
				require.NoError(b, err)
				plain = append(plain, db.Settle())
			}
			b.ReportMetric(0, "ns/op")
			reportVerdicts(b, "stagger", guarded)
			reportVerdicts(b, "plain", plain)
		})
	}
}

// reportVerdicts gives the median of the longest stalls, the most moves of one shard's leader, and all lost writes.
func reportVerdicts(b *testing.B, by string, verdicts []systems.Verdict) {
	var stalls []time.Duration
	moves, lost := 0, 0
	for _, v := range verdicts {
		stalls = append(stalls, v.LongestStall.Round(time.Millisecond))
		moves, lost = max(moves, slices.Max(slices.Collect(maps.Values(v.Moves)))), lost+v.Lost
	}
	b.Log(by, "stalls:", stalls)
	slices.Sort(stalls)
	b.ReportMetric(stalls[len(stalls)/2].Seconds(), by+"-stall-s")
	b.ReportMetric(float64(moves), by+"-moves")
	b.ReportMetric(float64(lost), by+"-lost")
}
