package display

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
)

var update = flag.Bool("update", false, "rewrite the golden files")

var now = time.Date(2026, time.March, 3, 10, 30, 0, 0, time.Local)

// golden compares text, without its colours, with a file in testdata.
func golden(t *testing.T, name, text string) {
	t.Helper()
	path := filepath.Join("testdata", name+".txt")
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(ansi.Strip(text)), 0o600))
	}
	expected, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, string(expected), ansi.Strip(text))
}

func ingesters() rollout.TierStatus {
	return rollout.TierStatus{
		Name: "ingesters", Phase: rollout.Active, Units: 12, Done: 5, Replaced: 5, WorkedSeconds: 100, Wave: "zone b",
		Waves: []rollout.WaveStatus{{Name: "zone a", Units: 4, Done: 4}, {Name: "zone b", Units: 4, Done: 1}, {Name: "zone c", Units: 4}},
		InFlight: []rollout.MoveStatus{
			{Summary: "Replace ingester-b-2 in zone b", WaitsFor: "the new pod to be ready"},
			{Summary: "Replace ingester-b-1 in zone b", WaitsFor: "the old pod to stop"},
		},
	}
}

func running() rollout.Status {
	return rollout.Status{
		Name: "shop-v42", State: rollout.Running, Reason: "rolling ingesters in eu-1, zone b", StartedAt: now.Add(-130 * time.Second),
		Clusters: []rollout.ClusterStatus{{Name: "eu-1", Tiers: []rollout.TierStatus{
			ingesters(), {Name: "api", Phase: rollout.Pending, Units: 1},
		}}},
	}
}

func halted() rollout.Status {
	status := running()
	status.State, status.Reason = rollout.Halted, "cluster eu-1, tier ingesters: pod/ingester-b-2: container app is crash-looping"
	status.Clusters[0].Tiers[0].InFlight, status.Clusters[0].Tiers[0].Failed = nil, true
	status.Since = now.Add(-20 * time.Second)
	status.StartedBy = rollout.Runner{By: "deploy-bot", Reason: "release 42", User: "runner", Host: "ci-7", CI: true, Commit: "4f2a91c0d3e7b6a5"}
	status.Changes = []rollout.ChangeStatus{{Tier: "ingesters", Clusters: []string{"eu-1"}, TargetChange: rollout.TargetChange{
		Namespace: "shop", Targets: []string{"statefulset/ingester-a", "statefulset/ingester-b"},
		Fields: []rollout.FieldChange{{Field: "containers[app].image", From: "app:1", To: "app:2"}, {Field: "containers[app].args"}},
	}}}
	status.Failures = []rollout.Failure{{
		Cluster: "eu-1", Tier: "ingesters", Object: "pod/ingester-b-2", Cause: "container app is crash-looping",
		Namespace: "shop", Node: "node-b-1", Images: []string{"app:2"},
		Evidence: []string{"last exit code 1", "log: panic: no such table"},
	}}
	status.Next = []string{"stagger rollback shop-v42", "stagger resume shop-v42 --skip-unit ingester-b-2"}
	status.Controls = []rollout.ControlRecord{{
		At: now.Add(-time.Minute), Verb: rollout.Approve, Control: rollout.Control{By: "oncall", Reason: "looks fine"}, Verdict: "approved first-zone",
	}}
	return status
}

// fleet has 200 clusters: 120 done, then some active, and the rest to come.
func fleet(active int) rollout.Status {
	status := running()
	status.Reason, status.Clusters = "rolling step world", nil
	status.Steps = []rollout.StepStatus{{Name: "canary", Phase: rollout.Done}, {Name: "world", Phase: rollout.Active}}
	for i := range 200 {
		tier := rollout.TierStatus{Name: "ingesters", Phase: rollout.Pending, Units: 12}
		if i < 120 {
			tier.Phase, tier.Done, tier.Replaced, tier.WorkedSeconds = rollout.Done, 12, 12, 240
		} else if i < 120+active {
			tier = ingesters()
		}
		status.Clusters = append(status.Clusters, rollout.ClusterStatus{Name: fmt.Sprintf("c-%03d", i), Tiers: []rollout.TierStatus{tier}})
	}
	status.Holds = []rollout.HoldStatus{
		{Cluster: "c-120", Tier: "ingesters", Approval: "first-zone", WaitsFor: "approval first-zone"},
		{Cluster: "c-121", Tier: "ingesters", Until: now.Add(4 * time.Minute), WaitsFor: "a soak of 10m"},
	}
	status.Next = []string{"stagger approve shop-v42 first-zone --cluster c-120"}
	return status
}

func shards() rollout.Status {
	tier := rollout.TierStatus{Name: "db", Phase: rollout.Active, Units: 768, Done: 301, Wave: "shard 100", MoreInFlight: 7}
	for i := range 256 {
		tier.Waves = append(tier.Waves, rollout.WaveStatus{Name: fmt.Sprintf("shard %d", i), Units: 3, Done: max(0, min(3, tier.Done-3*i))})
	}
	tier.InFlight = []rollout.MoveStatus{{Summary: "Replace tablet zone1-101", WaitsFor: "replication to catch up"}}
	status := running()
	status.Reason, status.Clusters[0].Tiers = "rolling db in eu-1, shard 100", []rollout.TierStatus{tier}
	return status
}
