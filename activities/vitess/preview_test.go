package vitess

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// requireSays checks that a preview has exactly one line, or none for "". A problem is written "refuses: ...".
func requireSays(t *testing.T, preview rollout.Preview, want, name string) {
	t.Helper()
	lines := preview.Warnings
	text, refuses := strings.CutPrefix(want, "refuses: ")
	if refuses {
		lines = preview.Problems
	} else {
		require.Empty(t, preview.Problems, name)
	}
	if want == "" {
		require.Empty(t, lines, name)
		return
	}
	require.Len(t, lines, 1, name)
	require.Contains(t, lines[0], text, name)
}

func TestThePreflightOfAPatchToAVitessCluster(t *testing.T) {
	const pool = "/spec/keyspaces/0/partitionings/0/equal/shardTemplate/tabletPools/0"
	cluster := parse(t, `{kind: VitessCluster, spec: {cells: [{name: one}], keyspaces: [{name: k, partitionings: [
  {equal: {parts: 1, shardTemplate: {tabletPools: [{cell: one, type: replica, replicas: 3}]}}}]}]}}`, nil)
	snap := &snapshot{gatePods: []*corev1.Pod{podNamed("gate")}}
	snap.hierarchy.shards = []*custom{customShard(t, "k", `spec: {name: "-", tabletPools: [{cell: one, type: replica, replicas: 3}]}`)}
	for patch, want := range map[string]string{
		`[{"op": "add", "path": "` + pool + `/replicas", "value": 4}]`:           "",
		`[{"op": "add", "path": "` + pool + `/replicas", "value": 2}]`:           "refuses: shrinks the replica pool of shard k/-",
		`[{"op": "add", "path": "` + pool + `/externalDatastore", "value": {}}]`: "refuses: tablets over an external MySQL",
		`[{"op": "remove", "path": "/spec/keyspaces/0"}]`:                        "refuses: the patch drops keyspace k",
		`{"spec": {"cells": [{"name": "two"}]}}`:                                 "refuses: the patch drops cell one",
		`{"spec": {"cells": [{"name": "one", "gateway": {"replicas": 4}}]}}`:     "refuses: would stop before their successors are ready",
		`{"spec": {"updateStrategy": {"type": "Immediate"}}}`:                    "refuses: the patch sets updateStrategy Immediate",
	} {
		after, err := patched(cluster, plan.Document(patch))
		require.NoError(t, err)
		var preview rollout.Preview
		checkClusterSpec(&preview, tier{}, specOf(cluster), specOf(after))
		checkSnapshot(&preview, tier{}, snap, foreseen{spec: specOf(after)})
		requireSays(t, preview, want, patch)
	}
}

func TestThePreflightOfVersions(t *testing.T) {
	for change, want := range map[[3]string]string{
		{"vttablet", "lite:v23.0.1", "lite:v24.0.0"}: "",
		{"vtgate", "lite:v22.0.1", "lite:v24.0.0"}:   "refuses: more than one major version",
		{"vtctld", "lite:v24.0.0", "lite:v22.0.1"}:   "refuses: more than one major version",
		{"vttablet", "lite:v24.0.0", "lite:latest"}:  "don't tell whether a major version is skipped",
		{"sidecar", "proxy:v1.0.0", "proxy:v9.0.0"}:  "",
		{"mysqld", "mysql:8.0.40", "mysql:8.0.41"}:   "",
		{"mysqld", "mysql:8.0.40", "mysql:8.4.2"}:    "MySQL goes from 8.0.40 to 8.4.2, which is irreversible",
		{"mysqld", "mysql:8.0.30", "mysql:8.0.40"}:   "MySQL goes from 8.0.30 to 8.0.40, which is irreversible",
		{"mysqld", "mysql:8.0.40", "mysql:newer"}:    "don't tell whether MySQL changes its series",
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: change[0], Image: change[1]}}}}
		var preview rollout.Preview
		checkVersions(&preview, []*corev1.Pod{pod}, func(*corev1.Pod, string) string { return change[2] })
		requireSays(t, preview, want, fmt.Sprint(change))
	}
}

func TestThePreflightOfTabletsThatAreNotTheTiers(t *testing.T) {
	for name, c := range map[string]struct {
		hostname            string
		ownShard, inCluster bool
		want                string
	}{
		"a stopped one fails reparents":    {ownShard: true, want: "refuses: DeleteTablets"},
		"but only in its own shard":        {},
		"one outside the cluster":          {hostname: "far", want: "refuses: far, which is no pod of cluster"},
		"one that the selector leaves out": {hostname: "near", ownShard: true, inCluster: true, want: "refuses: widen the selector"},
		"one of another shard":             {hostname: "near", inCluster: true, want: "leaves alone"},
	} {
		var preview rollout.Preview
		checkForeignTablet(&preview, tier{}, shard.Record{Hostname: c.hostname}, c.ownShard, c.inCluster)
		requireSays(t, preview, c.want, name)
	}

	a := newShard("a")
	a.reading.Records[1].Hostname = ""
	extra := shard.Record{Alias: "extra", Shard: shardA}
	foreign, _ := foreignTablets(append(a.reading.Records, extra), []*group{a.group})
	require.Equal(t, []shard.Record{extra}, foreign, "a restarting pod accounts for one record")
}

func TestThePreflightOfAShard(t *testing.T) {
	crossCell := func(a *testShard) { a.reading.Durability = "cross_cell" }
	for name, c := range map[string]struct {
		edit func(*testShard)
		want string
	}{
		"a healthy one":          {func(*testShard) {}, ""},
		"one with no acker":      {crossCell, "refuses: the last semi-sync acker"},
		"unless that is allowed": {func(a *testShard) { crossCell(a); a.rules.AllowBlockedWrites = true }, "writes will stop"},
		"or it does not roll":    {func(a *testShard) { crossCell(a); a.replace(0, 1, 2) }, ""},
		"one with no primary":    {func(a *testShard) { a.promote("") }, "refuses: it has no primary"},
		"one that lags":          {func(a *testShard) { a.lag(1) }, "is not healthy"},
		"a drained tablet":       {func(a *testShard) { a.reading.Records[1].Type = "DRAINED" }, "may put it back into service"},
	} {
		a := newShard("a")
		c.edit(a)
		var preview rollout.Preview
		checkShard(&preview, a.group, a.assess())
		requireSays(t, preview, c.want, name)
	}
}

func TestAPlansCooldownGoesBelowTheGatesOnlyOnPurpose(t *testing.T) {
	for _, c := range []struct{ planned, ofGates, want time.Duration }{
		{0, 0, 0}, {0, time.Minute, 65 * time.Second}, {time.Minute, time.Minute, 65 * time.Second},
		{time.Second, time.Minute, time.Second}, {time.Hour, time.Minute, time.Hour},
	} {
		require.Equal(t, c.want, tier{spec: plan.Vitess{BufferCooldown: plan.Duration(c.planned)}}.cooldown(c.ofGates), c)
	}
}
