// Package workloads_test runs the real binary through each path of the workloads tier. The rules that decide on a
// path have their cases in the unit tests of activities/workloads and activities/kube/apps.
package workloads_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

var suite = harness.Suite{
	Sandbox: sandbox.Shared{Options: sandbox.Options{Audit: true, Controllers: []string{"resourcequota", "ttl-after-finished"}}},
	// The extra rules are for what the tests' manifests hold.
	Rights: []string{
		"rbac.extraRules[0].apiGroups={*},rbac.extraRules[0].verbs={get,list,watch,create,patch,delete}," +
			"rbac.extraRules[0].resources={configmaps,resourcequotas,deployments,statefulsets,jobs,customresourcedefinitions,topics}," +
			"rbac.extraRules[1].apiGroups={*},rbac.extraRules[1].verbs={create,patch},rbac.extraRules[1].resources={pods}",
	},
}

func TestMain(m *testing.M) {
	defer suite.Stop()
	m.Run()
}

// The exit codes of `stagger run`.
const (
	refused  = 2
	halted   = 3
	timedOut = 70
)

const (
	db  = "app=db"
	web = "app=web"
)

// stage is one parallel test with its namespace.
type stage struct {
	*harness.Stagger
	t   *testing.T
	ref *referee.Referee
}

// offstage sets a test up with no worker.
func offstage(t *testing.T) *stage {
	t.Helper()
	t.Parallel()
	return &stage{Stagger: suite.Service(t), t: t}
}

// onstage sets a test up with these objects ready, and a worker.
func onstage(t *testing.T, objects ...runtime.Object) *stage {
	t.Helper()
	s := offstage(t)
	s.serve(objects...)
	return s
}

func (s *stage) serve(objects ...runtime.Object) {
	s.t.Helper()
	s.ref = s.Deploy(objects...)
	s.Worker()
}

// tier writes a plan of one workloads tier. more is added to the tier.
func (s *stage) tier(workloads string, more ...string) string {
	return s.Plan("tiers:\n  - name: main\n    workloads: {namespace: $NAMESPACE, " + workloads + "}\n    " + strings.Join(more, "\n    ") + "\n")
}

func (s *stage) script(image string, script sandbox.Script) {
	s.Cluster.Script(s.Namespace, image, script)
}

func (s *stage) release() { s.Cluster.ReleaseAll(s.Namespace) }

func (s *stage) setImage(workload, image string) {
	s.t.Helper()
	require.NoError(s.t, s.Cluster.SetImage(s.t.Context(), s.Namespace, workload, image))
}

// patch changes a workload as a field manager other than Stagger.
func (s *stage) patch(manager, workload, patch string) {
	s.t.Helper()
	kind, name, _ := strings.Cut(workload, "/")
	_, err := s.Cluster.Dynamic.Resource(appsv1.SchemeGroupVersion.WithResource(kind+"s")).Namespace(s.Namespace).
		Patch(s.t.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: manager})
	require.NoError(s.t, err)
}

// setOutcome breaks or mends a running pod, and waits until that shows.
func (s *stage) setOutcome(pod string, outcome sandbox.Outcome) {
	s.t.Helper()
	require.NoError(s.t, s.Cluster.SetOutcome(s.t.Context(), s.Namespace, pod, outcome))
	s.waitPods("", 1, named(pod), func(p *corev1.Pod) bool { return sandbox.IsReady(p) == (outcome == sandbox.Ready) })
}

func (s *stage) deletePod(name string) {
	s.t.Helper()
	require.NoError(s.t, s.Cluster.Client.CoreV1().Pods(s.Namespace).Delete(s.t.Context(), name, metav1.DeleteOptions{}))
}

func named(name string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Name == name }
}

func (s *stage) waitPods(selector string, count int, conditions ...func(*corev1.Pod) bool) []corev1.Pod {
	s.t.Helper()
	pods, err := s.Cluster.WaitPods(s.t.Context(), s.Namespace, selector, count, conditions...)
	require.NoError(s.t, err)
	return pods
}

// requireOnly checks, with no waiting, that a selector has so many pods, all ready with an image.
func (s *stage) requireOnly(selector, image string, count int) {
	s.t.Helper()
	pods, err := s.Cluster.Pods(s.t.Context(), s.Namespace, selector)
	require.NoError(s.t, err)
	require.Len(s.t, pods, count)
	for _, pod := range pods {
		require.True(s.t, sandbox.IsReady(&pod) && sandbox.Runs(image)(&pod), "%s is ready with %s", pod.Name, image)
	}
}

