package fleet_test

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/gateway"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// mostly stops with three quarters of the capacity and the traffic on the contender.
const mostly = `
steps:
  - name: most
    extendTo: [eu-1]
    capacity: {incumbent: 25, contender: 75}
    traffic: {incumbent: 25, contender: 75}
  - {name: all, before: [{approval: all}]}
tiers:` + canaryTier

// mostlyUnrouted is mostly with no route.
const mostlyUnrouted = `
steps:
  - name: most
    extendTo: [eu-1]
    capacity: {incumbent: 25, contender: 75}
  - {name: all, before: [{approval: all}]}
tiers:` + unroutedTier

// atMostly returns a rollout that waits at the end of mostly's first step.
func atMostly(t *testing.T) *fleet {
	t.Helper()
	f := service(t)
	f.eu1.deploy(site()...)
	f.launch(mostly)
	f.awaits("all")
	require.Equal(t, "25: 1×app:1 | 75: 3×app:2", f.eu1.serves())
	return f
}

func TestOneCtrlCLeavesNoCanaryUnwatchedAndASecondDoes(t *testing.T) {
	t.Parallel()
	interrupted := func(t *testing.T) (*fleet, *harness.Command) {
		t.Parallel()
		f := embedded(t)
		f.eu1.deploy(site()...)
		run := f.Start("run", f.Plan(mostly))
		run.WaitLine("stagger approve")
		run.Signal(syscall.SIGINT)
		run.WaitLine("nothing else would watch the canary")
		return f, run
	}
	t.Run("abort", func(t *testing.T) {
		f, run := interrupted(t)
		f.Run("abort", f.Name)
		run.ExitCode()
		f.eu1.requireWhole("app:1")
	})
	t.Run("again", func(t *testing.T) {
		f, run := interrupted(t)
		run.Signal(syscall.SIGINT)
		run.ExitCode()
		require.Equal(t, "25: 1×app:1 | 75: 3×app:2", f.eu1.serves())
	})
}

func (m *member) scale(deployment string, replicas int) {
	m.t.Helper()
	patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)
	_, err := m.Client.AppsV1().Deployments(m.namespace).Patch(m.t.Context(), deployment, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(m.t, err)
}

func TestAReplacingPlanNeverSendsTrafficToAShrunkenSide(t *testing.T) {
	t.Parallel()
	f := atMostly(t)
	before := f.Status(f.Name).PlanDigest
	f.Run("run", "--detach", "--replace", f.Plan(strings.Replace(mostly, "app:2", "app:3", 1)))
	require.NotEqual(t, before, f.awaits("all").PlanDigest)
	require.Equal(t, "25: 1×app:1 | 75: 3×app:3", f.eu1.serves())
	f.Run("approve", f.Name)
	f.ends(rollout.Completed)
	f.eu1.requireWhole("app:3")

	// The way back needs no pod of the release: by now none can start.
	f.eu1.Script(f.Namespace, "app:3", sandbox.Script{Outcome: sandbox.CrashLoop})
	f.Run("rollback", f.Name)
	f.eu1.requireWhole("app:1")
}

func TestSomebodyElsesEditHaltsTheCanaryAndRollsOnceItIsWithdrawn(t *testing.T) {
	t.Parallel()
	f := atMostly(t)
	require.NoError(t, f.eu1.SetImage(t.Context(), f.Namespace, "deployment/web", "app:3"))
	status := f.WaitState(f.Name, rollout.Halted)
	require.Contains(t, status.Reason, "deployment/web: is superseded: the field manager sandbox changed its pod template")

	// The next canary would overwrite the edit.
	f.Run("resume", f.Name)
	require.True(t, f.WaitState(f.Name, rollout.Halted).Failures[0].Superseded)
	f.Run("abort", f.Name)
	_, err := f.eu1.WaitPods(t.Context(), f.Namespace, "name=web", 4, sandbox.Runs("app:3"), sandbox.IsReady)
	require.NoError(t, err)
	// From the first pod of app:3 on, the Deployment's own strategy decides how many are down.
	seen := f.eu1.ref.Seen(t)
	for event := range seen.Replay() {
		web, ok := event.Object.(*appsv1.Deployment)
		if ok && web.Name == "web" && !web.Spec.Paused && web.Spec.Template.Spec.Containers[0].Image == "app:3" {
			seen.Until(event.Moment).Require(t, referee.CapacityBeforeTraffic("web", 4), referee.AtLeastReady("name=web", 4))
			break
		}
	}
	seen.Require(t, referee.NoLitter(f.Name))
}

