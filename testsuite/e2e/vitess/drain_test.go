package vitess_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
	"stagger.dev/stagger/testsuite/vitess/fake"
)

// In planetscale/vitess-operator#276 a drain kills primaries. Here every tablet is on the one node that is drained. The
// preflight names the right that the guard lacks. Then the first rollout loses a reparent with its worker and is aborted, and the
// second loses one and goes on.
func TestADrainMovesTabletsOneAtATimeAndReparentsFirstThroughKills(t *testing.T) {
	t.Parallel()
	cluster := sandbox.New(t, sandbox.Options{NoNodes: true})
	require.NoError(t, cluster.AddNode(t.Context(), sandbox.Node{Name: "old", Zone: "a", Labels: map[string]string{"pool": "old"}}))
	draining := harness.Suite{Rights: []string{"rbac.workloads=false,rbac.nodePools=true"}}
	s := installOn(t, draining.On(t, cluster).Use(suite.Temporal(t)), vitess.Layout{Shards: 2, Operator: true})
	require.NoError(t, cluster.AddNode(t.Context(), sandbox.Node{Name: "spare", Zone: "a"}))
	s.Settings(clouds.NewMetal(t, clouds.Site{Cluster: cluster, Name: s.Namespace}).Settings())
	plan := s.Plan("tiers: [{name: nodes, nodePools: {pools: [{name: old, inPlace: {selector: pool=old, action: reboot}}]}}]")

	s.requireRefused(plan, "may not create pods/portforward in namespace "+s.Namespace)
	suite.Confine(t, cluster, s.Namespace+"-vitess")

	worker, demoted := s.Worker(), s.stallAt(fake.Demoted)
	s.Run("run", "--detach", plan)
	s.cutOff(demoted, worker)
	require.NoError(t, s.Temporal.Client.SignalWorkflow(t.Context(), s.Name, "", "abort", nil))
	worker = s.Worker()
	s.reach(rollout.Aborted)
	require.Len(t, s.fake.Reparents(), 1)

	promoted := s.stallAt(fake.Promoted)
	s.Run("run", "--detach", plan)
	s.cutOff(promoted, worker)
	s.Worker()
	s.reach(rollout.Completed)
	s.ref.Require(t, referee.OneDownPerShard(s.tablets, s.layout.Label("shard")), referee.DisruptedAtMost(s.tablets, 6))
	require.Empty(t, s.fake.Harm())
}
