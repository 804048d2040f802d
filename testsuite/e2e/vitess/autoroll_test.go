package vitess_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
)

func TestUnderAutorollAnEditOfTheVitessClusterIsRolled(t *testing.T) {
	s := install(t, vitess.Layout{Operator: true, Shards: 2})
	s.Worker()
	s.Run("autoroll", "start", s.tier())
	require.NoError(t, vitess.Edit(t.Context(), s.Cluster, s.Namespace, `{"spec": {
		"images": {"vttablet": "`+next+`", "vtgate": "`+next+`"}, "globalLockserver": {"etcd": {"image": "etcd:1"}}}}`))
	s.reach(rollout.Completed)
	s.requireRuns(next)
	s.requireSafe(referee.RolledBefore(s.tablets, s.gates), referee.DisruptedAtMost(s.tablets, 6))

	require.NoError(t, vitess.Edit(t.Context(), s.Cluster, s.Namespace, `{"spec": {
		"images": {"vtgate": "vitess/lite:v24.0.2"}, "globalLockserver": {"etcd": {"image": "etcd:2"}}}}`))
	_, err := s.Cluster.WaitPods(t.Context(), s.Namespace, s.gates, 2, sandbox.Runs("vitess/lite:v24.0.2"))
	require.NoError(t, err)
	require.Contains(t, s.reach(rollout.Completed).Clusters[0].Tiers[0].Notes[0], "(etcd) has a pending change")
	s.requireSafe(referee.DisruptedAtMost(s.tablets, 6), referee.DisruptedAtMost(s.layout.Select("etcd"), 0))
}