func TestAHopelessContenderHaltsAtOnceAndGetsNoTraffic(t *testing.T) {
	t.Parallel()
	f := service(t)
	f.eu1.deploy(site()...)
	f.Worker()
	run := f.Start("run", f.Plan(strings.Replace(mostly, "app:2", "app:crash", 1))).RequireExit(3)
	require.Contains(t, run.Output(), "is crash-looping")
	failure := f.Status(f.Name).Failures[0]
	require.Contains(t, failure.Object, "pod/web-contender-")
	require.Contains(t, strings.Join(failure.Evidence, "\n"), "log of container app")
	require.Equal(t, "1: 4×app:1", f.eu1.serves())

	f.Run("rollback", f.Name)
	f.WaitState(f.Name, rollout.RolledBack)
	f.eu1.requireWhole("app:1")
	f.eu1.ref.Require(t, referee.DisruptedAtMost("name=web,!stagger.dev/contender", 0))
}

func TestAContenderThatIsNeverReadyIsNeverPromoted(t *testing.T) {
	t.Parallel()
	f := service(t)
	f.eu1.deploy(site()...)
	f.launch(inEU1 + strings.Replace(unroutedTier, "app:2", "app:never-ready", 1) + "    progressTimeout: 1s\n")
	status := f.resumeUntil(func(s rollout.Status) bool {
		return s.State == rollout.Halted && strings.Contains(s.Reason, "running but not ready")
	})
	require.True(t, status.Failures[0].TimedOut)
	f.eu1.ref.Require(t, referee.Untouched("name=web,!stagger.dev/contender"))
}

func TestWithoutARouteTrafficFollowsCapacityAndSomebodysReplicasAreKept(t *testing.T) {
	t.Parallel()
	f := service(t)
	f.eu1.deploy(site(sandbox.DisruptionBudget("web", "web", 1))...)
	f.launch(`
steps:
  - {name: some, extendTo: [eu-1], capacity: {incumbent: 70, contender: 30}}
  - {name: half, before: [{approval: half}], capacity: {incumbent: 50, contender: 50}}
  - {name: all, before: [{approval: all}]}
tiers:
  - name: web
    workloads: {namespace: $NAMESPACE, selector: app=web, images: {app: "app:2"}, strategy: Canary}
`)
	f.awaits("half")
	require.Equal(t, "1: 3×app:1 2×app:2", f.eu1.serves())

	f.eu1.scale("web", 8)
	f.Run("approve", f.Name)
	f.awaits("all")
	require.Equal(t, "1: 4×app:1 4×app:2", f.eu1.serves())

	f.Run("approve", f.Name)
	f.ends(rollout.Completed)
	require.Equal(t, "1: 8×app:2", f.eu1.serves())
	f.eu1.ref.Require(t, referee.AtLeastReady("name=web", 4), referee.NoLitter(f.Name))
	require.Empty(t, f.eu1.writes("services", "httproutes"))
}

func TestTheCanaryOfATerminatedRolloutIsTakenOver(t *testing.T) {
	t.Parallel()
	f := atMostly(t)
	require.NoError(t, f.Temporal.Client.TerminateWorkflow(context.WithoutCancel(t.Context()), f.Name, "", "test"))
	f.Run("run", f.Plan("steps: [{name: all, extendTo: [eu-1]}]\ntiers:"+strings.Replace(canaryTier, "app:2", "app:3", 1)))
	f.eu1.requireWhole("app:3")
}

