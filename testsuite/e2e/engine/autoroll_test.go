package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestAutorollRollsTheEditThatFollowsAnAbortedOne(t *testing.T) {
	s, ref := served(t, 1)
	s.Run("autoroll", "start", s.Plan(`
tiers:
  - name: ingesters
    workloads: {namespace: $NAMESPACE, names: [statefulset/ingester-a]}
    before: [{approval: go}]
`))
	require.NoError(t, s.Cluster.SetImage(t.Context(), s.Namespace, "statefulset/ingester-a", "app:2"))
	aborted := waitApproval(s, "go").ID
	s.Run("abort", s.Name)
	s.WaitState(s.Name, rollout.Aborted)

	require.NoError(t, s.Cluster.SetImage(t.Context(), s.Namespace, "statefulset/ingester-a", "app:3"))
	s.WaitStatus(s.Name, func(status rollout.Status) bool { return status.ID != aborted && len(status.Holds) == 1 })
	s.Run("autoroll", "stop", s.Name)
	s.Run("approve", s.Name)

	s.WaitState(s.Name, rollout.Completed)
	_, err := s.Cluster.WaitPods(t.Context(), s.Namespace, ingesters, 1, sandbox.IsReady, sandbox.Runs("app:3"))
	require.NoError(t, err)
	require.Equal(t, []string{"ingester-a-0"}, ref.Seen(t).Disrupted(ingesters))
}

func TestAutorollRefusesAPlanThatIsAlwaysPending(t *testing.T) {
	s, _ := served(t, 1)
	plan := s.Plan("tiers: [{name: api, workloads: {namespace: $NAMESPACE, names: [deployment/api], restart: true}}]")
	require.Contains(t, s.Start("autoroll", "start", plan).RequireExit(2).Output(), "always pending")
}
