// Package helm_test has the real Helm, 3 and 4, upgrade and roll back the chart in testdata through the real binary.
package helm_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

var suite harness.Suite

func TestMain(m *testing.M) {
	defer suite.Stop()
	m.Run()
}

// The exit codes of `stagger run`.
const (
	refused = 2
	halted  = 3
)

const (
	db   = "app=db"
	web  = "app=web"
	both = "app in (db, web)"
)

// shop is one test's release of the chart.
type shop struct {
	*harness.Stagger
	t           *testing.T
	helm, chart string
	ref         *referee.Referee
}

// withEachHelm runs a test with each major version of Helm. setUp is the suite's Embedded or Service.
func withEachHelm(t *testing.T, setUp func(testing.TB) *harness.Stagger, test func(*testing.T, *shop)) {
	t.Helper()
	t.Parallel()
	for name, bundle := range map[string]programs.Bundle{"Helm3": programs.Helm3(), "Helm4": programs.Helm()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			helm, err := bundle.Path(t.Context(), "helm")
			require.NoError(t, err)
			chart, err := filepath.Abs("testdata/shop")
			require.NoError(t, err)
			s := &shop{Stagger: setUp(t), t: t, helm: helm, chart: chart}
			s.Setenv("HELM_NAMESPACE", s.Namespace)
			s.Cluster.Script(s.Namespace, "hook:1", sandbox.Script{Outcome: sandbox.Succeed})
			s.Cluster.Script(s.Namespace, "hook:fails", sandbox.Script{Outcome: sandbox.Fail})
			test(t, s)
		})
	}
}

// install installs the chart with some values, and starts the referee once its pods are ready.
func (s *shop) install(values ...string) {
	s.t.Helper()
	s.plainHelm(append([]string{"install", "shop", s.chart}, values...)...)
	s.waitOnly("app:1")
	s.ref = referee.Watch(s.t, s.Cluster, s.Namespace)
}

func (s *shop) plainHelm(args ...string) *harness.Command {
	s.t.Helper()
	return harness.Launch(s.t, s.Command(s.helm, args...)).RequireExit(0)
}

// plan writes a plan that rolls the sets and then the Deployment. dbFields is added to the first tier.
func (s *shop) plan(dbFields string) string {
	return s.Plan(`
tiers:
  - {name: db, workloads: {namespace: $NAMESPACE, selector: app=db}, ` + dbFields + `}
  - {name: web, workloads: {namespace: $NAMESPACE, selector: app=web}}
`)
}

// upgrade is the command line that upgrades the release through a plan.
func (s *shop) upgrade(plan, values string, flags ...string) []string {
	return append(append([]string{"run", plan}, flags...), "--", s.helm, "upgrade", "shop", s.chart, "--set", values)
}

// waitOnly waits until all eight pods are ready with an image.
func (s *shop) waitOnly(image string) {
	s.t.Helper()
	_, err := s.Cluster.WaitPods(s.t.Context(), s.Namespace, both, 8, sandbox.IsReady, sandbox.Runs(image))
	require.NoError(s.t, err)
}

// running lists the workloads of the pods that have an image, once for each pod.
func (s *shop) running(image string) (workloads []string) {
	s.t.Helper()
	pods, err := s.Cluster.Pods(s.t.Context(), s.Namespace, both)
	require.NoError(s.t, err)
	for _, pod := range pods {
		if sandbox.Runs(image)(&pod) {
			workloads = append(workloads, pod.Labels["name"])
		}
	}
	return workloads
}

// disruptedSince lists, in order, the workloads whose pods have been stopped.
func (s *shop) disruptedSince(moment referee.Moment) (workloads []string) {
	s.t.Helper()
	for _, pod := range s.ref.Seen(s.t).Since(moment).Disrupted(both) {
		name := "web"
		if strings.HasPrefix(pod, "db-") {
			name = pod[:len("db-a")]
		}
		workloads = append(workloads, name)
	}
	return workloads
}

// jobs names the hooks that have run.
func (s *shop) jobs() (names []string) {
	s.t.Helper()
	jobs, err := s.Cluster.Client.BatchV1().Jobs(s.Namespace).List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	for _, job := range jobs.Items {
		names = append(names, job.Name)
	}
	return names
}

func (s *shop) password() string {
	s.t.Helper()
	secret, err := s.Cluster.Client.CoreV1().Secrets(s.Namespace).Get(s.t.Context(), "shop", metav1.GetOptions{})
	require.NoError(s.t, err)
	return string(secret.Data["password"])
}

// requireReleased checks that nothing of Stagger's is left, and that plain Helm rolls the release as it always did.
func (s *shop) requireReleased() {
	s.t.Helper()
	s.ref.Require(s.t, referee.NoLitter(s.Name))
	s.plainHelm("upgrade", "shop", s.chart, "--set", "image=app:plain,setsPartition=true")
	s.waitOnly("app:plain")
}

func (s *shop) waitApproval() {
	s.t.Helper()
	s.WaitStatus(s.Name, func(status rollout.Status) bool { return len(status.Holds) == 1 && status.Holds[0].Approval != "" })
}

func flat(text string) string { return strings.Join(strings.Fields(text), " ") }
