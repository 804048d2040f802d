//go:build servers

package kube_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestPodsAreTrimmedAndFoundByOwnerAndByNode(t *testing.T) {
	box, cluster, namespace := setUp(t)
	scratch := corev1.Volume{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
	bulky := sandbox.Template(func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Containers[0].Args, pod.Spec.Containers[0].Env = []string{"--flag"}, []corev1.EnvVar{{Name: "BULK", Value: "x"}}
		pod.Spec.Volumes = []corev1.Volume{
			{Name: "keys", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "keys"}}}, scratch,
		}
	})
	require.NoError(t, box.Deploy(t.Context(), namespace, sandbox.StatefulSet("db", 2, sandbox.InZone("a"), bulky), sandbox.Pod("stray", sandbox.InZone("b"))))
	set, err := cluster.StatefulSets(namespace).Get(t.Context(), "db")
	require.NoError(t, err)

	owned, err := cluster.Pods(namespace).OwnedBy(t.Context(), set.UID)
	require.NoError(t, err)
	require.Len(t, owned, 2)
	assert.Equal(t, "db-0", owned[0].Name)
	assert.Empty(t, owned[0].ManagedFields)
	assert.Equal(t, []corev1.Container{{Name: "app", Image: "app:1", Args: []string{"--flag"}}}, owned[0].Spec.Containers)
	assert.Same(t, &owned[0].Spec.Containers[0], &owned[1].Spec.Containers[0], "what is equal is held once")
	assert.Equal(t, []corev1.Volume{scratch}, owned[0].Spec.Volumes)
	assert.NotEqual(t, owned[0].Labels, owned[1].Labels)

	onNode, err := cluster.Pods(namespace).OnNode(t.Context(), "node-b-0")
	require.NoError(t, err)
	require.Len(t, onNode, 1)
	stray, err := cluster.Pods("").Get(t.Context(), namespace+"/stray")
	require.NoError(t, err)
	assert.Equal(t, onNode[0].UID, stray.UID)
}

