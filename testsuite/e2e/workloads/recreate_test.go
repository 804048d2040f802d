package workloads_test

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	cdc      = "app=cdc"
	recreate = `selector: app=cdc, images: {app: "app:2"}, strategy: Recreate`
)

func TestRecreateNeverHasTwoLivePodsForwardsOrBackAndIsSwitchedFirst(t *testing.T) {
	s := onstage(t, sandbox.Deployment("cdc", 1))
	s.script("", sandbox.Script{Stop: sandbox.Span{Min: 200 * time.Millisecond}})
	before := s.deployment("cdc").Spec

	requireAll(t, s.Run("plan", s.tier(recreate)).Stdout(), "type: Recreate", "image: app:2")
	s.Run("run", s.tier(recreate))
	s.requireOnly(cdc, "app:2", 1)
	for event := range s.ref.Seen(t).Replay() {
		if now, ok := event.Object.(*appsv1.Deployment); ok && now.Spec.Template.Spec.Containers[0].Image == "app:2" {
			require.Equal(t, appsv1.RecreateDeploymentStrategyType, event.Previous.(*appsv1.Deployment).Spec.Strategy.Type)
		}
	}
	s.Run("rollback", s.Name)

	s.requireOnly(cdc, "app:1", 1)
	s.ref.Require(t, referee.NeverTwoAlive(cdc))
	require.Equal(t, before, s.deployment("cdc").Spec)
}

func TestWithoutRecreateTheRefereeSeesTwoLivePods(t *testing.T) {
	s := onstage(t, sandbox.Deployment("cdc", 1))

	s.Run("run", s.tier(`selector: app=cdc, images: {app: "app:2"}`))

	require.ErrorContains(t, s.ref.Seen(t).Judge(referee.NeverTwoAlive(cdc))[0].Broken, "was alive")
}

func TestARollbackWaitsForTheOldPodBeforeItGoesBackToItsReplicaSet(t *testing.T) {
	s := onstage(t, sandbox.Deployment("cdc", 1))
	s.script("app:1", sandbox.Script{HoldStop: true})

	s.Start("run", s.tier(recreate))
	old := s.waitPods(cdc, 1, sandbox.IsTerminating)[0].Name
	s.Run("rollback", s.Name)
	s.WaitStatus(s.Name, func(status rollout.Status) bool {
		return status.State == rollout.RollingBack && status.Clusters[0].Tiers[0].WaitsFor == old+" to stop"
	})
	s.release()

	s.waitRolledBack()
	s.requireOnly(cdc, "app:1", 1)
	s.ref.Require(t, referee.NeverTwoAlive(cdc))
}

func TestRecreateHaltsOnAnUnreachableNodeAndNeverForceDeletes(t *testing.T) {
	s := offstage(t)
	node := s.ownNode("only", "a")
	s.serve(sandbox.Deployment("cdc", 1, s.onOwnNodes()))
	s.script("app:1", sandbox.Script{HoldStop: true})

	run := s.Start("run", s.tier(recreate))
	s.waitPods(cdc, 1, sandbox.IsTerminating)
	require.NoError(t, s.Cluster.SetNodeReady(t.Context(), node, false))
	requireAll(t, run.RequireExit(halted).Output(), node+", which is unreachable")
	s.waitPods(cdc, 1, sandbox.Runs("app:1"))

	require.NoError(t, s.Cluster.SetNodeReady(t.Context(), node, true))
	s.release()
	s.waitPods(cdc, 1, sandbox.Runs("app:2"), sandbox.IsReady)
	s.Run("resume", s.Name)
	s.WaitState(s.Name, rollout.Completed)
	s.ref.Require(t, referee.NeverTwoAlive(cdc))
}

