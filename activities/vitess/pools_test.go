package vitess

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPoolIsComparedWithThatOfItsShardsOwnPartitioning(t *testing.T) {
	spec := specOf(parse(t, `spec: {keyspaces: [{name: shop, partitionings: [
  {equal: {parts: 1, shardTemplate: {tabletPools: [{cell: a, type: replica, replicas: 5}]}}},
  {equal: {parts: 3, shardTemplate: {tabletPools: [{cell: a, type: replica, replicas: 3}]}}},
  {custom: {shards: [{keyRange: {end: "10"}, tabletPools: [{cell: a, type: replica, replicas: 2}]}]}}]}]}`, nil))
	for fields, shrinks := range map[string]bool{
		`{name: "-", tabletPools: [{cell: a, type: replica, replicas: 5}]}`:     false,
		`{name: "-", tabletPools: [{cell: a, type: replica, replicas: 6}]}`:     true,
		`{name: "55-aa", tabletPools: [{cell: a, type: replica, replicas: 2}]}`: false,
		`{name: "aa-", tabletPools: [{cell: a, type: replica, replicas: 4}]}`:   true,
		`{name: "-55", tabletPools: [{cell: a, type: rdonly, replicas: 1}]}`:    true,
		`{name: "-55", tabletPools: [{cell: a, type: rdonly, replicas: 0}]}`:    false,
		`{name: "-10", tabletPools: [{cell: a, type: replica, replicas: 3}]}`:   true,
		// The operator turns a whole shard down only once it is idle.
		`{name: "-80", tabletPools: [{cell: a, type: replica, replicas: 9}]}`: false,
	} {
		require.Equal(t, shrinks, len(spec.shrunk([]*custom{customShard(t, "shop", "spec: "+fields)})) > 0, fields)
	}
}
