package workloads_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// manifests writes objects to a file, and returns its path.
func (s *stage) manifests(objects ...runtime.Object) string {
	s.t.Helper()
	var text strings.Builder
	for _, object := range objects {
		kinds, _, err := scheme.Scheme.ObjectKinds(object)
		require.NoError(s.t, err)
		object.GetObjectKind().SetGroupVersionKind(kinds[0])
		data, err := json.Marshal(object)
		require.NoError(s.t, err)
		fmt.Fprintf(&text, "---\n%s\n", data)
	}
	return s.File("manifests.yaml", text.String())
}

func configMap(name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"value": value}}
}

func (s *stage) configValue(name string) string {
	s.t.Helper()
	found, err := s.Cluster.Client.CoreV1().ConfigMaps(s.Namespace).Get(s.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "absent"
	}
	require.NoError(s.t, err)
	return found.Data["value"]
}

func TestAPatchIsRolledAndItsRollbackKeepsWhatOthersChangedSince(t *testing.T) {
	s := onstage(t, inZone("a", 2))
	before := s.statefulSet("db-a").Spec.Template

	s.Run("run", s.tier(`selector: app=db, patch: {spec: {template: {spec: {containers: [{name: sidecar, image: "proxy:1"}]}}}}`))
	s.requireOnly(db, "proxy:1", 2)
	s.patch("autoscaler", "statefulset/db-a", `{"spec":{"replicas":1}}`)
	s.Run("rollback", s.Name)

	require.Equal(t, before, s.statefulSet("db-a").Spec.Template)
	s.requireOnly(db, "app:1", 1)
}

func TestAJSONPatchIsAppliedOnceEvenIfThePlanIsReplaced(t *testing.T) {
	s := onstage(t, inZone("a", 2, sandbox.Template(func(template *corev1.PodTemplateSpec) { template.Spec.Containers[0].Args = []string{"serve"} })))
	s.script("app:1", sandbox.Script{HoldStart: true})
	patch := `selector: app=db, patch: [{op: add, path: /spec/template/spec/containers/0/args/-, value: "--fast"}]`

	s.Start("run", s.tier(patch))
	s.waitFor("the new pod to be available")
	run := s.Start("run", "--replace", s.tier(patch+", maxUnavailable: 2"))
	s.waitPods(db, 2, func(pod *corev1.Pod) bool { return len(pod.Spec.Containers[0].Args) > 1 })
	s.release()

	run.RequireExit(0)
	require.Equal(t, []string{"serve", "--fast"}, s.statefulSet("db-a").Spec.Template.Spec.Containers[0].Args)
	s.ref.Require(t, referee.ReplacedOnce(db))
	s.Run("rollback", s.Name)
	require.Equal(t, []string{"serve"}, s.statefulSet("db-a").Spec.Template.Spec.Containers[0].Args)
}

func TestManifestsApplySupportingObjectsFirstPruneNothingAndRollBack(t *testing.T) {
	s := onstage(t, inZone("a", 1), inZone("b", 1), configMap("settings", "old"), configMap("unlisted", "kept"))
	s.script("app:2", sandbox.Script{HoldStart: true})
	const ballast = "a value that must not travel with every activity"
	plan := s.tier("manifests: [" + s.manifests(
		inZone("a", 1, sandbox.Image("app:2")), inZone("b", 1, sandbox.Image("app:2")), sandbox.Deployment("web", 1),
		configMap("settings", "new"), configMap("added", ballast),
	) + "]")

	requireAll(t, s.Run("plan", plan).Stdout(), "- value: old", "+ value: new", "deployment/web")
	require.Equal(t, "old", s.configValue("settings"))
	run := s.Start("run", plan)
	s.waitPods(db, 1, sandbox.Runs("app:2"))
	require.Equal(t, "new", s.configValue("settings"))
	s.ref.Require(t, referee.Untouched("name=db-b"))
	s.release()
	run.RequireExit(0)
	s.requireOnly(web, "app:1", 1)
	carrying, activities := s.activitiesCarrying(ballast)
	require.LessOrEqual(t, carrying, 4, "of %d activities", activities)
	require.Greater(t, activities, 12)

	s.Run("rollback", s.Name)
	s.requireOnly(db, "app:1", 2)
	s.requireOnly(web, "", 0)
	require.Equal(t, []string{"old", "absent", "kept"}, []string{s.configValue("settings"), s.configValue("added"), s.configValue("unlisted")})
	s.ref.Require(t, referee.NoLitter(s.Name))
}

