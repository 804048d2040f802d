package vitess

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/vitess/shard"
)

func TestVersionsAreReadFromTags(t *testing.T) {
	for image, want := range map[string]int{
		"vitess/lite:v24.0.4": 24, "registry:5000/vitess/lite:23.0.0-percona80@sha256:ab": 23, "registry:5000/lite": 0, "lite:latest": 0,
	} {
		require.Equal(t, want, vitessMajor(image), image)
	}
	for image, want := range map[string]string{
		"mysql:8.4.2": "8.4", "percona/percona-server:8.0": "8.0", "vitess/lite:v24.0.0-mysql84": "8.4", "vitess/lite:v24.0.0": "", "lite:24.0.0": "",
	} {
		require.Equal(t, want, seriesOf(tagOf(image)), image)
	}
}

func TestAPodWhoseTabletIsDownGoesToAShardThatLacksOne(t *testing.T) {
	a, b, c := shard.Name{Shard: "a"}, shard.Name{Shard: "b"}, shard.Name{Shard: "c"}
	pod := func(name string, owner types.UID) tenant { return tenant{&shard.Pod{Name: name}, owner} }
	homes := map[string]shard.Name{"wide-0": a, "wide-1": b}
	guessShards([]tenant{pod("wide-0", "wide"), pod("wide-1", "wide"), pod("wide-2", "wide"), pod("lone-0", "lone"), pod("new-0", "new")},
		homes, []shard.Record{{Shard: c}, {Shard: b}})
	require.Equal(t, map[string]shard.Name{"wide-0": a, "wide-1": b, "wide-2": b, "lone-0": c}, homes)
}
