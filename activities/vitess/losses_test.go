package vitess

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/vitess/gate"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func oneGate(flags string) map[string]gate.Config {
	return map[string]gate.Config{"gate": gate.Parse([]string{flags})}
}

func TestGatesMustBufferForAsLongAsTheOperatorsDo(t *testing.T) {
	for _, c := range []struct{ gate, tablet, want string }{
		{gate: "--enable_buffer=true --buffer_max_failover_duration=10s"},
		{gate: "--enable-buffer"},
		{gate: "--keyspaces-to-watch=other"},
		{gate: "", want: "refuses: don't buffer every shard for 10s: gate; accept that with allowUnbufferedReparents: true"},
		{gate: "--enable-buffer --buffer-keyspace-shards=other", want: "refuses: don't buffer"},
		{gate: "--enable-buffer --buffer-window=2s", want: "refuses: --buffer_window=10s --buffer_max_failover_duration=10s"},
		{gate: "--enable-buffer", tablet: "--shutdown_grace_period=30s", want: "refuses: for 37s"},
	} {
		a := newShard("a").assess()
		a.gates = oneGate(c.gate)
		primary := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "vttablet", Args: []string{c.tablet}}}}}
		var preview rollout.Preview
		lossChecker{preview: &preview}.checkBuffers(a, primary)
		requireSays(t, preview, c.want, c.gate)
	}
}

func TestGatesThatCutConnectionsAreRefusedUnlessThePlanAcceptsThat(t *testing.T) {
	drain := rollout.Request{Tier: plan.Tier{NodePools: &plan.NodePools{}}}
	for name, c := range map[string]struct {
		flags string
		tier  tier
		want  string
	}{
		"one that drains": {flags: "--mysql-server-drain-onterm"},
		"one that cuts":   {want: "refuses: accept that with allowCutConnections: true, or mend it for good: give the gates --mysql-server-drain-onterm=true"},
		"in a drain":      {tier: tier{Request: drain}, want: "refuses: allowCutConnections: true under drain.vitess"},
		"accepted":        {tier: tier{spec: plan.Vitess{AllowCutConnections: true}}, want: "as allowCutConnections accepts"},
	} {
		var preview rollout.Preview
		lossChecker{preview: &preview, tier: c.tier}.checkDrains(oneGate(c.flags))
		requireSays(t, preview, c.want, name)
	}
}

func TestAGatesOnlyReplicaIsNotRestarted(t *testing.T) {
	const near = "--cell=a --cells-to-watch=a,b"
	for name, c := range map[string]struct {
		// cells has those of the primary and of its two replicas.
		cells, gate string
		regions     shard.Regions
		edit        func(*testShard)
		want        string
	}{
		"two in its cell":                     {cells: "a a a", gate: near},
		"one in its cell":                     {cells: "b a b", gate: near, want: "refuses: its REPLICA reads in cell a will fail"},
		"another under the same alias":        {cells: "b a b", gate: near, regions: shard.Regions{{"a", "b"}}},
		"which it does not watch":             {cells: "b a b", gate: "--cell=a", regions: shard.Regions{{"a", "b"}}, want: "refuses: REPLICA"},
		"a gate for primaries":                {cells: "b a b", gate: near + " --allowed-tablet-types=primary"},
		"one that is dead already":            {cells: "b a b", gate: near, edit: func(a *testShard) { a.pods[1].Hopeless = true }},
		"one that is up to date":              {cells: "b a b", gate: near, edit: func(a *testShard) { a.replace(1) }},
		"but has to take the primary's place": {cells: "a a b", gate: near, edit: func(a *testShard) { a.replace(1) }, want: "refuses: REPLICA"},
		"its only rdonly tablet": {
			cells: "b b a", gate: near, edit: func(a *testShard) { a.reading.Records[2].Type = shard.ReadOnly }, want: "refuses: its RDONLY reads",
		},
	} {
		s := newShard("a")
		for i, cell := range strings.Fields(c.cells) {
			s.reading.Records[i].Cell = cell
		}
		if c.edit != nil {
			c.edit(s)
		}
		a := s.assess()
		a.gates = oneGate(c.gate)
		var preview rollout.Preview
		lossChecker{preview: &preview}.checkReaders(a, c.regions)
		requireSays(t, preview, c.want, name)
	}
}

func TestTheRemedyAppliesToEveryCellAndKeepsWhatItHas(t *testing.T) {
	cluster := parse(t, `{kind: VitessCluster, spec: {cells: [{name: bare}, {name: tuned, gateway: {terminationGracePeriodSeconds: 300,
  extraFlags: {onterm-timeout: 1s, other: kept}, lifecycle: {preStop: {exec: {command: [own]}}}}}]}}`, nil)
	_, quoted, _ := strings.Cut(gateRemedies{spec: specOf(cluster)}.drain(), " -p ")
	after, err := patched(cluster, plan.Document(strings.Trim(quoted, "'")))
	require.NoError(t, err)
	require.JSONEq(t, `{"cells": [
  {"name": "bare", "gateway": {"terminationGracePeriodSeconds": 90, "lifecycle": {"preStop": {"exec": {"command": ["sleep", "5"]}}},
    "extraFlags": {"mysql-server-drain-onterm": "true", "onterm_timeout": "60s"}}},
  {"name": "tuned", "gateway": {"terminationGracePeriodSeconds": 300, "lifecycle": {"preStop": {"exec": {"command": ["own"]}}},
    "extraFlags": {"mysql-server-drain-onterm": "true", "onterm-timeout": "60s", "other": "kept"}}}]}`, string(rollout.Pack(after.Object["spec"])))
}

func TestTheRemedyForBuffersCoversEveryShardAndShortensNothing(t *testing.T) {
	cluster := parse(t, `{kind: VitessCluster, spec: {cells: [{name: a, gateway: {extraFlags: {
  buffer_keyspace_shards: other, buffer_window: 1s, buffer_max_failover_duration: 1m}}}]}}`, nil)
	_, quoted, _ := strings.Cut(gateRemedies{spec: specOf(cluster)}.buffer(operatorsBuffer), " -p ")
	after, err := patched(cluster, plan.Document(strings.Trim(quoted, "'")))
	require.NoError(t, err)
	require.Equal(t, map[string]string{
		"enable_buffer": "true", "buffer_keyspace_shards": "", "buffer_window": "10s", "buffer_max_failover_duration": "1m",
	}, specOf(after).Cells[0].Gateway.ExtraFlags)
}

func TestAnAdvisedPatchIsOneWordOfTheShell(t *testing.T) {
	require.Contains(t, tier{}.patchCommand(set("/a", "'; b")), `"value":"'\''; b"}]'`)
}

func TestWhichChangesReachTheGates(t *testing.T) {
	for change, want := range map[[2]string]bool{
		{"vttablet", "lite:v24.0.1"}: false, {"vtgate", "lite:v24.0.1"}: true, {"mysqld", "mysql:8.4.3"}: true, {"mysqld", "lite:v24.0.1"}: false,
	} {
		snap := newSnapshot()
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: change[0], Image: "old"}}}}
		snap.tabletPods["pod"], snap.gatePods = pod, []*corev1.Pod{pod}
		imageOf := func(*corev1.Pod, string) string { return change[1] }
		require.Equal(t, want, gatesWillRoll(tier{spec: plan.Vitess{VitessCluster: "shop"}}, snap, imageOf), change)
	}
}
