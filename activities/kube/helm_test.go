//go:build servers

package kube_test

import (
	"bytes"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/sandbox"
)

// helmOf returns what applies the Deployment web as Helm 4 does, under a name that is not "helm".
func helmOf(t *testing.T, box *sandbox.Cluster, namespace string) func(image string) *appsv1.Deployment {
	return func(image string) *appsv1.Deployment {
		t.Helper()
		chart := sandbox.Deployment("web", 0, sandbox.Image(image))
		chart.APIVersion, chart.Kind = "apps/v1", "Deployment"
		chart.Annotations = map[string]string{"meta.helm.sh/release-name": "shop"}
		applied, err := box.Client.AppsV1().Deployments(namespace).
			Patch(t.Context(), "web", types.ApplyPatchType, rollout.Pack(chart), metav1.PatchOptions{FieldManager: "helm4"})
		require.NoError(t, err)
		return applied
	}
}

func TestHelmAppliesWithoutConflictAfterAMarkAndKeepsARestart(t *testing.T) {
	box, cluster, namespace := setUp(t)
	upgrade := helmOf(t, box, namespace)
	upgrade("app:1")

	_, err := kube.EditLive(t.Context(), cluster.Typed.AppsV1().Deployments(namespace), "web", func(web *appsv1.Deployment) {
		web.Spec.Replicas = new(int32(1))
		web.Spec.Paused = true
		web.Spec.MinReadySeconds = 7
		web.Spec.Template.Annotations = map[string]string{kube.RestartAnnotation: "now"}
	})
	require.NoError(t, err)

	after := upgrade("app:2")
	require.True(t, after.Spec.Paused)
	require.Equal(t, "now", after.Spec.Template.Annotations[kube.RestartAnnotation])
	require.Zero(t, after.Spec.MinReadySeconds, "Helm can remove what it was handed")
}

func TestACleanupHandsBackWhatAStartThatWasCutOffHasWritten(t *testing.T) {
	box, cluster, namespace := setUp(t)
	upgrade := helmOf(t, box, namespace)
	upgrade("app:1")
	failing := connect(t, config.Settings{LockNamespace: namespace, Kubeconfig: through(t, box, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if r.Method == http.MethodPatch && bytes.Contains(body, []byte("managedFields")) {
			http.Error(w, "cut off", http.StatusInternalServerError)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, r)
	})})
	request := rollout.Request{Owner: rollout.Owner{Name: "shop", ID: "1"}}
	change := changes.Operation{Target: apps.Named(namespace, "deployment/web"), Purpose: changes.Change}
	edit := changes.Edit{Patch: []byte(`{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"app:2"}]}}}}`)}
	require.ErrorContains(t, changes.Open(failing, request).Do(t.Context(), change, edit), "back to Helm")

	require.NoError(t, changes.Open(cluster, request).HandBack(t.Context()))

	upgrade("app:3")
}
