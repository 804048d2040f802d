package sandbox_test

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"stagger.dev/stagger/testsuite/sandbox"
)

func clientFor(t *testing.T, kubeconfig string) kubernetes.Interface {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	return kubernetes.NewForConfigOrDie(config)
}

func TestAnUnreachableNodeKeepsItsPodsUntilItReboots(t *testing.T) {
	s := newScene(t)
	ctx := t.Context()
	// The taint keeps the pods of other tests away.
	require.NoError(t, s.AddNode(ctx, sandbox.Node{Name: s.ns, Taints: []corev1.Taint{{Key: s.ns, Effect: corev1.TaintEffectNoSchedule}}}))
	onNode := sandbox.Template(func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeName = s.ns })
	require.NoError(t, s.Deploy(ctx, s.ns, sandbox.Pod("stays", onNode), sandbox.Pod("goes", onNode)))
	before, err := s.Client.CoreV1().Nodes().Get(ctx, s.ns, metav1.GetOptions{})
	require.NoError(t, err)

	require.NoError(t, s.SetNodeReady(ctx, s.ns, false))
	s.delete("goes")
	s.pod("name=stays", notReady)
	s.pod("name=goes", sandbox.IsTerminating)

	require.NoError(t, s.RebootNode(ctx, s.ns))
	require.NoError(t, s.WaitReady(ctx, s.ns))
	require.EqualValues(t, 1, s.pod("").Status.ContainerStatuses[0].RestartCount)
	after, err := s.Client.CoreV1().Nodes().Get(ctx, s.ns, metav1.GetOptions{})
	require.NoError(t, err)
	require.NotEqual(t, before.Status.NodeInfo.BootID, after.Status.NodeInfo.BootID)
	require.Equal(t, before.Spec.Taints, after.Spec.Taints)

	require.NoError(t, s.RemoveNode(ctx, s.ns))
	_, err = s.WaitPods(ctx, s.ns, "", 0)
	require.NoError(t, err)
}

func TestARestrictedUserHasOnlyItsRulesAndIsAudited(t *testing.T) {
	s := newScene(t)
	kubeconfig, err := s.UserKubeconfig(t.Context(), s.ns,
		rbacv1.PolicyRule{Verbs: []string{"list"}, APIGroups: []string{""}, Resources: []string{"pods"}})
	require.NoError(t, err)
	pods := clientFor(t, kubeconfig).CoreV1().Pods(s.ns)
	_, err = pods.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.True(t, apierrors.IsForbidden(pods.Delete(t.Context(), "p", metav1.DeleteOptions{})))

	require.NoError(t, sandbox.Until(t.Context(), func(context.Context) error {
		requests, err := s.Requests(s.ns)
		if err == nil && len(requests) != 2 {
			return fmt.Errorf("audited %v", requests)
		}
		return err
	}))
	writes, err := s.Writes(s.ns)
	require.NoError(t, err)
	require.Len(t, writes, 1)
	require.Equal(t, "delete pods 403", fmt.Sprint(writes[0].Verb, " ", writes[0].Resource, " ", writes[0].Code))
}

func TestAServiceAccountSignsInWithNoRights(t *testing.T) {
	s := newScene(t)
	kubeconfig, err := s.ServiceAccountKubeconfig(t.Context(), s.ns, "worker")
	require.NoError(t, err)
	_, err = clientFor(t, kubeconfig).CoreV1().Pods(s.ns).List(t.Context(), metav1.ListOptions{})
	require.ErrorContains(t, err, `"system:serviceaccount:`+s.ns+`:worker" cannot list`)
}

func TestAMergedKubeconfigSignsInAsStaggerAndRefusesTwinNames(t *testing.T) {
	s := newScene(t)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.ErrorContains(t, sandbox.MergeKubeconfigs(path, s.Cluster, s.Cluster), "two sandboxes are named")
	require.NoError(t, sandbox.MergeKubeconfigs(path, s.Cluster))
	_, err := clientFor(t, path).CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
}

func TestACustomResourceKeepsWhateverItIsGiven(t *testing.T) {
	s := newScene(t)
	crd := sandbox.CRD{Group: "gateway.networking.k8s.io", Kind: "HTTPRoute", Versions: []string{"v1"}}
	require.NoError(t, s.InstallCRDs(t.Context(), crd))
	require.NoError(t, s.Create(t.Context(), s.ns, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": map[string]any{"name": "web"}, "spec": "kept",
	}}))
	route, err := s.Dynamic.Resource(crd.Resource()).Namespace(s.ns).Get(t.Context(), "web", metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, "kept", route.Object["spec"])
}

func TestALargeSandboxStillSchedulesPodsAwayFromTaints(t *testing.T) {
	t.Parallel()
	cluster := sandbox.New(t, sandbox.Options{Large: true, NoNodes: true})
	tainted := []corev1.Taint{{Key: "outdated", Effect: corev1.TaintEffectPreferNoSchedule}}
	require.NoError(t, cluster.AddNode(t.Context(), sandbox.Node{Name: "new"}))
	require.NoError(t, cluster.AddNode(t.Context(), sandbox.Node{Name: "old", Taints: tainted}))
	namespace := cluster.Namespace(t)
	require.NoError(t, cluster.Deploy(t.Context(), namespace, sandbox.Deployment("web", 10)))
	pods, err := cluster.Pods(t.Context(), namespace, "", func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "new" })
	require.NoError(t, err)
	require.Len(t, pods, 10)
}
