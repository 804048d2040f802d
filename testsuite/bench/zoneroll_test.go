package bench_test

import (
	"context"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	zoneRollPods   = 6
	zoneRollBudget = 2
	zoneRollGroup  = "app=ingester"
)

func zoneRollZones() []string { return []string{"a", "b", "c"} }

// BenchmarkZoneRoll rolls three zones of six pods. The floor is the pods' stop and start times, summed and divided by the
// budget. The clock runs from the first template change to the last pod Ready.
func BenchmarkZoneRoll(b *testing.B) {
	b.Run("stagger", func(b *testing.B) {
		measureZoneRoll(b, func(s *harness.Stagger, ref *referee.Referee) {
			s.Run("run", s.Plan(`
tiers:
  - name: ingesters
    workloads: {namespace: $NAMESPACE, selector: app=ingester, images: {app: "app:2"}, maxUnavailable: 2}
`))
			ref.Require(b, referee.OneZoneAtATime(zoneRollGroup), referee.AtMostDown(zoneRollGroup, zoneRollBudget), referee.ReplacedOnce(zoneRollGroup))
		}, sandbox.OnDelete())
	})

	// The controller takes one pod at a time, and somebody has to change the sets in turn.
	b.Run("RollingUpdate", func(b *testing.B) {
		measureZoneRoll(b, func(s *harness.Stagger, _ *referee.Referee) {
			for i, zone := range zoneRollZones() {
				require.NoError(b, s.Cluster.SetImage(b.Context(), s.Namespace, "statefulset/ingester-"+zone, "app:2"))
				waitRolled(b, s, (i+1)*zoneRollPods)
			}
		})
	})

	operator := os.Getenv("STAGGER_BENCH_ROLLOUT_OPERATOR")
	if operator == "" {
		b.Log("No row for rollout-operator: STAGGER_BENCH_ROLLOUT_OPERATOR does not name its binary.")
		return
	}
	for _, interval := range []string{"5s", "100ms"} {
		b.Run("rollout-operator-"+interval, func(b *testing.B) {
			measureZoneRoll(b, func(s *harness.Stagger, _ *referee.Referee) {
				startRolloutOperator(b, s, operator, interval)
				for _, zone := range zoneRollZones() {
					require.NoError(b, s.Cluster.SetImage(b.Context(), s.Namespace, "statefulset/ingester-"+zone, "app:2"))
				}
				waitRolled(b, s, 3*zoneRollPods)
			}, sandbox.OnDelete(), sandbox.Label("rollout-group", "ingester"))
		})
	}
}

func measureZoneRoll(b *testing.B, roll func(*harness.Stagger, *referee.Referee), options ...sandbox.Option) {
	b.Helper()
	var ratio, seconds, requests float64
	worst := 0
	for range b.N {
		s := suite.On(b, sandbox.New(b, sandbox.Options{Audit: true}))
		var sets []runtime.Object
		for _, zone := range zoneRollZones() {
			set := sandbox.StatefulSet("ingester-"+zone, zoneRollPods, append(options, sandbox.InZone(zone), sandbox.Label("app", "ingester"))...)
			set.Annotations = map[string]string{"rollout-max-unavailable": "2"}
			sets = append(sets, set)
		}
		ref := s.Deploy(sets...)
		s.Cluster.Script(s.Namespace, "", sandbox.Script{
			Start: sandbox.Span{Min: 500 * time.Millisecond, Max: 1500 * time.Millisecond},
			Stop:  sandbox.Span{Min: 300 * time.Millisecond},
		})
		roll(s, ref)

		var floor time.Duration
		for _, pod := range waitRolled(b, s, 3*zoneRollPods) {
			start, stop := s.Cluster.ScriptedTimes(&pod)
			floor += (start + stop) / zoneRollBudget
		}
		took, down := zoneRollSpan(ref.Seen(b))
		audited, err := s.Cluster.Requests(sandbox.StaggerUser)
		require.NoError(b, err)
		ratio, seconds, worst = ratio+float64(took)/float64(floor), seconds+took.Seconds(), max(worst, down)
		requests += float64(len(audited)) / (3 * zoneRollPods)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ratio/float64(b.N), "x-floor")
	b.ReportMetric(seconds/float64(b.N), "s")
	b.ReportMetric(float64(worst), "most-down")
	b.ReportMetric(requests/float64(b.N), "requests/pod")
}

func waitRolled(b *testing.B, s *harness.Stagger, count int) []corev1.Pod {
	b.Helper()
	pods, err := s.Cluster.WaitPods(b.Context(), s.Namespace, zoneRollGroup, count, sandbox.IsReady, sandbox.Runs("app:2"))
	require.NoError(b, err)
	return pods
}

func zoneRollSpan(timeline referee.Timeline) (took time.Duration, mostDown int) {
	began, down := firstChange(timeline), 0
	for event, state := range timeline.Replay() {
		was := down
		down = len(state.Down(zoneRollGroup))
		mostDown = max(mostDown, down)
		if was > 0 && down == 0 {
			took = event.Time.Sub(began)
		}
	}
	return took, mostDown
}

// firstChange is when the spec of a StatefulSet first changed.
func firstChange(timeline referee.Timeline) time.Time {
	for event := range timeline.Replay() {
		if set, ok := event.Object.(*appsv1.StatefulSet); ok && set.Generation > 1 {
			return event.Time
		}
	}
	return time.Time{}
}

func startRolloutOperator(b *testing.B, s *harness.Stagger, binary, interval string) {
	b.Helper()
	interfaces, err := net.Interfaces()
	require.NoError(b, err)
	for _, link := range interfaces {
		require.False(b, link.Flags&net.FlagUp != 0 && link.Flags&net.FlagLoopback == 0,
			"rollout-operator listens on every interface, so run the benchmark in a network namespace that has only loopback")
	}
	require.NoError(b, s.Cluster.InstallCRDs(context.Background(),
		sandbox.CRD{Group: "rollout-operator.grafana.com", Kind: "ZoneAwarePodDisruptionBudget", Versions: []string{"v1"}},
		sandbox.CRD{Group: "rollout-operator.grafana.com", Kind: "ReplicaTemplate", Versions: []string{"v1"}}))
	harness.Launch(b, s.Command(binary, "-kubernetes.api-url", s.Cluster.Config.Host, "-kubernetes.config-file", s.Cluster.Kubeconfig,
		"-kubernetes.namespace", s.Namespace, "-reconcile.interval", interval, "-server.port", "0")).WaitLine("reconcile done")
}
