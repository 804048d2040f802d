package fleet_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// crash breaks the Ready pods of a selector.
func (m *member) crash(selector string) {
	m.t.Helper()
	for _, pod := range m.ref.Seen(m.t).Last().Ready(selector) {
		require.NoError(m.t, m.SetOutcome(m.t.Context(), m.namespace, pod.Name, sandbox.CrashLoop))
	}
}

func TestAFailedCheckWithdrawsEveryCanaryBeforeTheRunExitsAndResumeRepeatsTheHolds(t *testing.T) {
	t.Parallel()
	f := embedded(t)
	var mended atomic.Bool
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !mended.Load() {
			w.WriteHeader(http.StatusExpectationFailed)
		}
	}))
	t.Cleanup(webhook.Close)
	f.Settings(clusters + "endpoints: [{name: smoke, webhook: '" + webhook.URL + "'}]")
	europe := []*member{f.eu1, f.eu2}
	for _, m := range europe {
		m.deploy(site()...)
	}
	run := f.Start("run", f.Plan(`
steps:
  - name: most
    extendTo: ["region=eu"]
    maxParallelClusters: 2
    capacity: {incumbent: 25, contender: 75}
    after: [{approval: look}, {check: {webhook: smoke}}]
  - {name: all}
tiers:`+canaryTier))
	run.WaitLine("Waiting for approval look")
	f.Run("approve", f.Name)
	run.RequireExit(3)
	for _, m := range europe {
		require.Equal(t, "1: 4×app:1", m.serves())
	}

	mended.Store(true)
	f.Start("resume", f.Name).WaitLine("The canary has its capacity")
	f.awaits("look")
	for _, m := range europe {
		require.Equal(t, "25: 1×app:1 | 75: 3×app:2", m.serves())
		m.ref.Require(t, referee.AtLeastReady("name=web", 4), referee.CapacityBeforeTraffic("web", 4))
	}
}

func TestACanaryThatDiesDuringAPauseIsWithdrawn(t *testing.T) {
	t.Parallel()
	atStep := service(t)
	atStep.eu1.deploy(site()...)
	atStep.launch(mostlyUnrouted)
	halfway := atMostly(t)
	atStep.awaits("all")
	halfway.eu1.gateway.Pause(halfway.Namespace)
	halfway.Run("approve", halfway.Name)
	halfway.waitsFor("httproute/web to be accepted")
	for _, f := range []*fleet{atStep, halfway} {
		f.Run("pause", f.Name)
		f.eu1.gateway.Resume(f.Namespace)
		f.WaitStatus(f.Name, func(s rollout.Status) bool { return s.State == rollout.Paused && !s.Finishing })
		f.eu1.crash("stagger.dev/contender")
	}
	for _, f := range []*fleet{atStep, halfway} {
		require.Contains(t, f.WaitState(f.Name, rollout.Halted).Reason, "is crash-looping")
		require.Equal(t, "1: 4×app:1", f.eu1.serves())
	}
}

func TestAFailureElsewhereWithdrawsACanaryUnlessItsIncumbentIsBroken(t *testing.T) {
	t.Parallel()
	f := service(t)
	f.eu1.deploy(site()...)
	f.eu2.deploy(site()...)
	f.launch(strings.Replace(mostlyUnrouted, "[eu-1]", "[eu-1, eu-2]\n    maxParallelClusters: 2", 1))
	f.awaits("all")
	f.eu2.Script(f.Namespace, "app:1", sandbox.Script{Outcome: sandbox.CrashLoop})
	f.eu1.crash("stagger.dev/contender")

	reason := f.WaitState(f.Name, rollout.Halted).Reason
	require.Contains(t, reason, "not withdrawn in cluster eu-2, tier web: the canary of deployment/web still stands")
	require.Equal(t, "1: 4×app:1", f.eu1.serves())
	require.Equal(t, "1: 1×app:1 3×app:2", f.eu2.serves())
}

func TestACanaryMendsAnIncumbentThatIsStuckInAnUpdateAndAnAbortThenWritesNothing(t *testing.T) {
	t.Parallel()
	f := service(t)
	f.eu1.deploy(site()...)
	require.NoError(t, f.eu1.SetImage(t.Context(), f.Namespace, "deployment/web", "app:crash"))
	_, err := f.eu1.WaitPods(t.Context(), f.Namespace, "name=web", 2, sandbox.Runs("app:crash"))
	require.NoError(t, err)
	f.launch(`
steps:
  - {name: most, extendTo: [eu-1], capacity: {incumbent: 100, contender: 75}, traffic: {incumbent: 25, contender: 75}}
  - {name: all, before: [{approval: all}], after: [{approval: end}]}
tiers:` + canaryTier)
	f.awaits("all")
	require.Equal(t, "25: 3×app:1 | 75: 3×app:2", f.eu1.serves())
	f.Run("approve", f.Name)
	f.awaits("end")
	require.Equal(t, "1: 4×app:2", f.eu1.serves())

	promoted := f.eu1.writes("deployments", "services", "httproutes")
	f.Run("abort", f.Name)
	require.Equal(t, promoted, f.eu1.writes("deployments", "services", "httproutes"))
	require.Equal(t, []string{"cluster eu-1, tier web: deployment/web"}, f.ends(rollout.Aborted).StillChanged)
}

func TestOnePodPerNodeIsPromotedWithOneSpareNodeAndWarnedOfWithNone(t *testing.T) {
	t.Parallel()
	apart := sandbox.Template(func(template *corev1.PodTemplateSpec) {
		template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
				{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: template.Labels}},
			},
		}}
	})
	f := service(t)
	f.eu1.deploy(append(site()[1:], sandbox.Deployment("web", 2, apart))...)
	f.eu2.deploy(append(site()[1:], sandbox.Deployment("web", 3, apart))...)
	plan := "steps: [{name: all, extendTo: [eu-1]}]\ntiers:" + canaryTier + "    progressTimeout: 4s\n"
	forecast := f.Start("plan", f.Plan(strings.Replace(plan, "eu-1", "eu-2", 1))).RequireExit(0).Output()
	require.Contains(t, strings.Join(strings.Fields(forecast), " "), "by its anti-affinity, and all 3 are taken")

	f.launch(plan)
	require.Equal(t, rollout.Completed, f.resumeUntil(func(s rollout.Status) bool { return s.State.Closed() }).State)
	require.Equal(t, "1: 2×app:2", f.eu1.serves())
	f.eu1.ref.Require(t, referee.AtLeastReady("name=web", 2), referee.CapacityBeforeTraffic("web", 2), referee.NoLitter(f.Name))
}
