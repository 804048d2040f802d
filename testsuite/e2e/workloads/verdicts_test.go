package workloads_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	webToApp2          = `selector: app=web, images: {app: "app:2"}`
	requiredAnnotation = "krane.shopify.io/required-rollout"
	timeoutAnnotation  = "krane.shopify.io/timeout-override"
)

func TestAPartitionCountsFromTheFirstOrdinal(t *testing.T) {
	set := sandbox.StatefulSet("db", 3)
	set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 5}
	set.Spec.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
	set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}
	s := onstage(t, set)

	requireAll(t, s.Run("run", s.tier(toApp2)).Output(), "1 pod will keep the old template")

	s.requireOnly("statefulset.kubernetes.io/pod-name in (db-6,db-7)", "app:2", 2)
	s.requireOnly("statefulset.kubernetes.io/pod-name=db-5", "app:1", 1)
}

func TestARevertedRollingUpdateSetHasItsBrokenPodDeleted(t *testing.T) {
	s := onstage(t, sandbox.StatefulSet("db", 2, sandbox.OrderedReady()))

	s.Start("run", s.tier(`selector: app=db, images: {app: "app:crash"}`)).RequireExit(halted)
	s.rollBack()
	s.waitRolledBack()

	s.requireOnly(db, "app:1", 2)
	require.Equal(t, []string{"db-1", "db-1"}, s.ref.Seen(t).Disrupted(db))
}

func TestRequiredRolloutNoneEndsATierBeforeItsNewPodsAreReady(t *testing.T) {
	s := onstage(t, sandbox.Deployment("web", 1))
	s.script("app:2", sandbox.Script{HoldStart: true})

	s.Run("run", s.tier(webToApp2+", requiredRollout: none"))

	s.waitPods(web, 1, sandbox.Runs("app:2"), func(pod *corev1.Pod) bool { return !sandbox.IsReady(pod) })
}

func TestKranesAnnotationCannotRelaxATierThatAnotherFollows(t *testing.T) {
	first := sandbox.Deployment("web", 1)
	first.Annotations[requiredAnnotation] = "none"
	s := onstage(t, first, inZone("a", 1))
	s.script("app:2", sandbox.Script{HoldStart: true})

	run := s.Start("run", s.Plan(`
tiers:
  - {name: web, workloads: {namespace: $NAMESPACE, `+webToApp2+`}}
  - {name: db, workloads: {namespace: $NAMESPACE, `+toApp2+`}}`))
	s.waitFor(" to be available")
	s.release()

	run.RequireExit(0)
	s.ref.Require(t, referee.InOrder(web, db))
}

func TestAProgressDeadlineTimesOutButItsStaleConditionDoesNotFailTheRollback(t *testing.T) {
	deployment := sandbox.Deployment("web", 1, sandbox.Recreate())
	s := onstage(t, deployment)
	s.patch("owner", "deployment/web", `{"spec":{"progressDeadlineSeconds":1}}`)

	run := s.Start("run", s.tier(`selector: app=web, images: {app: "app:never-ready"}`)).RequireExit(timedOut)
	requireAll(t, run.Output(), "progressDeadlineSeconds")
	s.patch("owner", "deployment/web", `{"spec":{"progressDeadlineSeconds":600}}`)
	s.script("app:1", sandbox.Script{HoldStart: true})
	s.rollBack()
	s.waitFor(s.waitPods(web, 1, sandbox.Runs("app:1"))[0].Name + " to be available")
	s.release()

	s.waitRolledBack()
}

func TestAnOnDeleteDaemonSetIsDrivenZoneByZone(t *testing.T) {
	s := offstage(t)
	for _, node := range []string{"b1", "a1", "b2", "a2"} {
		s.ownNode(node, node[:1])
	}
	s.serve(sandbox.DaemonSet("db", sandbox.OnDelete(), s.onOwnNodes()))

	s.Run("run", s.tier(toApp2))
	s.ref.Require(t, referee.OneZoneAtATime(db), referee.AtMostDown(db, 1), referee.ReplacedOnce(db))
	s.requireOnly(db, "app:2", 4)

	s.Run("rollback", s.Name)
	s.requireOnly(db, "app:1", 4)
}

func TestADaemonSetThatKubernetesRollsIsJudgedFromItsPods(t *testing.T) {
	s := onstage(t, sandbox.DaemonSet("db", sandbox.InZone("a")))
	pods, err := s.Cluster.Pods(t.Context(), s.Namespace, db)
	require.NoError(t, err)

	s.Run("run", s.tier(toApp2))
	s.requireOnly(db, "app:2", len(pods))

	requireAll(t, s.Start("run", s.tier(`selector: app=db, images: {app: "app:crash"}`)).RequireExit(halted).Output(), "crash-looping")
}

func TestADaemonSetGoesNoFurtherWhileANodeIsDownWithItsNewPod(t *testing.T) {
	s := offstage(t)
	first := s.ownNode("first", "a")
	s.ownNode("second", "b")
	s.serve(sandbox.DaemonSet("db", sandbox.OnDelete(), s.onOwnNodes()))
	s.script("app:2", sandbox.Script{HoldStart: true})
	typo := s.Start("plan", s.tier(`selector: app=db, patch: {spec: {template: {spec: {nodeSelector: {disk: gold}}}}}`))
	requireAll(t, typo.RequireExit(refused).Output(), "would run on none of its 2 nodes")

	run := s.Start("run", s.tier(toApp2))
	s.waitPods(db, 1, sandbox.Runs("app:2"))
	require.NoError(t, s.Cluster.SetNodeReady(t.Context(), first, false))
	s.waitFor("is on a node that has stopped being ready")
	s.ref.Require(t, referee.DisruptedAtMost(db, 1))
	require.NoError(t, s.Cluster.SetNodeReady(t.Context(), first, true))
	s.release()

	run.RequireExit(0)
}
