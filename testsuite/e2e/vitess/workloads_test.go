package vitess_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/vitess"
	"stagger.dev/stagger/testsuite/vitess/fake"
)

// workloadsPlan gives the tablets a new image in a workloads tier, which knows of Vitess only through the guard.
func (s *site) workloadsPlan() string {
	var names []string
	for _, shard := range vitess.ShardNames(s.layout.Shards) {
		names = append(names, "statefulset/"+tabletSet(shard))
	}
	return s.Plan(`tiers: [{name: db, workloads: {namespace: $NAMESPACE, names: [` + strings.Join(names, ", ") + `], ` +
		`images: {vttablet: "` + next + `"}}}]`)
}

// The first kill leaves no trace in the topology, so the next worker knows of the gates' cooldown only from the stored intent.
// The second leaves a primary demoted.
func TestAWorkloadsTierReparentsEachShardOnceBeforeItsPrimaryRestartsThroughKills(t *testing.T) {
	// This is the gates' flag and Stagger's margin. It is well above the time that a new worker takes to carry on.
	const cooldown = 15 * time.Second
	s := install(t, vitess.Layout{Shards: 2, GateFlags: []string{"--buffer_min_time_between_failovers=10s"}})
	worker, requested := s.Worker(), s.stallAt(fake.Requested)
	s.Run("run", "--detach", s.workloadsPlan())
	s.cutOff(requested, worker)
	killed := time.Now()
	require.Len(t, s.ref.Seen(t).Disrupted(s.tablets), 4, "the replicas of both shards go before any primary")

	demoted := s.stallAt(fake.Demoted)
	worker = s.Worker()
	s.await(demoted.reached)
	require.GreaterOrEqual(t, time.Since(killed), cooldown)
	s.cutOff(demoted, worker)

	s.Worker()
	s.reach(rollout.Completed)
	// The fake notes it as harm if a primary is stopped.
	s.requireSafe(referee.ReplacedOnce(s.tablets), referee.Untouched(s.gates))
	var reparented []string
	for _, reparent := range s.fake.Reparents() {
		reparented = append(reparented, reparent.Shard)
	}
	require.ElementsMatch(t, []string{"-80", "80-"}, reparented)
}

func TestNeitherTierKindLetsKubernetesRollTablets(t *testing.T) {
	s := install(t, vitess.Layout{})
	s.patchTablets(`{"spec": {"updateStrategy": {"type": "RollingUpdate"}}}`)
	s.requireRefused(s.workloadsPlan(), "Kubernetes would restart Vitess tablets with no reparent")
	s.requireRefused(s.plan(next, next), "would restart its primary with no reparent")
	s.ref.Require(t, referee.Untouched(s.tablets))
}
