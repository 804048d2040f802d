package workloads_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestAllRollsNamesakesInTwoNamespacesAndRollsThemBack(t *testing.T) {
	owned := sandbox.Deployment("owned", 1)
	owned.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Broker", Name: "main", UID: "1", Controller: new(true)}}
	s := onstage(t, inZone("a", 1), sandbox.Deployment("web", 1), owned)
	other := s.Cluster.Namespace(t)
	require.NoError(t, s.Cluster.Deploy(t.Context(), other, inZone("a", 1), sandbox.Deployment("web", 1)))
	otherRef := referee.Watch(t, s.Cluster, other)
	requireImage := func(image string) {
		t.Helper()
		for _, namespace := range []string{s.Namespace, other} {
			pods, err := s.Cluster.Pods(t.Context(), namespace, "app in (db, web)", sandbox.IsReady, sandbox.Runs(image))
			require.NoError(t, err)
			require.Len(t, pods, 2, namespace)
		}
	}
	plan := s.Plan(`tiers: [{name: main, workloads: {namespaces: [$NAMESPACE, ` + other + `], all: true, images: {app: "app:2"}}}]`)

	forecast := s.Run("plan", plan).Output()
	requireAll(t, forecast, "The same change to 4 targets", "Wave 3: "+other+"/deployment/web",
		"all leaves out deployment/owned (owned by Broker main)", "4 workloads have no readiness probe")
	require.Equal(t, 1, strings.Count(forecast, "image: app:2"))

	s.Cluster.Script(other, "app:2", sandbox.Script{Outcome: sandbox.CrashLoop})
	s.Start("run", plan).RequireExit(halted)
	require.Equal(t, other+"/db-a-0", s.Status(s.Name).Failures[0].Unit)
	s.Cluster.Script(other, "app:2", sandbox.Script{})
	require.NoError(t, s.Cluster.SetOutcome(t.Context(), other, "db-a-0", sandbox.Ready))
	_, err := s.Cluster.WaitPods(t.Context(), other, db, 1, sandbox.IsReady)
	require.NoError(t, err)
	s.Run("resume", s.Name)
	s.WaitState(s.Name, rollout.Completed)
	requireImage("app:2")
	otherRef.Require(t, referee.ReplacedOnce(db), referee.ReplacedOnce(web))

	s.Run("rollback", s.Name)
	requireImage("app:1")
	s.ref.Require(t, referee.Untouched("app=owned"), referee.NoLitter(s.Name))
}

func TestAWorkloadInAnotherNamespaceIsPointedToIfThatMayBeListed(t *testing.T) {
	s := offstage(t)
	// Other tests share the cluster, so the name is this test's own.
	name, other := s.Name, s.Cluster.Namespace(t)
	require.NoError(t, s.Cluster.Create(t.Context(), other, sandbox.Deployment(name, 0)))
	refusal := func(workloads string) string { return s.Start("plan", s.tier(workloads)).RequireExit(refused).Output() }

	requireAll(t, refusal("names: [deploy/"+name+"]"), "does not exist in namespace "+s.Namespace+"; it is in namespace "+other)
	requireAll(t, refusal("selector: app="+name), "what it matches is in namespace "+other)

	everything := []string{"*"}
	kubeconfig, err := s.Cluster.UserKubeconfig(t.Context(), s.Namespace,
		rbacv1.PolicyRule{Verbs: everything, APIGroups: []string{"", "coordination.k8s.io"}, Resources: everything})
	require.NoError(t, err)
	meta := metav1.ObjectMeta{Name: "own-workloads"}
	require.NoError(t, s.Cluster.Create(t.Context(), s.Namespace,
		&rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{Verbs: everything, APIGroups: []string{"apps"}, Resources: everything}}},
		&rbacv1.RoleBinding{
			ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: s.Namespace}},
		}))
	s.Setenv("KUBECONFIG", kubeconfig)
	s.until("the role takes effect", func() bool {
		return strings.Contains(flatten(refusal("names: [deploy/"+name+"]")), "does not exist in namespace "+s.Namespace+"; check the namespace")
	})
}

func TestAChangeThatWouldNotFitTheRollbackRecordIsRefusedBeforeAnyWrite(t *testing.T) {
	// Random text compresses to five eighths, so undoing the removal of this much takes about 300 KiB.
	bulky := sandbox.Template(func(template *corev1.PodTemplateSpec) {
		var text strings.Builder
		for text.Len() < 470<<10 {
			text.WriteString(rand.Text())
		}
		template.Spec.Containers[0].Args = []string{text.String()}
	})
	s := onstage(t, sandbox.StatefulSet("one", 0, bulky), sandbox.StatefulSet("two", 0, bulky))
	tier := func(name string) string {
		const patch = "{spec: {template: {spec: {containers: [{name: app, args: [short]}]}}}}"
		return fmt.Sprintf("  - {name: %s, workloads: {namespace: $NAMESPACE, names: [sts/%[1]s], patch: %s}}\n", name, patch)
	}

	both := s.Plan("tiers:\n" + tier("one") + tier("two"))
	for _, command := range []string{"plan", "run"} {
		requireAll(t, s.Start(command, both).RequireExit(refused).Output(), "won't fit the rollback record", "tier one: ", "split the plan")
	}
	require.EqualValues(t, 1, s.statefulSet("one").Generation)

	s.Run("run", s.Plan("tiers:\n"+tier("one")))
	require.Equal(t, []string{"short"}, s.statefulSet("one").Spec.Template.Spec.Containers[0].Args)
}
