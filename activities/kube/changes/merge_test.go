package changes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"stagger.dev/stagger/rollout"
)

func asJSON(t *testing.T, text string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	return data
}

// withSpec returns a Deployment with a spec, whose parts belong to managers as their entries of managedFields say.
func withSpec(t *testing.T, spec string, managers map[string]string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(t, object.UnmarshalJSON(asJSON(t, "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: "+spec+"}")))
	var entries []metav1.ManagedFieldsEntry
	for manager, fields := range managers {
		entry := metav1.ManagedFieldsEntry{Manager: manager, APIVersion: "apps/v1", FieldsV1: &metav1.FieldsV1{}}
		entry.FieldsV1.SetRawBytes(asJSON(t, `{"f:spec": `+fields+"}"))
		entries = append(entries, entry)
	}
	object.SetManagedFields(entries)
	return object
}

func TestAMergeDropsWhatADeploySetAndKeepsWhatOthersDid(t *testing.T) {
	const (
		a = `'k:{"name":"A"}': {".": {}, "f:name": {}, "f:value": {}}`
		b = `'k:{"name":"B"}': {".": {}, "f:name": {}, "f:value": {}}`
	)
	type managers = map[string]string
	for behaviour, c := range map[string]struct {
		live           string
		managers       managers
		manifest, want string
	}{
		"a variable of Helm's goes": {
			`{env: [{name: A, value: a}, {name: B, value: b}]}`, managers{"helm": `{"f:env": {` + a + `, ` + b + `}}`},
			`{env: [{name: B, value: c}]}`, `{env: [{name: B, value: c}]}`,
		},
		"one that was set by hand stays when the list goes": {
			`{env: [{name: A, value: a}, {name: B, value: b}]}`, managers{"helm": `{"f:env": {` + a + `}}`, "kubectl-set": `{"f:env": {` + b + `}}`},
			`{env: null}`, `{env: [{name: B, value: b}]}`,
		},
		"what admission added keeps its position": {
			`{env: [{name: X, value: x}, {name: A, value: a}]}`, managers{"helm": `{"f:env": {` + a + `}}`},
			`{env: [{name: A, value: a}]}`, `{env: [{name: X, value: x}, {name: A, value: a}]}`,
		},
		"a variable may come twice": {
			`{env: [{name: A, value: a}]}`, managers{"stagger": `{"f:env": {` + a + `}}`},
			`{env: [{name: A, value: a}, {name: A, value: b}]}`, `{env: [{name: A, value: a}, {name: A, value: b}]}`,
		},
		"and then once again": {
			`{env: [{name: A, value: a}, {name: A, value: b}]}`, managers{"stagger": `{"f:env": {'k:{"name":"A"}': {}}}`},
			`{env: [{name: A, valueFrom: {}}]}`, `{env: [{name: A, valueFrom: {}}]}`,
		},
		"a probe changes its handler, and keeps its defaults": {
			`{probe: {httpGet: {port: 80, scheme: HTTP}, timeout: 1}}`, managers{"helm": `{"f:probe": {"f:httpGet": {"f:port": {}}}}`},
			`{probe: {tcpSocket: {port: 80}}}`, `{probe: {tcpSocket: {port: 80}, timeout: 1}}`,
		},
		"a port keeps what was allocated, though the manifest has no protocol": {
			`{ports: [{port: 53, protocol: TCP, nodePort: 1}, {port: 53, protocol: UDP, nodePort: 2}]}`,
			managers{"helm": `{"f:ports": {'k:{"port":53,"protocol":"TCP"}': {".": {}, "f:port": {}}, 'k:{"port":53,"protocol":"UDP"}': {".": {}, "f:port": {}}}}`},
			`{ports: [{port: 53}]}`, `{ports: [{port: 53, protocol: TCP, nodePort: 1}]}`,
		},
		"a value with no parts goes as a whole": {
			`{args: [a, b], nodeSelector: {a: b}}`, managers{"kubectl-edit": `{"f:args": {}, "f:nodeSelector": {}}`},
			`{args: [c], nodeSelector: {c: d}}`, `{args: [c], nodeSelector: {c: d}}`,
		},
		"whoever created a workload has deployed it": {
			`{selector: {a: b}, minReadySeconds: 5}`, managers{"Terraform": `{"f:selector": {}, "f:minReadySeconds": {}}`},
			`{selector: {a: b}}`, `{selector: {a: b}}`,
		},
	} {
		got := merged(withSpec(t, c.live, c.managers), withSpec(t, c.manifest, nil))
		assert.JSONEq(t, string(asJSON(t, c.want)), string(rollout.Pack(got.Object["spec"])), behaviour)
	}
}

func TestAManifestStopsNoPodByWhatItLeavesOut(t *testing.T) {
	const restarted = `template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: then}}}`
	for behaviour, c := range map[string]struct {
		manifest   string
		autoscaled bool
		want       string
	}{
		"it names nothing":        {`{template: {metadata: {annotations: null}}}`, false, `{replicas: 8, strategy: {type: Recreate}, ` + restarted + `}`},
		"what it names counts":    {`{replicas: 1, strategy: {rollingUpdate: {}}}`, false, `{replicas: 1, strategy: {rollingUpdate: {}}, ` + restarted + `}`},
		"but not over autoscaler": {`{replicas: 1}`, true, `{replicas: 8, strategy: {type: Recreate}, ` + restarted + `}`},
	} {
		manifest := withSpec(t, c.manifest, nil)
		carryOver(withSpec(t, `{replicas: 8, minReadySeconds: 5, strategy: {type: Recreate}, `+restarted+`}`, nil), manifest, c.autoscaled)
		assert.JSONEq(t, string(asJSON(t, c.want)), string(rollout.Pack(manifest.Object["spec"])), behaviour)
	}
}
