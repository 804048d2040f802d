package referee_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

var shared sandbox.Shared

func TestMain(m *testing.M) {
	defer shared.Stop()
	m.Run()
}

// A match is a rollout played by hand in front of a referee.
type match struct {
	*sandbox.Cluster
	*referee.Referee
	t  *testing.T
	ns string
}

func newMatch(t *testing.T, objects ...runtime.Object) match {
	c := shared.Cluster(t)
	ns := c.Namespace(t)
	require.NoError(t, c.Deploy(t.Context(), ns, objects...))
	return match{c, referee.Watch(t, c, ns), t, ns}
}

// db has db-0 and db-2 in zone a, and db-1 in zone b.
func db() runtime.Object {
	return sandbox.StatefulSet("db", 3, sandbox.OnDelete(), sandbox.AcrossZones("a", "b"))
}

func (m match) delete(pods ...string) {
	for _, pod := range pods {
		require.NoError(m.t, m.Client.CoreV1().Pods(m.ns).Delete(m.t.Context(), pod, metav1.DeleteOptions{}))
	}
}

func (m match) settle() { require.NoError(m.t, m.WaitReady(m.t.Context(), m.ns)) }

func (m match) replace(pods ...string) {
	for _, pod := range pods {
		m.delete(pod)
		_, err := m.WaitPods(m.t.Context(), m.ns, "statefulset.kubernetes.io/pod-name="+pod, 1, sandbox.IsReady)
		require.NoError(m.t, err)
	}
}

func (m match) change(workload string) {
	require.NoError(m.t, m.SetImage(m.t.Context(), m.ns, workload, "app:2"))
	m.settle()
}

func (m match) broken(rule referee.Rule, why string) {
	m.t.Helper()
	verdict := m.Seen(m.t).Judge(rule)
	require.False(m.t, verdict.Passed(), verdict)
	require.Contains(m.t, verdict.String(), why)
}

func TestACarefulRollKeepsEveryRule(t *testing.T) {
	t.Parallel()
	m := newMatch(t, db(), sandbox.Deployment("api", 2))
	m.change("statefulset/db")
	m.replace("db-0", "db-2", "db-1")
	m.Require(t, referee.Untouched("app=api"))
	mark := m.Mark(t)
	m.change("deployment/api")
	m.Require(t, referee.AtMostDown("app=api", 0), referee.ReplacedOnce("app=api"), referee.NoDisruptionSince("app=db", mark))
	require.Equal(t, `✓ one zone of app=db down at a time: a, then b
✓ at most 1 down in each workload of app=db: the most was 1
✓ every pod of app=db replaced exactly once: 3 pods
✓ app=api untouched until app=db is rolled: api first changed with all 3 pods Ready
`, m.Seen(t).Judge(referee.OneZoneAtATime("app=db"), referee.AtMostDown("app=db", 1),
		referee.ReplacedOnce("app=db"), referee.InOrder("app=db", "app=api")).String())
}

func TestAPodCountsAsDownUntilItsReplacementIsReady(t *testing.T) {
	t.Parallel()
	m := newMatch(t, db())
	m.Script(m.ns, "", sandbox.Script{HoldStart: true})
	m.delete("db-0")
	_, err := m.WaitPods(t.Context(), m.ns, "", 1, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodPending })
	require.NoError(t, err)
	m.delete("db-2")
	m.Require(t, referee.OneZoneAtATime("app=db"), referee.AtMostDown("app=db", 2))
	m.broken(referee.AtMostDown("app=db", 1), "taking db-2 down left 2 pods of db down")
	m.delete("db-1")
	m.broken(referee.OneZoneAtATime("app=db"), `db-1 was taken down in zone "b" while db-0 was down in zone "a"`)
	m.broken(referee.ReplacedOnce("app=db"), "no Ready replacement")
}

func TestAPodThatFailedByItselfCountsAgainstTheNextDisruption(t *testing.T) {
	t.Parallel()
	m := newMatch(t, db())
	require.NoError(t, m.SetOutcome(t.Context(), m.ns, "db-1", sandbox.CrashLoop))
	_, err := m.WaitPods(t.Context(), m.ns, "", 2, sandbox.IsReady)
	require.NoError(t, err)
	m.Require(t, referee.AtMostDown("app=db", 0))
	m.delete("db-0")
	m.broken(referee.OneZoneAtATime("app=db"), "while db-1 was down")
	m.broken(referee.AtMostDown("app=db", 1), "left 2 pods")
}

func TestADeploymentsPodsCountInTheZonesTheyLeft(t *testing.T) {
	t.Parallel()
	m := newMatch(t, sandbox.Deployment("a", 1, sandbox.InZone("a"), sandbox.Label("app", "web")),
		sandbox.Deployment("b", 1, sandbox.InZone("b"), sandbox.Label("app", "web")))
	m.Script(m.ns, "", sandbox.Script{HoldStart: true})
	for _, pod := range m.Seen(t).Last().Pods("app=web") {
		m.delete(pod.Name)
	}
	m.Require(t, referee.AtMostDown("app=web", 1))
	m.broken(referee.AtMostDown("app=web", 0), "left 1 pods of a down")
	m.broken(referee.OneZoneAtATime("app=web"), `was down in zone "a"`)
}

