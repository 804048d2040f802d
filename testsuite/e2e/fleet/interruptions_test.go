package fleet_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestARollbackInTheMiddleOfAPromotionKeepsCapacity(t *testing.T) {
	t.Parallel()
	f := service(t)
	f.eu1.deploy(site()...)
	// A JSON Patch that adds to a list shows whether it was applied twice.
	f.launch(`
steps:
  - {name: green, extendTo: [eu-1], capacity: {incumbent: 0, contender: 100}}
  - {name: all, before: [{approval: all}]}
tiers:
  - name: web
    workloads:
      namespace: $NAMESPACE
      names: [deployment/web]
      strategy: Canary
      httpRoute: web
      trafficDelay: 400ms
      patch:
        - {op: replace, path: /spec/template/spec/containers/0/image, value: "app:2"}
        - {op: add, path: /spec/template/spec/containers/-, value: {name: proxy, image: "proxy:1"}}
`)
	f.awaits("all")
	require.Equal(t, "0:  | 100: 4×app:2", f.eu1.serves())
	f.eu1.Script(f.Namespace, "app:2", sandbox.Script{HoldStart: true})
	f.Run("approve", f.Name)
	_, err := f.eu1.WaitPods(t.Context(), f.Namespace, "name=web", 8, sandbox.Runs("proxy:1"))
	require.NoError(t, err)

	f.Run("rollback", f.Name)
	f.ends(rollout.RolledBack)
	f.eu1.requireWhole("app:1")
	require.Len(t, f.eu1.ref.Seen(t).Last().Behind("web")[0].Spec.Containers, 1)
}

func TestAMoveThatSomethingUndoesIsMadeAgainOnResumeAndAnAbortRestoresCapacityFirst(t *testing.T) {
	t.Parallel()
	f := service(t)
	f.eu1.deploy(site()...)
	f.eu1.Script(f.Namespace, "app:2", sandbox.Script{HoldStart: true})
	f.launch(mostly)
	f.waitsFor("to be available")
	f.eu1.scale("web-contender", 0)
	require.Contains(t, f.WaitState(f.Name, rollout.Halted).Reason, "something else has undone")
	f.eu1.ReleaseAll(f.Namespace)
	f.Run("resume", f.Name)
	f.awaits("all")
	require.Equal(t, "25: 1×app:1 | 75: 3×app:2", f.eu1.serves())

	f.eu1.Script(f.Namespace, "app:1", sandbox.Script{HoldStart: true})
	abort := f.Start("abort", f.Name)
	_, err := f.eu1.WaitPods(t.Context(), f.Namespace, "name=web", 4, sandbox.Runs("app:1"))
	require.NoError(t, err)
	require.Equal(t, "25: 1×app:1 | 75: 3×app:2", f.eu1.serves())
	f.eu1.ReleaseAll(f.Namespace)
	abort.RequireExit(0)
	require.Empty(t, f.ends(rollout.Aborted).StillChanged)
	f.eu1.requireWhole("app:1")
}

func TestAnAbortThatCannotRefillTheIncumbentLeavesTheContenderServing(t *testing.T) {
	t.Parallel()
	f := service(t)
	f.eu1.deploy(site()...)
	f.launch(strings.Replace(mostly, `images: {app: "app:2"}`, "restart: true", 1) + "    progressTimeout: 3s\n")
	f.resumeUntil(func(s rollout.Status) bool { return len(s.Holds) == 1 })
	f.eu1.Script(f.Namespace, "app:1", sandbox.Script{HoldStart: true})
	f.Run("abort", f.Name)
	require.Contains(t, f.ends(rollout.Aborted).Left[0], "the canary of deployment/web still stands")
	require.Equal(t, "25: 1×app:1 | 75: 3×app:1", f.eu1.serves())
	contender, err := f.eu1.Client.AppsV1().Deployments(f.Namespace).Get(t.Context(), "web-contender", metav1.GetOptions{})
	require.NoError(t, err)
	require.Contains(t, contender.Spec.Template.Annotations, "kubectl.kubernetes.io/restartedAt")

	f.eu1.ReleaseAll(f.Namespace)
	f.Start("rollback", f.Name).WaitLine("Rolling back")
	f.resumeUntil(func(s rollout.Status) bool { return s.State == rollout.RolledBack })
	f.eu1.requireWhole("app:1")
}

func TestACanaryThatIsTakenApartAtAHoldHaltsAndIsSetUpAgainOnResume(t *testing.T) {
	t.Parallel()
	f := atMostly(t)
	require.NoError(t, f.eu1.Client.AppsV1().Deployments(f.Namespace).Delete(t.Context(), "web-contender", metav1.DeleteOptions{}))
	require.Contains(t, f.WaitState(f.Name, rollout.Halted).Reason, "the contender has been deleted")
	require.NoError(t, f.eu1.WaitReady(t.Context(), f.Namespace))

	f.Run("resume", f.Name)
	f.WaitStatus(f.Name, func(s rollout.Status) bool { return s.Clusters[0].Tiers[0].Phase == rollout.Partial })
	f.awaits("all")
	_, err := f.eu1.WaitPods(t.Context(), f.Namespace, "name=web", 4)
	require.NoError(t, err)
	require.Equal(t, "25: 1×app:1 | 75: 3×app:2", f.eu1.serves())
}

func TestAContenderThatStaysUnreadyAtAHoldTimesOut(t *testing.T) {
	t.Parallel()
	f := service(t)
	f.eu1.deploy(site()...)
	f.launch(mostly + "    progressTimeout: 2s\n")
	f.resumeUntil(func(s rollout.Status) bool { return len(s.Holds) == 1 })
	pod := f.eu1.ref.Seen(t).Last().Behind("web-contender")[0]
	require.NoError(t, f.eu1.SetOutcome(t.Context(), f.Namespace, pod.Name, sandbox.NeverReady))
	reason := f.WaitState(f.Name, rollout.Halted).Reason
	require.Contains(t, reason, "timed out after 2s")
	require.Contains(t, reason, pod.Name)
}
