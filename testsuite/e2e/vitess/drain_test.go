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

// In planetscale/vitess-operator#276 a drain kills primaries. Here every tablet is on the one node that is drained.
func TestADrainMovesTabletsOneAtATimeAndReparentsFirstThroughAKill(t *testing.T) {
	t.Parallel()
	cluster := sandbox.New(t, sandbox.Options{NoNodes: true})
	require.NoError(t, cluster.AddNode(t.Context(), sandbox.Node{Name: "old", Zone: "a", Labels: map[string]string{"pool": "old"}}))
	draining := harness.Suite{Rights: []string{"rbac.workloads=false,rbac.vitess=true,rbac.nodePools=true"}}
	s := installOn(t, draining.On(t, cluster).Use(suite.Temporal(t)), vitess.Layout{Shards: 2})
	require.NoError(t, cluster.AddNode(t.Context(), sandbox.Node{Name: "spare", Zone: "a"}))
	s.Settings(clouds.NewMetal(t, clouds.Site{Cluster: cluster, Name: s.Namespace}).Settings())

	demoted := s.stallAt(fake.Demoted)
	worker := s.Worker()
	s.Run("run", "--detach", s.Plan(`
tiers:
  - name: nodes
    nodePools:
      pools: [{name: old, inPlace: {selector: pool=old, action: reboot}}]
`))
	s.cutOff(demoted, worker)
	s.Worker()
	s.reach(rollout.Completed)
	s.ref.Require(t, referee.OneDownPerShard(s.tablets, "shard"), referee.ReplacedOnce(s.tablets))
	require.Empty(t, s.fake.Harm())
	require.GreaterOrEqual(t, len(s.fake.Reparents()), 2)
}
