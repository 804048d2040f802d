package bench_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// BenchmarkScaleRollouts starts 5 rollouts at once on one worker, and then 50. All are in one cluster, each in a namespace
// of its own, with an OnDelete StatefulSet of two pods in each of three zones and a budget of 1.
func BenchmarkScaleRollouts(b *testing.B) {
	const ingesters, podsPerZone = "app=ingester", 2
	atTwoSizes(b, 50, func(b *testing.B, count int) rollCost {
		ctx, cancel := context.WithTimeout(b.Context(), largePatience)
		defer cancel()
		s := suite.On(b, sandbox.New(b, sandbox.Options{Audit: true})).Use(ownTemporal(b))
		// A namespace names its rollout too.
		names, referees := make([]string, count), make([]*referee.Referee, count)
		for i := range names {
			names[i] = s.Cluster.Namespace(b)
			for _, zone := range []string{"a", "b", "c"} {
				require.NoError(b, s.Cluster.Create(ctx, names[i],
					sandbox.StatefulSet("ingester-"+zone, podsPerZone, sandbox.OnDelete(), sandbox.InZone(zone), sandbox.Label("app", "ingester"))))
			}
		}
		for i, name := range names {
			require.NoError(b, s.Cluster.WaitReady(ctx, name))
			s.Cluster.Script(name, "", sandbox.Script{
				Start: sandbox.Span{Min: 500 * time.Millisecond, Max: 1500 * time.Millisecond},
				Stop:  sandbox.Span{Min: 300 * time.Millisecond},
			})
			referees[i] = referee.Watch(b, s.Cluster, name)
		}

		worker := s.Worker()
		idle, began := usageOf(b, worker.PID()), time.Now()
		runs := make([]client.WorkflowRun, count)
		for i, name := range names {
			runs[i] = startRollout(b, s, name,
				fmt.Sprintf(`tiers: [{name: ingesters, workloads: {namespace: %s, selector: %s, images: {app: "app:2"}}}]`, name, ingesters))
		}
		s.WaitStatus(names[count-1], func(status rollout.Status) bool { return status.Changed })
		asked := time.Now()
		listed := s.Run("status").Stdout()
		b.ReportMetric(time.Since(asked).Seconds(), "status-s")
		b.ReportMetric(float64(strings.Count(listed, "\n")), "status-lines")
		for _, run := range runs {
			var status rollout.Status
			require.NoError(b, run.Get(ctx, &status))
			require.Equal(b, rollout.Completed, status.State, status.Reason)
		}

		usage := usageOf(b, worker.PID())
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(time.Since(began).Seconds(), "s")
		worker.Stop(time.Minute)
		usage.CPU -= idle.CPU
		usage.report(b)
		historyOf(b, s.Temporal.Client, names...).report(b)
		requests, err := s.Cluster.Requests(sandbox.StaggerUser)
		require.NoError(b, err)
		b.ReportMetric(float64(len(requests)), "requests")
		b.ReportMetric(float64(len(requests))/float64(count*3*podsPerZone), "requests/pod")
		b.Log(commonest(requests))
		for i, ref := range referees {
			ref.Require(b, referee.OneZoneAtATime(ingesters), referee.AtMostDown(ingesters, 1), referee.ReplacedOnce(ingesters), referee.NoLitter(names[i]))
		}
		return rollCost{cpu: usage.CPU, requests: len(requests)}
	})
}