func (s *stage) deployment(name string) *appsv1.Deployment {
	s.t.Helper()
	deployment, err := s.Cluster.Client.AppsV1().Deployments(s.Namespace).Get(s.t.Context(), name, metav1.GetOptions{})
	require.NoError(s.t, err)
	return deployment
}

func (s *stage) statefulSet(name string) *appsv1.StatefulSet {
	s.t.Helper()
	set, err := s.Cluster.Client.AppsV1().StatefulSets(s.Namespace).Get(s.t.Context(), name, metav1.GetOptions{})
	require.NoError(s.t, err)
	return set
}

// waitFor waits until the tier, or a move in flight, waits for something that contains a phrase.
func (s *stage) waitFor(phrase string) rollout.Status {
	s.t.Helper()
	return s.WaitStatus(s.Name, func(status rollout.Status) bool {
		require.False(s.t, status.State.Closed() || status.State == rollout.Halted,
			"the rollout is %s before it has waited for %q: %s %v", status.State, phrase, status.Reason, status.Problems)
		for _, cluster := range status.Clusters {
			for _, tier := range cluster.Tiers {
				if strings.Contains(tier.WaitsFor, phrase) ||
					slices.ContainsFunc(tier.InFlight, func(m rollout.MoveStatus) bool { return strings.Contains(m.WaitsFor, phrase) }) {
					return true
				}
			}
		}
		return false
	})
}

// rollBack asks for a rollback of an open rollout, and waits until it has left its halt.
func (s *stage) rollBack() {
	s.t.Helper()
	s.Run("rollback", s.Name)
	s.WaitStatus(s.Name, func(status rollout.Status) bool { return status.State != rollout.Halted })
}

// waitHalt waits until the rollout is halted for a cause that contains a phrase.
func (s *stage) waitHalt(phrase string) {
	s.t.Helper()
	s.WaitStatus(s.Name, func(status rollout.Status) bool {
		require.False(s.t, status.State.Closed(), status.Reason)
		return status.State == rollout.Halted && strings.Contains(status.Failures[0].Cause, phrase)
	})
}

func (s *stage) waitRolledBack() rollout.Status {
	s.t.Helper()
	return s.WaitStatus(s.Name, func(status rollout.Status) bool {
		require.NotEqual(s.t, rollout.Halted, status.State, status.Reason)
		return status.State == rollout.RolledBack
	})
}

func (s *stage) until(what string, holds func() bool) {
	s.t.Helper()
	require.NoError(s.t, sandbox.Until(s.t.Context(), func(context.Context) error {
		if !holds() {
			return fmt.Errorf("not yet: %s", what)
		}
		return nil
	}))
}

// ownNode adds a node that only this test's pods can use: those with the option onOwnNodes.
func (s *stage) ownNode(name, zone string) string {
	s.t.Helper()
	name = s.Namespace + "-" + name
	require.NoError(s.t, s.Cluster.AddNode(s.t.Context(), sandbox.Node{
		Name: name, Zone: zone, Labels: map[string]string{"test": s.Namespace},
		Taints: []corev1.Taint{{Key: "test", Value: s.Namespace, Effect: corev1.TaintEffectNoSchedule}},
	}))
	return name
}

func (s *stage) onOwnNodes() sandbox.Option {
	return sandbox.Template(func(template *corev1.PodTemplateSpec) {
		template.Spec.NodeSelector = map[string]string{"test": s.Namespace}
		template.Spec.Tolerations = []corev1.Toleration{{Key: "test", Value: s.Namespace}}
	})
}

// acrossZones is the OnDelete StatefulSet db, whose ordinals go to the zones a, b and c in turn.
func acrossZones(replicas int32, options ...sandbox.Option) *appsv1.StatefulSet {
	return sandbox.StatefulSet("db", replicas, append(options, sandbox.OnDelete(), sandbox.AcrossZones("a", "b", "c"))...)
}

// inZone is the OnDelete StatefulSet db-ZONE.
func inZone(zone string, replicas int32, options ...sandbox.Option) *appsv1.StatefulSet {
	return sandbox.StatefulSet("db-"+zone, replicas, append(options, sandbox.OnDelete(), sandbox.InZone(zone), sandbox.Label("app", "db"))...)
}

// flatten puts a text on one line, with single spaces.
func flatten(text string) string { return strings.Join(strings.Fields(text), " ") }

func requireAll(t *testing.T, text string, phrases ...string) {
	t.Helper()
	// Output is wrapped and indented.
	flat := flatten(text)
	for _, phrase := range phrases {
		require.Contains(t, flat, phrase)
	}
}