// activitiesCarrying counts the activities of the rollout's tiers, and those whose input has a text.
func (s *stage) activitiesCarrying(text string) (carrying, all int) {
	var walk func(workflow, run string)
	walk = func(workflow, run string) {
		events := s.Temporal.Client.GetWorkflowHistory(s.t.Context(), workflow, run, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		for events.HasNext() {
			event, err := events.Next()
			require.NoError(s.t, err)
			if child := event.GetChildWorkflowExecutionStartedEventAttributes().GetWorkflowExecution(); child != nil {
				walk(child.GetWorkflowId(), child.GetRunId())
			}
			if activity := event.GetActivityTaskScheduledEventAttributes(); activity != nil && workflow != s.Name {
				if all++; strings.Contains(string(activity.GetInput().GetPayloads()[0].GetData()), text) {
					carrying++
				}
			}
		}
	}
	walk(s.Name, "")
	return carrying, all
}

func TestACustomResourceIsJudgedByKstatusAndOutlivesARollback(t *testing.T) {
	s := onstage(t, sandbox.Deployment("web", 1))
	group := s.Namespace + ".example.com"
	custom := s.File("custom.yaml", `
apiVersion: `+group+`/v1
kind: Topic
metadata: {name: orders}
spec: {partitions: 3}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: topics.`+group+`}
spec:
  group: `+group+`
  scope: Namespaced
  names: {kind: Topic, plural: topics}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, default: {observedGeneration: 0}, x-kubernetes-preserve-unknown-fields: true}
      subresources: {status: {}}
`)
	topics := s.Cluster.Dynamic.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: "topics"}).Namespace(s.Namespace)

	run := s.Start("run", s.tier("manifests: ["+s.manifests(sandbox.Deployment("web", 1, sandbox.Image("app:2")))+", "+custom+"]"))
	s.waitFor("topic/orders to be ready")
	s.ref.Require(t, referee.Untouched(web))
	_, err := topics.Patch(t.Context(), "orders", types.MergePatchType, []byte(`{"status":{"observedGeneration":1}}`), metav1.PatchOptions{}, "status")
	require.NoError(t, err)
	run.RequireExit(0)

	s.Run("rollback", s.Name)
	left, err := topics.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.Len(t, left.Items, 1)
	requireAll(t, strings.Join(s.WaitState(s.Name, rollout.RolledBack).Left, " "), "customresourcedefinition/topics."+group, "topic/orders")
}

func TestNoWorkloadChangesUntilAMigrationIsSeenToSucceed(t *testing.T) {
	s := onstage(t, sandbox.Deployment("web", 1))
	job := `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate},
      spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: app, image: "app:fail"}]}}}}`

	run := s.Start("run", s.tier("manifests: ["+s.manifests(sandbox.Deployment("web", 1, sandbox.Image("app:2")))+", "+job+"]"))

	requireAll(t, run.RequireExit(halted).Output(), "job/migrate", "exited with code 1")
	background := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	require.NoError(t, s.Cluster.Client.BatchV1().Jobs(s.Namespace).Delete(t.Context(), "migrate", background))
	s.Run("resume", s.Name)
	s.waitHalt("it is gone, so run the plan again with --replace")

	pod := `{apiVersion: v1, kind: Pod, metadata: {name: migrate}, spec: {restartPolicy: Never, containers: [{name: app, image: "app:fail"}]}}`
	run = s.Start("run", "--replace", s.tier("manifests: [manifests.yaml, "+pod+"]"))
	requireAll(t, run.RequireExit(halted).Output(), "pod/migrate: has failed")
	s.ref.Require(t, referee.Untouched(web))
}

func TestARollbackDoesNotOverwriteWhatSomebodyElseHasPutInAConfigMap(t *testing.T) {
	s := onstage(t, configMap("settings", "old"))
	s.Run("run", s.tier("manifests: ["+s.manifests(configMap("settings", "new"))+"]"))
	_, err := s.Cluster.Client.CoreV1().ConfigMaps(s.Namespace).
		Update(t.Context(), configMap("settings", "hotfix"), metav1.UpdateOptions{FieldManager: "on-call"})
	require.NoError(t, err)

	requireAll(t, s.Start("rollback", s.Name).RequireExit(halted).Output(), "on-call", "a rollback would overwrite")

	require.Equal(t, "hotfix", s.configValue("settings"))
}

func TestEverythingIsDryRunBeforeTheFirstWrite(t *testing.T) {
	s := onstage(t, configMap("settings", "old"))
	invalid := sandbox.Deployment("web", 1)
	invalid.Spec.Template.Spec.Containers[0].Name = "Not A Name"

	run := s.Start("run", s.tier("manifests: ["+s.manifests(configMap("settings", "new"), invalid)+"]")).RequireExit(refused)

	requireAll(t, run.Output(), "deployment/web", "Not A Name")
	require.Equal(t, "old", s.configValue("settings"))
}

func TestExpectWritesNoTemplateWaitsForTheSyncAndRolls(t *testing.T) {
	s := onstage(t, acrossZones(3), sandbox.Deployment("web", 1))

	run := s.Start("run", s.tier(`selector: app, expect: {images: {app: "app:2"}}`))
	require.Equal(t, rollout.Waiting, s.waitFor("to be synced: container app has the image app:1, not app:2").State)
	s.ref.Require(t, referee.Untouched("app"))
	s.setImage("statefulset/db", "app:2")
	s.setImage("deployment/web", "app:2")

	requireAll(t, run.RequireExit(0).Output(), "Kubernetes rolls deployment/web as soon as it is synced")
	s.ref.Require(t, referee.OneZoneAtATime(db), referee.ReplacedOnce("app"))
	for _, request := range s.requests("") {
		require.False(t, request.IsWrite() && request.Resource != "events", "%s %s", request.Verb, request.URI)
	}
}
