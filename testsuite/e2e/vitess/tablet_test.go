package vitess_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"vitess.io/vitess/go/vt/proto/topodata"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/vitess"
	"stagger.dev/stagger/testsuite/vitess/fake"
	"stagger.dev/stagger/testsuite/vitess/operator"
)

func TestARestartedTabletMayRestoreForLongerThanTheTimeout(t *testing.T) {
	const timeout = 8 * time.Second
	s := install(t, vitess.Layout{})
	s.fake.OnStart(func(t *fake.Tablet) { t.Role = topodata.TabletType_RESTORE })
	s.Worker()
	s.Run("run", "--detach", s.plan(next, vitess.Image, "-progressTimeout: "+timeout.String()))
	s.waitFor("the restore of")
	seen := time.Now()
	status := s.follow(func(rollout.Status) bool { return time.Since(seen) > timeout })
	require.Equal(t, rollout.Running, status.State)
	require.Contains(t, tierOf(status).InFlight[0].WaitsFor, "the restore of")
	s.ref.Require(t, referee.DisruptedAtMost(s.tablets, 1))
}

func TestTheReleaseOfATabletThatBecomesThePrimaryIsWithdrawnAndALaggingOneCanBeSkipped(t *testing.T) {
	s := install(t, vitess.Layout{Operator: true, Pools: []vitess.Pool{{Cell: "zone1", Type: "replica", Replicas: 4}}})
	tablets, pods := s.fake.Tablets("-"), s.Cluster.Client.CoreV1().Pods(s.Namespace)
	lagging, promoted := tablets[0], tablets[1]
	_, err := pods.Patch(t.Context(), promoted.Pod, types.MergePatchType,
		[]byte(`{"metadata": {"annotations": {"`+operator.Stalled+`": "true"}}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	s.fake.OnStart(func(t *fake.Tablet) {
		if t.Pod == lagging.Pod {
			t.Lag = 20
		}
	})
	s.Worker()
	s.Run("run", "--detach", s.plan(next, vitess.Image))
	s.waitFor("vitess-operator to drain the old pod")

	s.fake.Failover(promoted.Alias())
	s.waitFor(lagging.Pod + " to catch up")
	require.Zero(t, tierOf(s.Status(s.Name)).Replaced, "the pod whose release was withdrawn has not been replaced")
	pod, err := pods.Get(t.Context(), promoted.Pod, metav1.GetOptions{})
	require.NoError(t, err)
	require.NotContains(t, pod.Annotations, "rollout.planetscale.com/released")
	require.NotContains(t, pod.Annotations, "drain.planetscale.com/started")

	s.Run("resume", s.Name, "--skip-unit", lagging.Pod)
	s.reach(rollout.Completed)
	s.requireSafe()
	require.Equal(t, []string{lagging.Pod, tablets[2].Pod, tablets[3].Pod, promoted.Pod}, s.ref.Seen(t).Disrupted(s.tablets))
	require.Len(t, s.fake.Reparents(), 1)
	require.NotEqual(t, lagging.Alias(), s.fake.Reparents()[0].To)
}