func TestAManifestSwitchesToRecreateOrOnDeleteWhoeverOwnsRollingUpdate(t *testing.T) {
	set := sandbox.StatefulSet("db", 2)
	set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{
		Type: appsv1.RollingUpdateStatefulSetStrategyType, RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(0))},
	}
	s := onstage(t, sandbox.Deployment("cdc", 1), set)
	plan := s.tier("manifests: [" + s.manifests(
		sandbox.Deployment("cdc", 1, sandbox.Recreate(), sandbox.Image("app:2")),
		sandbox.StatefulSet("db", 2, sandbox.OnDelete(), sandbox.Image("app:2")),
	) + "]")

	requireAll(t, s.Run("plan", plan).Stdout(), "type: Recreate", "type: OnDelete")
	s.Run("run", plan)

	s.ref.Require(t, referee.NeverTwoAlive(cdc), referee.ReplacedOnce(cdc), referee.ReplacedOnce(db))
	require.Len(t, s.requests("eviction"), 2)
}

func TestBeforeStopReachesEachPodWhileItRunsAndAPodThatRefusesIsNotStopped(t *testing.T) {
	s := offstage(t)
	var refusing atomic.Bool
	var told sync.Map
	s.script("app:1", sandbox.Script{Runtime: sandbox.ServeHTTP(8080, func(container *sandbox.Container) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			pod, err := s.Cluster.Client.CoreV1().Pods(s.Namespace).Get(r.Context(), container.Pod.Name, metav1.GetOptions{})
			if refusing.Load() || err != nil || sandbox.IsTerminating(pod) || r.Method != http.MethodPost || r.URL.Path != "/flush" {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			told.Store(pod.Name, true)
		})
	})})
	s.serve(inZone("a", 1), sandbox.Deployment("cdc", 1, sandbox.Recreate()))
	pods := s.waitPods("", 2)
	plan := func(timeout string) string {
		return s.tier(`selector: app, images: {app: "app:2"}, beforeStop: {port: 8080, path: /flush, timeout: ` + timeout + `}`)
	}

	refusing.Store(true)
	requireAll(t, s.Start("run", plan("1s")).RequireExit(halted).Output(), "beforeStop did not succeed within 1s")
	s.ref.Require(t, referee.DisruptedAtMost("app", 0))

	refusing.Store(false)
	s.Run("run", "--replace", plan("1m"))
	s.ref.Require(t, referee.ReplacedOnce("app"))
	for _, pod := range pods {
		_, ok := told.Load(pod.Name)
		require.True(t, ok, "%s got its POST", pod.Name)
	}
}

func TestBeforeStopPrecedesASwitchThatStopsPodsAndARollback(t *testing.T) {
	s := offstage(t)
	var told sync.Map
	for _, image := range []string{"app:1", "app:2"} {
		s.script(image, sandbox.Script{Runtime: sandbox.ServeHTTP(8080, func(*sandbox.Container) http.Handler {
			return http.HandlerFunc(func(http.ResponseWriter, *http.Request) { told.Store(image, true) })
		})})
	}
	s.serve(sandbox.Deployment("cdc", 1))
	s.setImage("deployment/cdc", "app:never-ready")
	s.waitPods(cdc, 2)
	wasTold := func(image string) bool { _, ok := told.Load(image); return ok }

	s.Run("run", s.tier(recreate+", beforeStop: {port: 8080}"))
	require.True(t, wasTold("app:1"))
	require.False(t, wasTold("app:2"))

	s.Start("rollback", s.Name)
	s.waitPods(cdc, 0, sandbox.Runs("app:2"))
	require.True(t, wasTold("app:2"))
}

func TestAPodThatGoesDownDuringBeforeStopTakesTheRoomInTheBudget(t *testing.T) {
	s := offstage(t)
	var called atomic.Bool
	answer := make(chan struct{})
	s.script("app:1", sandbox.Script{Runtime: sandbox.ServeHTTP(8080, func(*sandbox.Container) http.Handler {
		return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			called.Store(true)
			select {
			case <-answer:
			case <-r.Context().Done():
			}
		})
	})})
	s.script("app:2", sandbox.Script{HoldStart: true})
	s.serve(inZone("a", 2))

	run := s.Start("run", s.tier(toApp2+", beforeStop: {port: 8080, timeout: 5m}"))
	s.until("the pod is called", called.Load)
	s.deletePod("db-a-0")
	s.waitPods(db, 1, sandbox.Runs("app:2"))
	close(answer)
	s.waitFor("room in the budget of statefulset/db-a")
	s.release()

	run.RequireExit(0)
	s.ref.Require(t, referee.AtMostDown(db, 1))
}
