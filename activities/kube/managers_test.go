//go:build servers

package kube_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestOnlyAWriteToFieldsThatGitOpsManagesConflicts(t *testing.T) {
	const (
		image   = `{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"app:2"}]}}}}`
		restart = `{"spec":{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":"now"}}}}}`
	)
	for manager, want := range map[string]string{"argocd-controller": "Argo CD", "kustomize-controller": "Flux", "kubectl": ""} {
		t.Run(manager, func(t *testing.T) {
			box, cluster, namespace := setUp(t)
			live, err := box.Client.AppsV1().Deployments(namespace).Create(t.Context(), sandbox.Deployment("web", 0), metav1.CreateOptions{FieldManager: manager})
			require.NoError(t, err)
			patch := func(text string, dryRun ...string) metav1.Object {
				patched, err := cluster.Typed.AppsV1().Deployments(namespace).Patch(t.Context(), "web", types.StrategicMergePatchType, []byte(text), metav1.PatchOptions{DryRun: dryRun})
				require.NoError(t, err)
				return patched
			}
			tool, fields := kube.GitOpsConflict(live, patch(image, metav1.DryRunAll))
			assert.Equal(t, want, tool)
			if want != "" {
				assert.Equal(t, []string{`spec.template.spec.containers[name="app"].image`}, fields)
			}
			tool, _ = kube.GitOpsConflict(live, patch(restart, metav1.DryRunAll))
			assert.Empty(t, tool)
			assert.Equal(t, manager, kube.LastEditor(patch(image), "spec", "template"))
		})
	}
}

func TestUnderAClientSideApplyGitOpsManagesWhatItLastApplied(t *testing.T) {
	box, cluster, namespace := setUp(t)
	const inGit = `{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"app:2"}]}}}}`
	web := sandbox.Deployment("web", 0)
	web.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: inGit}
	client := box.Client.AppsV1().Deployments(namespace)
	_, err := client.Create(t.Context(), web, metav1.CreateOptions{FieldManager: "argocd-controller"})
	require.NoError(t, err)
	// The image was set by hand first, so the sync had nothing to change and never got the field back.
	live, err := client.Patch(t.Context(), "web", types.StrategicMergePatchType, []byte(inGit), metav1.PatchOptions{FieldManager: "kubectl-set"})
	require.NoError(t, err)

	for patch, want := range map[string]string{
		`{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"app:3"}]}}}}`: "Argo CD",
		`{"spec":{"revisionHistoryLimit":3}}`:                                            "",
	} {
		tried, err := cluster.Typed.AppsV1().Deployments(namespace).
			Patch(t.Context(), "web", types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(t, err)
		tool, _ := kube.GitOpsConflict(live, tried)
		assert.Equal(t, want, tool, patch)
	}
}

func TestFluxManagesNothingThatIsLabelledAsDisabled(t *testing.T) {
	object := &metav1.ObjectMeta{Labels: map[string]string{"kustomize.toolkit.fluxcd.io/name": "shop"}}
	require.Equal(t, "Flux", kube.GitOps(object))
	object.Labels["kustomize.toolkit.fluxcd.io/reconcile"] = "disabled"
	require.Empty(t, kube.GitOps(object))
}
