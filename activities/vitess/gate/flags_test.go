package gate_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/vitess/gate"
	"stagger.dev/stagger/activities/vitess/shard"
)

func TestFlagsAreReadInEverySpelling(t *testing.T) {
	for _, arguments := range [][]string{
		{"vtgate", "--cell=a", "--enable_buffer=true", "--buffer_min_time_between_failovers=20s"},
		{"vtgate", "-cell", "a", "--enable-buffer", "--buffer-min-time-between-failovers", "20s"},
		{"sh", "-c", "exec vtgate --cell=\"a\" \\\n --enable-buffer \\\n --buffer-min-time-between-failovers='20s'"},
	} {
		config := gate.Parse(arguments)
		require.Equal(t, []string{"a"}, config.Cells)
		require.Equal(t, 20*time.Second, config.Cooldown)
		require.True(t, config.Buffers(shard.Name{Keyspace: "any", Shard: "-"}))
	}
}

func TestAGateBuffersOnlyWhatItIsToldTo(t *testing.T) {
	shop := shard.Name{Keyspace: "shop", Shard: "-80"}
	for line, want := range map[string]bool{
		"":                      false,
		"--enable-buffer=false": false,
		"--enable-buffer --buffer-keyspace-shards=other,shop": true,
		"--enable-buffer --buffer-keyspace-shards=shop/-80":   true,
		"--enable-buffer --buffer-keyspace-shards=shop/80-":   false,
	} {
		config := gate.Parse([]string{line})
		require.Equal(t, want, config.Buffers(shop), line)
		require.Equal(t, time.Minute, config.Cooldown)
	}
}
