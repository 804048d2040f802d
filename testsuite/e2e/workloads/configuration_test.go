package workloads_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// readAtStart has each pod read the ConfigMap settings once, as a kubelet does for envFrom. It returns a function that
// gives what the pods of a selector run on.
func (s *stage) readAtStart() (runOn func(selector string) []string) {
	var read sync.Map
	s.script("", sandbox.Script{Runtime: func(ctx context.Context, container *sandbox.Container) error {
		settings, err := s.Cluster.Client.CoreV1().ConfigMaps(s.Namespace).Get(ctx, "settings", metav1.GetOptions{})
		if err != nil {
			return err
		}
		read.Store(container.Pod.UID, settings.Data["value"])
		container.SetReady(true)
		<-ctx.Done()
		return nil
	}})
	return func(selector string) (values []string) {
		pods, err := s.Cluster.Pods(s.t.Context(), s.Namespace, selector)
		require.NoError(s.t, err)
		for _, pod := range pods {
			value, _ := read.Load(pod.UID)
			values = append(values, value.(string))
		}
		return values
	}
}

func TestARollbackRestoresConfigurationBeforeItRestartsPodsButNotPastAnIrreversibleTier(t *testing.T) {
	s := offstage(t)
	runOn := s.readAtStart()
	s.serve(configMap("settings", "first"), configMap("schema", "old"), inZone("a", 2), sandbox.Deployment("web", 2))
	entry := func(name, value string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {value: " + value + "}}"
	}
	s.Run("run", s.Plan(`
tiers:
  - {name: early, workloads: {namespace: $NAMESPACE, manifests: [`+entry("early", "kept")+`]}}
  - {name: schema, irreversible: true, workloads: {namespace: $NAMESPACE, manifests: [`+entry("schema", "new")+`]}}
  - {name: settings, workloads: {namespace: $NAMESPACE, manifests: [`+entry("settings", "second")+`, `+entry("added", "new")+`]}}
  - {name: db, workloads: {namespace: $NAMESPACE, selector: app=db, restart: true}}
  - {name: more, workloads: {namespace: $NAMESPACE, manifests: [`+entry("settings", "third")+`]}}
  - {name: web, workloads: {namespace: $NAMESPACE, selector: app=web, restart: true}}`))
	require.Equal(t, [][]string{{"second", "second"}, {"third", "third"}}, [][]string{runOn(db), runOn(web)})

	s.Start("rollback", s.Name).RequireExit(1)

	require.Equal(t, [][]string{{"first", "first"}, {"first", "first"}}, [][]string{runOn(db), runOn(web)})
	require.Equal(t, []string{"first", "absent", "new", "kept"},
		[]string{s.configValue("settings"), s.configValue("added"), s.configValue("schema"), s.configValue("early")})
	var last sandbox.Request
	for _, request := range append(s.requests("eviction"), s.requests("")...) {
		if request.IsWrite() && request.Resource != "events" && request.Time.After(last.Time) {
			last = request
		}
	}
	require.Equal(t, "delete added", last.Verb+" "+last.Name)
}

func TestATemplateIsNotRestoredWhileItsTiersConfigurationCannotBe(t *testing.T) {
	s := onstage(t, inZone("a", 1), configMap("settings", "old"))
	s.Run("run", s.tier("manifests: ["+s.manifests(inZone("a", 1, sandbox.Image("app:2")), configMap("settings", "new"))+"]"))
	_, err := s.Cluster.Client.CoreV1().ConfigMaps(s.Namespace).Update(t.Context(), configMap("settings", "hotfix"), metav1.UpdateOptions{})
	require.NoError(t, err)

	s.Start("rollback", s.Name).RequireExit(halted)

	require.Equal(t, "app:2", s.statefulSet("db-a").Spec.Template.Spec.Containers[0].Image)
}

func TestNoPodIsRestartedWhileAdmissionKeepsTheChangeInItsConfiguration(t *testing.T) {
	limit := func(secrets string) *corev1.ResourceQuota {
		quota := &corev1.ResourceQuota{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ResourceQuota"}, ObjectMeta: metav1.ObjectMeta{Name: "limit"}}
		quota.Spec.Hard = corev1.ResourceList{corev1.ResourceSecrets: resource.MustParse(secrets)}
		return quota
	}
	s := onstage(t, inZone("a", 1), limit("7"))
	s.Run("run", s.tier("manifests: ["+s.manifests(limit("8"))+"]", "\n  - {name: db, workloads: {namespace: $NAMESPACE, selector: app=db, restart: true}}"))
	s.Cluster.Mutate(t, s.Namespace, sandbox.StoreAs("7", "8"), "resourcequotas")

	requireAll(t, s.Start("rollback", s.Name).RequireExit(halted).Output(), "resourcequota/limit: still has the change")

	s.ref.Require(t, referee.DisruptedAtMost(db, 1))
}

func TestAManifestThatDriftsDuringAHoldIsAppliedAllTheSame(t *testing.T) {
	s := onstage(t, inZone("a", 1), configMap("settings", "wanted"))
	manifests := s.manifests(inZone("a", 1, sandbox.Image("app:2")), configMap("settings", "wanted"))
	run := s.Start("run", s.tier("manifests: ["+manifests+"]", "before: [{approval: go}]"))
	s.waitApproval()
	_, err := s.Cluster.Client.CoreV1().ConfigMaps(s.Namespace).Update(t.Context(), configMap("settings", "drifted"), metav1.UpdateOptions{})
	require.NoError(t, err)

	s.Run("approve", s.Name)

	run.RequireExit(0)
	require.Equal(t, "wanted", s.configValue("settings"))
}