func TestSkippedRepeatedAndLateDisruptionsAreCaught(t *testing.T) {
	t.Parallel()
	m := newMatch(t, db())
	m.replace("db-0", "db-1")
	m.broken(referee.ReplacedOnce("app=db"), "db-2 was not replaced")
	paused := m.Mark(t)
	m.replace("db-2", "db-0")
	m.broken(referee.ReplacedOnce("app=db"), "db-0, itself a replacement, was disrupted")
	m.broken(referee.NoDisruptionSince("app=db", paused), "2 were: db-2, db-0")
	m.broken(referee.DisruptedAtMost("app=db", 3), "4 were")
	m.broken(referee.Untouched("app=db"), "pods/db-0 is terminating")
	m.broken(referee.AtMostDown("app=typo", 1), "matches no pod")
}

func TestATierThatStartsEarlyIsCaught(t *testing.T) {
	t.Parallel()
	m := newMatch(t, db(), sandbox.Deployment("api", 1), sandbox.Deployment("web", 1))
	m.change("statefulset/db")
	m.replace("db-0", "db-2")
	m.change("deployment/api")
	m.Script(m.ns, "", sandbox.Script{HoldStart: true})
	m.delete("db-1")
	require.NoError(t, m.SetImage(t.Context(), m.ns, "deployment/web", "app:2"))
	m.broken(referee.InOrder("app=db", "app=api"), "deployments/api changed while db-1 was outdated")
	m.broken(referee.InOrder("app=db", "app=web"), "deployments/web changed while db had pods down")
	m.broken(referee.InOrder("app=web", "app=api"), "was outdated")
}

func TestARollingUpdateOverlapsAndRecreateDoesNot(t *testing.T) {
	t.Parallel()
	m := newMatch(t, sandbox.Deployment("rolling", 1), sandbox.Deployment("recreate", 1, sandbox.Recreate()))
	m.change("deployment/rolling")
	m.change("deployment/recreate")
	m.Require(t, referee.NeverTwoAlive("app=recreate"))
	m.broken(referee.NeverTwoAlive("app=rolling"), "was alive")
}

func TestEachKindOfLitterIsCaught(t *testing.T) {
	t.Parallel()
	m := newMatch(t, db())
	plan := "shop-" + m.ns
	system := func(name string, labels map[string]string) metav1.ObjectMeta {
		labels["app.kubernetes.io/managed-by"] = "stagger"
		return metav1.ObjectMeta{Name: name + "-" + m.ns, Labels: labels}
	}
	record := func(name string) runtime.Object {
		return &corev1.ConfigMap{ObjectMeta: system(name, map[string]string{"stagger.dev/record": plan})}
	}
	lease := func(holder string) runtime.Object {
		return &coordinationv1.Lease{
			ObjectMeta: system("lock-"+holder[:1], map[string]string{}), Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder},
		}
	}
	require.NoError(t, m.AddNode(t.Context(), sandbox.Node{Name: "spare", NotReady: true}))
	require.NoError(t, m.Create(t.Context(), "kube-system", record("record-1"), lease("another-plan")))
	clean := m.Mark(t)
	m.Require(t, referee.NoLitter(plan))

	require.NoError(t, m.Create(t.Context(), "kube-system", record("record-2"), lease(plan)))
	require.NoError(t, m.Create(t.Context(), m.ns, sandbox.Deployment("contender", 0, sandbox.Label("stagger.dev/side", "x"))))
	_, err := m.Client.CoreV1().Nodes().Patch(t.Context(), "spare", types.MergePatchType,
		[]byte(`{"spec":{"unschedulable":true,"taints":[{"key":"stagger.dev/outdated","effect":"PreferNoSchedule"}]}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	verdict := m.Seen(t).Since(clean).Judge(referee.NoLitter(plan))
	for _, litter := range []string{
		"configmaps/record-2", "leases/lock-s", "deployments/contender has stagger.dev/side",
		"nodes/spare is cordoned", "nodes/spare has stagger.dev/outdated",
	} {
		require.ErrorContains(t, verdict[0].Broken, litter)
	}
	require.NoError(t, m.RemoveNode(t.Context(), "spare"))
}

func TestTheRecordingOutlastsAnAPIServerRestart(t *testing.T) {
	m := newMatch(t, db())
	m.replace("db-0")
	m.StopAPIServer()
	_, err := m.Now(t.Context())
	require.Error(t, err)
	require.NoError(t, m.StartAPIServer(t.Context()))
	m.replace("db-2", "db-1")
	m.Require(t, referee.ReplacedOnce("app=db"))
	require.Equal(t, []string{"db-0", "db-2", "db-1"}, m.Seen(t).Disrupted("app=db"))
}
