package workloads_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestAHopelessPodHaltsAtOnceWithItsCauseEventsAndLog(t *testing.T) {
	s := onstage(t, sandbox.Deployment("web", 1))
	s.script("app:panic", sandbox.Script{Outcome: sandbox.CrashLoop, ExitCode: 42, Log: "panic: no such table\n"})

	run := s.Start("run", s.tier(`selector: app=web, images: {app: "app:panic"}`)).RequireExit(halted)

	requireAll(t, run.Output(), "pod/web-", "crash-looping", "exited with code 42", "panic: no such table")
	s.rollBack()
	s.waitRolledBack()
	s.requireOnly(web, "app:1", 1)
}

func TestASettingKeepsLogsOutOfTheReport(t *testing.T) {
	s := offstage(t)
	s.Settings("omitLogs: true")
	s.serve(inZone("a", 1))
	s.script("app:2", sandbox.Script{Outcome: sandbox.CrashLoop, Log: "card number 4111\n"})

	run := s.Start("run", s.tier(toApp2)).RequireExit(halted)

	requireAll(t, run.Output(), "pod/db-a-0", "crash-looping")
	require.NotContains(t, run.Output()+string(rollout.Pack(s.Status(s.Name))), "card number")
}

func TestAFailingProbeTimesOutByKranesAnnotationWithTheProbeNamed(t *testing.T) {
	set := inZone("a", 2, sandbox.Template(func(template *corev1.PodTemplateSpec) {
		template.Spec.Containers[0].ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{
			HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt32(8080)},
		}}
	}))
	set.Annotations[timeoutAnnotation] = "PT2S"
	s := onstage(t, set)

	run := s.Start("run", s.tier(`selector: app=db, images: {app: "app:never-ready"}`)).RequireExit(timedOut)

	requireAll(t, run.Output(), "timed out after 2s")
	s.requireCauseOnceSettled("fails its readiness probe (GET /ready on port 8080)", "Readiness probe failed")
	s.ref.Require(t, referee.DisruptedAtMost(db, 1))
}

// requireCauseOnceSettled resumes a timed-out rollout until its report has the phrases. On a busy machine, a short timeout
// can pass before the cluster has shown the cause.
func (s *stage) requireCauseOnceSettled(phrases ...string) {
	s.t.Helper()
	s.until("the report names the cause", func() bool {
		report := ""
		for _, failure := range s.WaitState(s.Name, rollout.Halted).Failures {
			require.True(s.t, failure.TimedOut, failure.Error())
			report += failure.Error() + strings.Join(failure.Evidence, "\n")
		}
		if !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(report, phrase) }) {
			return true
		}
		s.t.Log(report)
		s.Run("resume", s.Name)
		return false
	})
}

func TestAQuotaThatRefusesPodsIsNamed(t *testing.T) {
	s := onstage(t, sandbox.Deployment("web", 1))
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "tight"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}},
	}
	require.NoError(t, s.Cluster.Create(t.Context(), s.Namespace, quota))
	s.until("the quota is counted", func() bool {
		quota, err := s.Cluster.Client.CoreV1().ResourceQuotas(s.Namespace).Get(t.Context(), "tight", metav1.GetOptions{})
		return err == nil && quota.Status.Used.Pods().Value() == 1
	})

	s.Start("run", s.tier(webToApp2, "progressTimeout: 2s")).RequireExit(timedOut)

	s.requireCauseOnceSettled("deployment/web", "exceeded quota: tight")
}

func TestATemplateThatSomebodyElseChangesHaltsAsSupersededAndIsNotOverwritten(t *testing.T) {
	s := onstage(t, inZone("a", 2))
	s.script("app:2", sandbox.Script{HoldStart: true})
	setImage := func(image string) {
		s.patch("hotfixer", "statefulset/db-a", `{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"`+image+`"}]}}}}`)
	}

	run := s.Start("run", s.tier(toApp2))
	s.waitPods(db, 1, sandbox.Runs("app:2"))
	setImage("app:hotfix")
	s.release()
	requireAll(t, run.RequireExit(halted).Output(), "statefulset/db-a", "superseded", "the field manager hotfixer")

	s.Run("rollback", s.Name)
	s.waitHalt("a rollback would overwrite")
	require.Equal(t, "app:hotfix", s.statefulSet("db-a").Spec.Template.Spec.Containers[0].Image)

	setImage("app:1")
	s.Run("resume", s.Name)
	s.WaitState(s.Name, rollout.RolledBack)
	s.requireOnly(db, "app:1", 2)
	require.Equal(t, []string{"db-a-1", "db-a-1"}, s.ref.Seen(t).Disrupted(db))
}
