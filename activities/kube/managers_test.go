//go:build servers

package kube_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
