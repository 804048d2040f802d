package vitess

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// parse builds an object of the operator's from its fields and its labels.
func parse(t *testing.T, fields string, labels map[string]string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(fields), &object.Object))
	object.SetLabels(labels)
	return object
}

func customShard(t *testing.T, keyspace, fields string) *custom {
	return parse(t, fields, map[string]string{keyspaceLabel: keyspace})
}

func TestOrphansAreLeftOutAndNamed(t *testing.T) {
	kept := hierarchy{
		cells:     []*custom{parse(t, "{}", map[string]string{cellLabel: "near"})},
		keyspaces: []*custom{parse(t, `status: {orphanedShards: {"-": {reason: Serving}}}`, map[string]string{keyspaceLabel: "shop"})},
		shards:    []*custom{customShard(t, "shop", `spec: {name: "-80"}`)},
	}
	all := hierarchy{
		cells:     []*custom{kept.cells[0], parse(t, "metadata: {name: far}", map[string]string{cellLabel: "far"})},
		keyspaces: []*custom{kept.keyspaces[0], parse(t, "{}", map[string]string{keyspaceLabel: "old"})},
		shards:    []*custom{customShard(t, "shop", `spec: {name: "-"}`), kept.shards[0], customShard(t, "old", `spec: {name: "-80"}`)},
	}
	notes := all.dropOrphans(parse(t, "status: {orphanedCells: {far: {}}, orphanedKeyspaces: {old: {}}}", nil))
	require.Equal(t, kept, all)
	require.Len(t, notes, 4)
	require.Contains(t, notes[0], "vitesscell/far")
}

func TestAGatewaysStrategyIsJudgedWithItsDefaults(t *testing.T) {
	for fields, loses := range map[string]bool{
		"{}":                             false,
		"{replicas: 3}":                  false,
		"{replicas: 4}":                  true,
		"{autoscaler: {maxReplicas: 8}}": true,
		"{strategy: {type: Recreate}}":   true,
		"{strategy: {rollingUpdate: {maxUnavailable: 1}}}":              true,
		"{replicas: 9, strategy: {rollingUpdate: {maxUnavailable: 0}}}": false,
	} {
		require.Equal(t, loses, specOf(parse(t, "spec: {cells: [{gateway: "+fields+"}]}", nil)).Cells[0].Gateway.losesCapacity(), fields)
	}
}
