package workloads_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/sandbox"
)

// webManifest is the Deployment web, with the fields of its container.
func webManifest(container string) string {
	return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 1, selector: {matchLabels: {app: web}},
      template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, ` + container + `}]}}}}`
}

func jobManifest(metadata, image string) string {
	return `{apiVersion: batch/v1, kind: Job, metadata: {` + metadata + `},
      spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: "` + image + `"}]}}}}`
}

func (s *stage) apply(more string, manifests ...string) string {
	return s.tier(more + "manifests: [" + strings.Join(manifests, ", ") + "]")
}

func (s *stage) webContainer() corev1.Container {
	return s.deployment("web").Spec.Template.Spec.Containers[0]
}

func TestHelmUpgradesAfterARolloutAndARollbackAndLosesWhatAManifestDrops(t *testing.T) {
	s := onstage(t)
	helm, err := programs.Helm().Path(t.Context(), "helm")
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Join(s.Dir, "shop", "templates"), 0o700))
	s.File("shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
	s.File("shop/templates/web.yaml", "---\n"+webManifest(`image: "{{ .Values.image }}", env: [{name: OLD, value: "on"}]`))
	upgrade := func(image string) {
		t.Helper()
		harness.Launch(t, s.Command(helm, "upgrade", "--install", "shop", "shop", "--set", "image="+image,
			"--namespace", s.Namespace, "--kubeconfig", s.Cluster.AdminKubeconfig)).RequireExit(0)
		require.Equal(t, image, s.webContainer().Image)
	}
	upgrade("app:1")

	requireAll(t, s.Run("run", s.tier(`names: [deploy/web], images: {app: "app:2"}`)).Output(), "Helm release shop, whose next `helm upgrade` will undo")
	upgrade("app:3")

	requireAll(t, s.Run("run", s.apply("", webManifest(`image: "app:4"`))).Output(), `deployment/web loses`, `containers[name="app"].env`)
	require.Empty(t, s.webContainer().Env)
	s.Run("rollback", s.Name)
	require.Len(t, s.webContainer().Env, 1)
	upgrade("app:5")
}

func TestASecondReleaseKeepsAutoscaledReplicasAndNamesWhatItLeavesBehind(t *testing.T) {
	s := onstage(t, &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			MaxReplicas: 5, ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"},
		},
	})
	twice := webManifest(`image: "app:1", envFrom: [{configMapRef: {name: settings}}], env: [{name: A, value: a}, {name: A, value: b}]`)
	config := func(name, value string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {value: %s}}", name, value)
	}
	s.Run("run", s.apply("", twice, config("settings", "old"), config("obsolete", "old")))
	s.patch("autoscaler", "deployment/web", `{"spec":{"replicas":2}}`)
	before := s.waitPods(web, 2, sandbox.IsReady)

	requireAll(t, s.Run("plan", s.apply("", twice, config("settings", "new"))).Output(),
		"configmap/settings changes, but this tier replaces no pod of deployment/web",
		"until you delete them: configmap/obsolete", "since horizontalpodautoscaler/web scales it")
	output := s.Run("run", s.apply("restart: true, ", twice, config("settings", "new"))).Output()

	require.NotContains(t, output, "replaces no pod")
	require.Len(t, s.webContainer().Env, 2)
	for _, pod := range s.waitPods(web, 2) {
		require.NotContains(t, []string{before[0].Name, before[1].Name}, pod.Name)
	}
}

func TestJobsRunAsTheirManifestsAskAndHooksNever(t *testing.T) {
	s := onstage(t)
	const replaced = "name: migrate, annotations: {krane.shopify.io/deploy-method-override: replace-force}"
	uninstall := jobManifest("name: wipe, annotations: {helm.sh/hook: pre-delete}", "wipe:1")
	fleeting := strings.Replace(jobManifest("generateName: seed-", "seed:1"), "spec: {", "spec: {ttlSecondsAfterFinished: 0, ", 1)

	requireAll(t, s.Run("run", s.apply("", jobManifest("name: migrate", "migrate:1"), fleeting, uninstall)).Output(),
		"job/migrate will run", "job/seed-", "left out: job/wipe (pre-delete)")
	requireAll(t, s.Start("plan", s.apply("", jobManifest("name: migrate", "migrate:2"),
		jobManifest("name: early, annotations: {argocd.argoproj.io/hook: PreSync}", "app:1"))).RequireExit(refused).Output(),
		"job/migrate: the manifest changes spec.template, which is immutable", "job/early is a hook")
	s.Run("run", s.apply("", jobManifest(replaced, "migrate:2")))

	s.waitPods("", 1, sandbox.Runs("migrate:2"))
	jobs, err := s.Cluster.Client.BatchV1().Jobs(s.Namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=wipe"})
	require.NoError(t, err)
	require.Empty(t, jobs.Items)
}

func TestAResourceMayUseAFieldThatItsDefinitionGainsInTheSameRelease(t *testing.T) {
	s := onstage(t)
	release := func(field string) string {
		return s.apply("", `{apiVersion: $NAMESPACE.example.com/v1, kind: Topic, metadata: {name: orders}, spec: {`+field+`: 3}}`,
			`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: topics.$NAMESPACE.example.com},
      spec: {group: $NAMESPACE.example.com, scope: Namespaced, names: {kind: Topic, plural: topics}, versions: [{name: v1, served: true, storage: true,
      schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}, `+field+`: {type: integer}}}}}}}]}}`)
	}
	s.Run("run", release("partitions"))

	requireAll(t, s.Run("run", release("retries")).Output(), "the manifests change the definition of its kind", "Apply the change to topic/orders")
}