func TestEveryKindOfReadFollowsAPodThatChangesItsControllerAndGoes(t *testing.T) {
	box, cluster, namespace := setUp(t)
	ctx, pods := t.Context(), cluster.Pods(namespace)
	require.NoError(t, box.Deploy(ctx, namespace, sandbox.Pod("moving", sandbox.InZone("a")), sandbox.Pod("staying", sandbox.InZone("a"))))
	// The garbage collector leaves alone what an unknown kind owns.
	giveTo := func(client kubernetes.Interface, pod, owner string) {
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{"owner":%q},"ownerReferences":[`+
			`{"apiVersion":"unknown.test/v1","kind":"Owner","name":%[1]q,"uid":%[1]q,"controller":true}]}}`, owner)
		_, err := client.CoreV1().Pods(namespace).Patch(ctx, pod, types.MergePatchType, patch, metav1.PatchOptions{})
		require.NoError(t, err)
	}
	owners := func(found []*corev1.Pod, err error) (owners string) {
		require.NoError(t, err)
		for _, pod := range found {
			owners += pod.Labels["owner"]
		}
		clear(found)
		return owners
	}
	reads := func() []string {
		named, err := pods.ByName(ctx)
		return []string{
			owners(pods.List(ctx)), owners(pods.OnNode(ctx, "node-a-0")), owners(pods.OwnedBy(ctx, "x")), owners(pods.OwnedBy(ctx, "y")),
			owners(slices.DeleteFunc([]*corev1.Pod{named["moving"]}, func(pod *corev1.Pod) bool { return pod == nil }), err),
		}
	}
	giveTo(cluster.Typed, "staying", "x")
	giveTo(cluster.Typed, "moving", "x")
	require.Equal(t, []string{"xx", "xx", "xx", "", "x"}, reads())
	require.Equal(t, []string{"xx", "xx", "xx", "", "x"}, reads(), "a caller may change the slice that it gets")
	giveTo(cluster.Typed, "moving", "y")
	require.Equal(t, []string{"yx", "yx", "x", "y", "y"}, reads())
	giveTo(box.Client, "staying", "y")
	require.NoError(t, pods.Refresh(ctx))
	require.Equal(t, []string{"yy", "yy", "", "yy", "y"}, reads())
	require.NoError(t, cluster.Typed.CoreV1().Pods(namespace).Delete(ctx, "moving", *metav1.NewDeleteOptions(0)))
	require.Eventually(t, func() bool { return slices.Equal([]string{"y", "y", "", "y", ""}, reads()) }, sandbox.Patience, 10*time.Millisecond)
}

func TestALaggingCacheShowsOurOwnWrites(t *testing.T) {
	box, _, namespace := setUp(t)
	ctx, cluster := t.Context(), connect(t, config.Settings{Kubeconfig: through(t, box, lagging)})
	require.NoError(t, box.Deploy(ctx, namespace, sandbox.Deployment("web", 0), sandbox.Pod("evicted"), sandbox.Pod("deleted")))
	deployments, client := cluster.Deployments(namespace), cluster.Typed.AppsV1().Deployments(namespace)
	web := func() *metav1.ObjectMeta {
		deployment, err := deployments.Get(ctx, "web")
		require.NoError(t, err)
		if deployment == nil {
			return nil
		}
		return &deployment.ObjectMeta
	}
	label := func(value string) []byte { return fmt.Appendf(nil, `{"metadata":{"labels":{"by":%q}}}`, value) }
	require.NotNil(t, web())

	_, err := client.Patch(ctx, "web", types.MergePatchType, label("typed"), metav1.PatchOptions{})
	require.NoError(t, err)
	assert.Equal(t, "typed", web().Labels["by"])
	resource := schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	_, err = cluster.Dynamic.Resource(resource).Namespace(namespace).Patch(ctx, "web", types.MergePatchType, label("dynamic"), metav1.PatchOptions{})
	require.NoError(t, err)
	assert.Equal(t, "dynamic", web().Labels["by"])

	_, err = box.Client.AppsV1().Deployments(namespace).Patch(ctx, "web", types.MergePatchType, label("another"), metav1.PatchOptions{})
	require.NoError(t, err)
	require.NoError(t, deployments.Refresh(ctx))
	assert.Equal(t, "another", web().Labels["by"])

	require.NoError(t, client.Delete(ctx, "web", metav1.DeleteOptions{}))
	assert.Nil(t, web())

	for name, rule := range map[string]kube.BudgetRule{"evicted": kube.KeepBudgets, "deleted": kube.IgnoreBudgets} {
		pod, err := cluster.Pods(namespace).Get(ctx, name)
		require.NoError(t, err)
		removal, err := cluster.StopPod(ctx, pod, rule)
		require.NoError(t, err)
		assert.Equal(t, kube.Removed, removal.Result)
		pod, err = cluster.Pods(namespace).Get(ctx, name)
		require.NoError(t, err)
		assert.False(t, kube.Judge(pod, 0, time.Now()).Available, name)
	}
}

func TestACustomResourceFailsUntilItIsInstalledAndIsThenWatched(t *testing.T) {
	box, cluster, namespace := setUp(t)
	crd := sandbox.CRD{Group: namespace + ".test", Kind: "Widget", Versions: []string{"v1"}}
	kind, widgets := schema.GroupKind{Group: crd.Group, Kind: crd.Kind}, cluster.Custom(crd.Resource(), namespace)
	_, err := widgets.List(t.Context())
	assert.True(t, apierrors.IsNotFound(err))
	require.ErrorContains(t, kube.Permanent(err), "does not serve widgets")
	_, err = cluster.Resolve(kind)
	require.NotNil(t, kube.Permanent(err))

	require.NoError(t, box.InstallCRDs(t.Context(), crd))
	mapping, err := cluster.Resolve(kind)
	require.NoError(t, err)
	assert.Equal(t, crd.Resource(), mapping.Resource)
	widget := &unstructured.Unstructured{}
	widget.SetGroupVersionKind(mapping.GroupVersionKind)
	widget.SetName("one")
	observeUntil(t, func() { require.NoError(t, box.Create(t.Context(), namespace, widget)) }, func(ctx context.Context) bool {
		found, err := widgets.Get(ctx, "one")
		require.Nil(t, kube.Permanent(err))
		return found != nil
	})
}

func TestMissingPermissionsAreNamedBeforeAndWhenTheyAreUsed(t *testing.T) {
	box, _, namespace := setUp(t)
	path, err := box.UserKubeconfig(t.Context(), namespace,
		rbacv1.PolicyRule{APIGroups: []string{"", "apps"}, Resources: []string{"namespaces", "pods", "deployments/scale"}, Verbs: []string{"get", "list"}})
	require.NoError(t, err)
	cluster := connect(t, config.Settings{Kubeconfig: path})

	missing, err := cluster.Missing(t.Context(),
		kube.Need{Verbs: "list watch delete", Resource: "pods", Namespace: "shop"},
		kube.Need{Verbs: "get", Resource: "deployments.apps/scale"},
		kube.Need{Verbs: "list", Resource: "nodes"}, kube.Need{Verbs: "list", Resource: "nodes"})
	require.NoError(t, err)
	assert.Equal(t, []string{
		fmt.Sprintf("user %q may not watch, delete pods in namespace shop; grant that permission", namespace),
		fmt.Sprintf("user %q may not list nodes cluster-wide; grant that permission", namespace),
	}, missing)

	_, err = cluster.Pods("shop").List(t.Context())
	require.ErrorContains(t, kube.Permanent(err), fmt.Sprintf(`User %q cannot watch resource "pods" in API group "" in the namespace "shop"`, namespace))
}
