package clusterapi

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"stagger.dev/stagger/activities/nodes/pool"
)

// decode reads an object as the provider reads it from its cache.
func decode[T any](t *testing.T, text string) T {
	t.Helper()
	var object unstructured.Unstructured
	require.NoError(t, json.Unmarshal([]byte(text), &object.Object))
	value, err := pool.Decode[T](&object)
	require.NoError(t, err)
	return value
}

// upgrade is a deployment of kubeadm at v1.35.0, like its control plane, with the outdated machine "old".
func upgrade(t *testing.T) state {
	return state{
		key: "fleet/workers",
		deployment: decode[machineDeployment](t, `{
			"metadata": {"generation": 2, "annotations": {"`+revisionAnnotation+`": "2"}},
			"spec": {"replicas": 1, "rollout": {"strategy": {"type": "OnDelete"}}, "template": {"spec": {
				"version": "v1.35.0", "failureDomain": "a", "infrastructureRef": {"name": "new"},
				"bootstrap": {"configRef": {"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "KubeadmConfigTemplate", "name": "join"}}}}},
			"status": {"observedGeneration": 2}}`),
		sets: []machineSet{
			decode[machineSet](t, `{"metadata": {"name": "first", "annotations": {"`+revisionAnnotation+`": "1", "`+disableCreateAnnotation+`": "true"}}}`),
			decode[machineSet](t, `{"metadata": {"name": "second", "annotations": {"`+revisionAnnotation+`": "2"}}}`),
		},
		machines:     []machine{decode[machine](t, `{"metadata": {"name": "old", "labels": {"`+setLabel+`": "first"}}, "spec": {"providerID": "id"}}`)},
		cluster:      decode[cluster](t, `{"metadata": {"namespace": "fleet", "name": "eu", "generation": 2}}`),
		controlPlane: decode[controlPlane](t, `{"spec": {"version": "v1.35.0"}, "status": {"version": "v1.35.0"}}`),
	}
}

func (s *state) setControlPlane(wanted, running string) {
	s.controlPlane.Spec.Version, s.controlPlane.Status.Version = wanted, running
}

func (s *state) setTopology(version string) {
	s.cluster.Spec.Topology.Version = version
	s.deployment.Metadata.Labels = map[string]string{topologyLabel: ""}
}

// finish makes the machine up to date.
func (s *state) finish() { s.machines[0].Metadata.Labels[setLabel] = "second" }

func judged(t *testing.T, s state, g goal) pool.Group {
	t.Helper()
	group, _, err := s.judge(g, pool.IndexNodes(&corev1.Node{Spec: corev1.NodeSpec{ProviderID: "id"}}))
	require.NoError(t, err)
	return group
}

// requireSays requires that a text has a part, or with "" that it is empty.
func requireSays(t *testing.T, text, part string) {
	t.Helper()
	if part == "" {
		require.Empty(t, text)
	}
	require.Contains(t, text, part)
}
