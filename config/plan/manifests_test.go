package plan_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
)

func object(kind, name string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":%q,"metadata":{"name":%q}}`, kind, name)
}

func withManifests(manifests string) string {
	return withTier("workloads: {manifests: [" + manifests + "]}")
}

func decodeFolder(manifests string, texts ...string) (plan.Plan, error) {
	return plan.DecodeWithFiles([]byte(withManifests(manifests)), func(path string) (files []plan.File, err error) {
		if path != "k8s" {
			return nil, fmt.Errorf("open %s: no such file", path)
		}
		for i, text := range texts {
			files = append(files, plan.File{Name: fmt.Sprintf("k8s/%d.yaml", i), Text: []byte(text)})
		}
		return files, nil
	})
}

func TestPathsAndListsAreReplacedByTheirObjects(t *testing.T) {
	p, err := decodeFolder("k8s, "+object("Service", "d"),
		"---\r\n# Source: empty\r\n---\r\nkind: ConfigMap\r\napiVersion: v1\r\nmetadata: {name: a}\r\n---\r\n"+object("Service", "b"),
		`{"kind": "List", "items": [`+object("Service", "c")+"]}")
	require.NoError(t, err)
	var objects []string
	for _, manifest := range p.Tiers[0].Workloads.Manifests {
		objects = append(objects, string(manifest.Object))
	}
	assert.Equal(t, []string{object("ConfigMap", "a"), object("Service", "b"), object("Service", "c"), object("Service", "d")}, objects)

	encoded, err := p.Encode()
	require.NoError(t, err)
	assert.Equal(t, p, mustDecode(t, string(encoded)))
}

func TestAProblemInAFileNamesBothPlaces(t *testing.T) {
	_, err := decodeFolder("k8s", object("Service", "a"), object("Service", "b")+"\n---\n"+object("Secret", "c"))
	require.ErrorContains(t, err, "line 4: tiers[0].workloads.manifests[0]: k8s/1.yaml: line 3: a Secret can't be in a plan")
	_, err = decodeFolder("k8s", "# nothing")
	require.ErrorContains(t, err, `"k8s" holds no Kubernetes objects`)
	_, err = decodeFolder("elsewhere")
	require.ErrorContains(t, err, "manifests[0]: open elsewhere: no such file")
}

func TestBadManifestsAreRefused(t *testing.T) {
	const stored = "stored in the workflow's history"
	for manifests, want := range map[string]string{
		"k8s/":                "`stagger run`, which inlines it",
		"[a]":                 "must be a Kubernetes object, or the path",
		"{kind: Service}":     "needs apiVersion, kind and metadata.name",
		object("Secret", "a"): stored,
		"{kind: List, items: [{kind: List, items: [" + object("Secret", "a") + "]}]}":                                  "items[0].items[0]: a Secret",
		"{apiVersion: v1, kind: SecretList, items: [{data: {a: b}}]}":                                                  stored,
		"{apiVersion: a/v1, kind: B, metadata: {name: c}, spec: [{apiVersion: v1, kind: Secret, stringData: {a: b}}]}": stored,
		object("Service", "a") + "," + object("Service", "a"):                                                          "Service a is in the tier's manifests twice",
	} {
		t.Run(want, func(t *testing.T) { requireProblem(t, withManifests(manifests), want) })
	}
}

func TestAReferenceToASecretIsAllowed(t *testing.T) {
	p := mustDecode(t, withManifests("{apiVersion: a/v1, kind: Gateway, metadata: {name: b}, spec: {certificateRefs: [{kind: Secret, name: c}]}}"))
	assert.Len(t, p.Tiers[0].Workloads.Manifests, 1)
}

func TestTheInputOfKustomizeOrHelmGetsOneHint(t *testing.T) {
	for name, want := range map[string]string{"kustomization.yaml": "`kubectl kustomize`", "Chart.yaml": "`helm template --no-hooks`"} {
		_, err := plan.DecodeWithFiles([]byte(withManifests("k8s")), func(string) ([]plan.File, error) {
			return []plan.File{{Name: "k8s/a-patch.yaml", Text: []byte("spec: {}")}, {Name: "k8s/" + name, Text: []byte("name: a")}}, nil
		})
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "a-patch.yaml")
	}
}

func TestAGeneratedNameMayRepeatAndIsAlwaysPending(t *testing.T) {
	const job = "{apiVersion: batch/v1, kind: Job, metadata: {generateName: migrate-}}"
	p := mustDecode(t, withManifests(job+", "+job))
	assert.Len(t, p.Tiers[0].Workloads.Manifests, 2)
	assert.True(t, p.Tiers[0].Traits().AlwaysPending)
}

func TestAHookIsPartOfADeployUnlessAllItsEventsAreOthers(t *testing.T) {
	for annotations, want := range map[string]bool{
		`helm.sh/hook: pre-delete`:                               false,
		`helm.sh/hook: "test, post-rollback"`:                    false,
		`argocd.argoproj.io/hook: SyncFail`:                      false,
		`helm.sh/hook: "pre-delete,pre-upgrade"`:                 true,
		`argocd.argoproj.io/hook: PreSync`:                       true,
		`argocd.argoproj.io/hook: Skip, helm.sh/hook: post-next`: true,
	} {
		p := mustDecode(t, withManifests(object("Pod", "a")+", {apiVersion: v1, kind: Pod, metadata: {name: a, annotations: {"+annotations+"}}}"))
		hook, isHook := p.Tiers[0].Workloads.Manifests[1].Hook()
		require.True(t, isHook, annotations)
		assert.Equal(t, want, hook.PartOfDeploy(), annotations)
	}
}
