package vitess

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// custom builds an object of the operator's from its fields and its labels.
func custom(t *testing.T, fields string, labels map[string]string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(fields), &object.Object))
	object.SetLabels(labels)
	return object
}

func customShard(t *testing.T, keyspace, fields string) metav1.Object {
	return custom(t, fields, map[string]string{keyspaceLabel: keyspace})
}
