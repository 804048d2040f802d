package workloads_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/rollout"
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

func TestAnOnDeleteSetIsDrivenFromItsFirstOrdinal(t *testing.T) {
	set := inZone("a", 2)
	set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 9}
	s := onstage(t, set)

	s.Run("run", s.tier(toApp2))

	require.Equal(t, []string{"db-a-10", "db-a-9"}, s.ref.Seen(t).Disrupted(db))
}

func TestWorkloadsWithNoPodsGetTheChangeWithAWarning(t *testing.T) {
	s := onstage(t, inZone("a", 0), sandbox.Deployment("web", 0), sandbox.DaemonSet("agent", sandbox.OnNodes("no", "such")))

	run := s.Run("run", s.tier(`selector: app, images: {app: "app:2"}`))

	requireAll(t, run.Output(), "statefulset/db-a has no pods", "deployment/web has no pods", "daemonset/agent has no pods")
	require.Equal(t, "app:2", s.statefulSet("db-a").Spec.Template.Spec.Containers[0].Image)
	require.Equal(t, "app:2", s.deployment("web").Spec.Template.Spec.Containers[0].Image)
}

func TestScalingToZeroIsDoneOnlyWhenNoPodRemains(t *testing.T) {
	s := onstage(t, sandbox.Deployment("web", 1))
	s.script("app:1", sandbox.Script{HoldStop: true})

	run := s.Start("run", s.tier(`selector: app=web, patch: {spec: {replicas: 0}}`))
	s.waitFor(s.waitPods(web, 1, sandbox.IsTerminating)[0].Name + " to stop")
	s.release()

	run.RequireExit(0)
	s.requireOnly(web, "", 0)
}

func TestADeploymentThatIsScaledMeanwhileIsDoneAtItsNewSizeOnceItsOldPodsAreGone(t *testing.T) {
	s := onstage(t, sandbox.Deployment("web", 2))
	s.script("app:1", sandbox.Script{HoldStop: true})
	s.script("app:2", sandbox.Script{HoldStart: true})

	run := s.Start("run", s.tier(webToApp2))
	s.waitPods(web, 1, sandbox.Runs("app:2"))
	s.patch("autoscaler", "deployment/web", `{"spec":{"replicas":4}}`)
	s.script("app:2", sandbox.Script{})
	s.waitFor(" to stop")
	s.release()

	run.RequireExit(0)
	s.requireOnly(web, "app:2", 4)
}

func TestARevertedRollingUpdateSetHasItsBrokenPodDeleted(t *testing.T) {
	s := onstage(t, sandbox.StatefulSet("db", 2, sandbox.OrderedReady()))

	s.Start("run", s.tier(`selector: app=db, images: {app: "app:crash"}`)).RequireExit(halted)
	s.rollBack()
	s.waitRolledBack()

	s.requireOnly(db, "app:1", 2)
	require.Equal(t, []string{"db-1", "db-1"}, s.ref.Seen(t).Disrupted(db))
}

func TestWatchReplacesNothingAndSucceedsOnlyWhenEveryPodIsUpdated(t *testing.T) {
	s := onstage(t, inZone("a", 2))

	run := s.Start("run", s.tier(toApp2+", strategy: Watch"))
	s.waitFor("something else to delete 2 outdated pods of statefulset/db-a")
	s.deletePod("db-a-0")
	s.waitFor("something else to delete 1 outdated pod of statefulset/db-a")
	require.Equal(t, []string{"db-a-0"}, s.ref.Seen(t).Disrupted(db))
	s.deletePod("db-a-1")

	requireAll(t, run.RequireExit(0).Output(), "something else has to delete its pods")
	s.requireOnly(db, "app:2", 2)
}

func TestRequiredRolloutSaysHowManyNewPodsAreEnough(t *testing.T) {
	for _, rule := range []struct {
		name, plan, annotation string
		pods                   int
	}{
		{"none", "none", "", 0},
		{"a percentage rounds up", `"30%"`, "none", 2},
		{"maxUnavailable from krane's annotation", "", "maxUnavailable", 3},
	} {
		t.Run(rule.name, func(t *testing.T) {
			deployment, workloads := sandbox.Deployment("web", 4), webToApp2
			if rule.annotation != "" {
				deployment.Annotations[requiredAnnotation] = rule.annotation
			}
			if rule.plan != "" {
				workloads += ", requiredRollout: " + rule.plan
			}
			s := onstage(t, deployment)
			s.script("app:2", sandbox.Script{HoldStart: true})

			run := s.Start("run", s.tier(workloads))
			for ready := range rule.pods {
				s.waitFor(s.nextHeld(ready) + " to be available")
				require.False(t, run.Exited(), "%d pods were enough", ready)
				require.NoError(t, s.Cluster.Release(t.Context(), s.Namespace, s.nextHeld(ready)))
			}

			run.RequireExit(0)
			s.waitPods(web, rule.pods, sandbox.Runs("app:2"), sandbox.IsReady)
		})
	}
}

// nextHeld returns the first of the new pods that are held, once so many are ready and Kubernetes has added all it may.
func (s *stage) nextHeld(ready int) string {
	s.waitPods(web, ready, sandbox.Runs("app:2"), sandbox.IsReady)
	return s.waitPods(web, min(2, 4-ready), sandbox.Runs("app:2"), func(pod *corev1.Pod) bool { return !sandbox.IsReady(pod) })[0].Name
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

func TestADaemonSetIsDoneThoughNodesComeAndGo(t *testing.T) {
	s := offstage(t)
	stays, goes, dead := s.ownNode("stays", "a"), s.ownNode("goes", "b"), s.ownNode("dead", "c")
	s.serve(sandbox.DaemonSet("db", sandbox.OnDelete(), s.onOwnNodes()))
	require.NoError(t, s.Cluster.SetNodeReady(t.Context(), dead, false))
	s.script("app:2", sandbox.Script{HoldStart: true})
	newPodOn := func(node string) corev1.Pod {
		return s.waitPods(db, 1, sandbox.Runs("app:2"), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })[0]
	}

	run := s.Start("run", s.tier(toApp2))
	first := newPodOn(stays)
	// Creation times are in whole seconds, and a node of the second in which the template changed is waited for.
	s.until("a later second", func() bool { return time.Since(first.CreationTimestamp.Time) > time.Second })
	newPodOn(s.ownNode("comes", "c"))
	require.NoError(t, s.Cluster.Release(t.Context(), s.Namespace, first.Name))
	newPodOn(goes)
	require.NoError(t, s.Cluster.RemoveNode(t.Context(), goes))

	run.RequireExit(0)
	status := s.WaitState(s.Name, rollout.Completed)
	require.Contains(t, status.Clusters[0].Tiers[0].Notes[0], dead)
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