func TestTwoDeploymentsShareARoute(t *testing.T) {
	t.Parallel()
	f := service(t)
	f.eu1.deploy(sandbox.Deployment("web", 4), gateway.Service("web"), sandbox.Deployment("shop", 4), gateway.Service("shop"),
		gateway.Route("web", "web", "shop", "web"))
	f.launch(strings.Replace(mostly, "[deployment/web]", "[deployment/web, deployment/shop]", 1))
	f.awaits("all")
	split := func(name string) []gateway.Backend {
		return []gateway.Backend{{Service: name + "-incumbent", Weight: 25}, {Service: name + "-contender", Weight: 75}}
	}
	require.Equal(t, [][]gateway.Backend{split("web"), split("shop"), split("web")}, gateway.Backends(f.eu1.ref.Seen(t).Last().Route("web")))
	f.Run("approve", f.Name)
	f.ends(rollout.Completed)
	f.eu1.requireWhole("app:2")
	require.Equal(t, "4×app:2", f.eu1.runs("name=shop"))
}

func TestWhatCannotHaveACanaryIsRefused(t *testing.T) {
	t.Parallel()
	f := embedded(t)
	broad := gateway.Service("broad")
	broad.Spec.Selector = map[string]string{"team": "a"}
	synced := gateway.Route("synced", "web")
	synced.SetLabels(map[string]string{"argocd.argoproj.io/instance": "shop"})
	paused := sandbox.Deployment("paused", 0)
	paused.Spec.Paused = true
	f.eu1.deploy(
		sandbox.Deployment("web", 1, sandbox.Label("team", "a")), gateway.Service("web"), synced,
		sandbox.Deployment("single", 1, sandbox.Recreate(), sandbox.Label("team", "a")), broad, gateway.Route("broad", "broad"),
		sandbox.Deployment("busy", 0), sandbox.Deployment("busy-contender", 0), paused,
		&corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "other"}, Spec: gateway.Service("other").Spec}, gateway.Route("other", "other"),
		sandbox.Deployment("secure", 0), gateway.Service("secure"), gateway.Route("secure", "secure"),
		gateway.TLSPolicy("secure", "secure", "secure-incumbent"),
	)
	refusals := map[string]string{
		"names: [deployment/single]":                 "has the strategy Recreate",
		"names: [deployment/paused]":                 "deployment/paused: is paused",
		"names: [deployment/busy]":                   "deployment/busy-contender: is not Stagger's",
		"names: [deployment/absent]":                 "deployment/absent: does not exist",
		"selector: app=absent":                       "matches no Deployment",
		"names: [deployment/web], httpRoute: absent": "httproute/absent: does not exist",
		"names: [deployment/web], httpRoute: other":  "has no backend that is a Service of the pods of deployment/web",
		"names: [deployment/web], httpRoute: broad":  "service/broad: also selects pod/single-",
		"names: [deployment/web], httpRoute: synced": "Argo CD manages its rules",

		"names: [deployment/secure], httpRoute: secure": "backendtlspolicy/secure: names service/secure and not its sides",
	}
	plan := "steps: [{name: all, extendTo: [eu-1]}]\ntiers:\n"
	for fields := range refusals {
		plan += fmt.Sprintf("  - {name: t%d, workloads: {namespace: $NAMESPACE, images: {app: \"app:2\"}, strategy: Canary, %s}}\n", len(plan), fields)
	}
	output := strings.Join(strings.Fields(f.Start("plan", f.Plan(plan)).RequireExit(2).Output()), " ")
	for _, refusal := range refusals {
		require.Contains(t, output, refusal)
	}
	require.Empty(t, f.eu1.writes())
}
