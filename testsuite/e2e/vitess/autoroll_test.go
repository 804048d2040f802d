package vitess_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
)

func TestUnderAutorollAnEditOfTheVitessClusterIsRolled(t *testing.T) {
	s := install(t, vitess.Layout{Operator: true})
	s.Worker()
	s.Run("autoroll", "start", s.tier())
	require.NoError(t, vitess.Edit(t.Context(), s.Cluster, s.Namespace, `{"spec": {
		"images": {"vttablet": "`+next+`", "vtgate": "`+next+`"}, "globalLockserver": {"etcd": {"image": "etcd:1"}}}}`))
	s.reach(rollout.Completed)
	s.requireRuns(next)
	s.requireSafe(referee.RolledBefore(s.tablets, s.gates), referee.DisruptedAtMost(s.tablets, 3))

	require.NoError(t, vitess.Edit(t.Context(), s.Cluster, s.Namespace, `{"spec": {
		"images": {"vtgate": "vitess/lite:v24.0.2"}, "globalLockserver": {"etcd": {"image": "etcd:2"}}}}`))
	_, err := s.Cluster.WaitPods(t.Context(), s.Namespace, s.gates, 2, sandbox.Runs("vitess/lite:v24.0.2"))
	require.NoError(t, err)
	require.Contains(t, s.reach(rollout.Completed).Clusters[0].Tiers[0].Notes[0], "(etcd) has a pending change")
	s.requireSafe(referee.DisruptedAtMost(s.tablets, 3), referee.DisruptedAtMost(s.layout.Select("etcd"), 0))
}

const later = "vitess/lite:v24.0.2"

func TestUnderAutorollAFixAndAnEditInMidRollReplaceTheRolloutWithTheGatesHeld(t *testing.T) {
	s := install(t, vitess.Layout{Operator: true, Shards: 2})
	edit := func(tablets, gates string) {
		patch := fmt.Sprintf(`{"spec": {"images": {"vttablet": %q, "vtgate": %q}}}`, tablets, gates)
		require.NoError(t, vitess.Edit(t.Context(), s.Cluster, s.Namespace, patch))
	}
	s.Worker()
	s.Run("autoroll", "start", s.tier("maxParallelShards: 2"))
	edit("vitess/lite:crash", next)
	halted := s.reach(rollout.Halted)
	require.Contains(t, halted.Reason, "crash-looping")

	edit("vitess/lite:v26.0.0", next)
	s.WaitStatus(s.Name, func(status rollout.Status) bool {
		return strings.Contains(fmt.Sprint(status.Failures), "more than one major version")
	})
	require.Len(t, s.ref.Seen(t).Disrupted(""), 1)

	edit(next, next)
	_, err := s.Cluster.WaitPods(t.Context(), s.Namespace, s.tablets, 1, sandbox.Runs(next))
	require.NoError(t, err)
	edit(later, later)
	s.WaitStatus(s.Name, func(status rollout.Status) bool { return len(status.Controls) == 2 })
	status := s.reach(rollout.Completed)
	require.Equal(t, halted.ID, status.ID)
	require.Empty(t, status.Left)
	s.requireRuns(later)
	s.requireSafe(referee.RolledBefore(s.tablets, s.gates))
	require.Len(t, s.ref.Seen(t).Disrupted(s.gates), 2)
	gates, resumed := s.gateDeployment(), 0
	require.False(t, gates.Spec.Paused)
	for event := range s.ref.Seen(t).Replay() {
		before, _ := event.Previous.(*appsv1.Deployment)
		if after, _ := event.Object.(*appsv1.Deployment); before != nil && before.UID == gates.UID && before.Spec.Paused && !after.Spec.Paused {
			resumed++
		}
	}
	require.Equal(t, 1, resumed, "the gates stay paused through each replacement")
}

// The test above replaces a rollout under the operator.
func TestAReplacedPlanRollsTheTabletsBeforeAnyGate(t *testing.T) {
	s := install(t, vitess.Layout{})
	s.Worker()
	s.Run("run", "--detach", s.plan(next, next, "-betweenUnits: [{approval: go}]"))
	s.reachHold()
	require.Len(t, s.ref.Seen(t).Disrupted(""), 1)

	s.Run("run", "--detach", "--replace", s.plan(later, later))
	require.Empty(t, s.reach(rollout.Completed).Left)
	s.requireRuns(later)
	s.requireSafe(referee.RolledBefore(s.tablets, s.gates), referee.DisruptedAtMost(s.tablets, 4))
	require.Len(t, s.fake.Reparents(), 1)
	require.False(t, s.gateDeployment().Spec.Paused)
}
