package vitess

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

type plannerCase struct {
	edit func(*scene)
	want string
}

// checkPlans runs cases on a scene of the shards a, b and c.
func checkPlans(t *testing.T, cases map[string]plannerCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := newScene("a", "b", "c")
			c.edit(s)
			p, err := s.plan()
			require.NoError(t, err)
			require.Equal(t, c.want, outcomeOf(p.result()))
		})
	}
}

func TestThePhasesGoInOrder(t *testing.T) {
	checkPlans(t, map[string]plannerCase{
		"the change comes first": {func(s *scene) {
			s.tier.spec.VitessCluster = "shop"
			s.snap.change = someWrite
			s.snap.block("a controller")
		}, "Change vitesscluster/shop"},
		"but not before a wait for people": {func(s *scene) {
			s.snap.change = someWrite
			s.snap.blockForPeople("GitOps")
		}, "waits patiently for GitOps"},
		"a blocker stops every phase": {func(s *scene) { s.snap.block("the cache") }, "waits for the cache"},
		"and so does a failure":       {func(s *scene) { s.snap.failure = rollout.Fail("", "superseded") }, "fails: superseded"},
		"gates are paused before a tablet moves": {
			func(s *scene) { resume(deploymentOf(s.gates())) }, "Hold the gates while tablets roll",
		},
		"the pause must have been observed": {
			func(s *scene) { s.gates().Observed = false }, "waits for the controller to observe deployment/vtgate",
		},
		"gates that were paused in mid-roll settle first": {
			func(s *scene) { s.gates().Places = append(s.gates().Places, apps.Place{Pod: podNamed("old")}) },
			"waits for the new gates of deployment/vtgate to settle",
		},
		"no tablet moves while a gate stops": {func(s *scene) {
			s.snap.gatePods = []*corev1.Pod{podNamed("leaving")}
			s.snap.gatePods[0].DeletionTimestamp = &metav1.Time{}
		}, "waits for the gate leaving to stop"},
		"control follows the tablets": {(*scene).tabletsRolled, "Roll deployment/vtctld"},
		"gates go last":               {func(s *scene) { s.tabletsRolled(); s.controlRolled() }, "Roll deployment/vtgate"},
		"gates go one cell at a time": {func(s *scene) {
			s.tabletsRolled()
			s.controlRolled()
			s.snap.gates = append(s.snap.gates, newComponent("second", "cell two"))
			s.snap.gates[1].writes = someWrite
		}, "Roll deployment/vtgate"},
		"gates wait until every shard is healthy": {
			func(s *scene) { s.tabletsRolled(); s.controlRolled(); s.shards[2].lag(1) }, "waits for c1 to catch up",
		},
		"GatesFirst turns the order round": {func(s *scene) { s.tier.spec.Order = plan.GatesFirst }, "Roll deployment/vtgate"},
		"and so does a rollback":           {func(s *scene) { s.tier.Goal.Undo = true }, "Roll deployment/vtgate"},
		"the rollback of GatesFirst begins with the tablets": {
			func(s *scene) { s.tier.spec.Order, s.tier.Goal.Undo = plan.GatesFirst, true }, "Replace a1 in shard k/a",
		},
		"gates are taken back however the shards look": {func(s *scene) {
			s.tier.spec.Order, s.tier.Goal.Undo = plan.GatesFirst, true
			s.tabletsRolled()
			s.controlRolled()
			s.shards[0].lag(1)
		}, "Roll deployment/vtgate"},
		"early gates wait for a tablet that is leaving": {func(s *scene) {
			s.tier.spec.Order = plan.GatesFirst
			s.shards[0].pods[1].Down, s.shards[0].pods[1].Leaving = "is terminating", true
		}, "waits for a1, which is terminating"},
		"but not for a broken one that is repaired after them": {func(s *scene) {
			s.tier.spec.Order = plan.GatesFirst
			s.shards[0].pods[1].Down = "is crash-looping"
		}, "Roll deployment/vtgate"},
		"a change that reached paused gates follows the tablets in either order": {func(s *scene) {
			s.tier.spec.Order = plan.GatesFirst
			s.controlRolled()
			s.gates().writes, s.gates().Places[0].Updated = nil, false
		}, "Replace a1 in shard k/a"},
		"the tier is done when all is rolled and well": {(*scene).allRolled, "done"},
		"it is not while a rolled shard is unhealthy": {
			func(s *scene) { s.allRolled(); s.memo.Begun = true; s.shards[1].lag(2) }, "waits for b2 to catch up",
		},
		"unless nothing was rolled": {func(s *scene) { s.allRolled(); s.shards[1].lag(2) }, "done"},
		"nor while a pod is down": {
			func(s *scene) { s.allRolled(); s.shards[1].pods[0].Down = "is not ready" }, "waits for b0, which is not ready",
		},
		"unless that is skipped": {func(s *scene) {
			s.allRolled()
			s.shards[1].pods[1].Down, s.shards[1].pods[1].Skipped = "is not ready", true
		}, "done"},
	})
}

func TestHandshakesProveThatTheOperatorHasHandedTheChangeDown(t *testing.T) {
	underOperator := func(s *scene, confirmed ...string) {
		s.snap.generation, s.memo.Begun, s.memo.Handshakes = 2, true, map[string]int64{keyspaces: 1}
		s.snap.hierarchy = hierarchy{
			keyspaces: []*custom{operatorObject("k")}, shards: []*custom{operatorObject("a")}, cells: []*custom{operatorObject("one")},
		}
		for _, resource := range confirmed {
			s.memo.Handshakes[resource] = 2
		}
	}
	checkPlans(t, map[string]plannerCase{
		"each generation is released to the keyspaces": {func(s *scene) { underOperator(s) }, "Release the change to the keyspaces"},
		"and again if one is still marked": {func(s *scene) {
			underOperator(s, keyspaces)
			annotate(s.snap.hierarchy.keyspaces[0], scheduled)
		}, "Release the change to the keyspaces"},
		"a keyspace with a release is awaited": {func(s *scene) {
			underOperator(s, keyspaces)
			annotate(s.snap.hierarchy.keyspaces[0], released)
		}, "waits for vitess-operator to update k"},
		"the shards are confirmed after the tablets": {
			func(s *scene) { underOperator(s, keyspaces); s.tabletsRolled() }, "Confirm that every shard has the change",
		},
		"the cells are confirmed before the gates": {
			func(s *scene) { underOperator(s, keyspaces, shards); s.tabletsRolled(); s.controlRolled() }, "Confirm that no other cell has a change",
		},
		"unless all are marked": {func(s *scene) {
			underOperator(s, keyspaces, shards)
			s.tabletsRolled()
			s.controlRolled()
			annotate(s.snap.hierarchy.cells[0], scheduled)
		}, "Roll deployment/vtgate"},
		"a rollback confirms only the keyspaces":    {func(s *scene) { underOperator(s, keyspaces); s.allRolled(); s.tier.Goal.Undo = true }, "done"},
		"with nothing to roll, nothing is released": {func(s *scene) { underOperator(s); s.allRolled(); s.memo.Begun = false }, "done"},
	})
}

func TestTheChoiceOfShards(t *testing.T) {
	checkPlans(t, map[string]plannerCase{
		"one shard goes first, alone": {func(s *scene) { s.tier.spec.MaxParallelShards = 3 }, "Replace a1 in shard k/a"},
		"it is the first healthy one": {func(s *scene) { s.shards[0].lag(1) }, "Replace b1 in shard k/b"},
		"once it has begun, the others wait for it": {
			func(s *scene) { s.memo.First = s.shards[0].name; s.shards[0].lag(1) }, "waits for a1 to catch up",
		},
		"then the others go together": {
			func(s *scene) { s.firstWaveRolled(); s.tier.spec.MaxParallelShards = 3 }, "Replace b1 in shard k/b; Replace c1 in shard k/c",
		},
		"a move in flight takes room": {func(s *scene) {
			s.firstWaveRolled()
			s.shards[1].replace(1)
			s.shards[1].lag(1)
			s.fly(detail{Act: actReplace, Shard: s.shards[1].name, Name: "b1", UID: "b1-old"})
		}, "nothing"},
		"a half-rolled shard goes before an untouched one": {
			func(s *scene) { s.firstWaveRolled(); s.shards[2].replace(1) }, "Replace c2 in shard k/c",
		},
		"it keeps its room through brief trouble": {
			func(s *scene) { s.firstWaveRolled(); s.shards[1].replace(1); s.shards[1].lag(1) }, "waits for b1 to catch up",
		},
		"and then waits alone": {func(s *scene) {
			s.firstWaveRolled()
			s.shards[1].replace(1)
			s.shards[1].lag(1)
			s.shards[1].stuckFor = stuckGrace
		}, "Replace c1 in shard k/c"},
		"a shard that is backed up waits alone": {func(s *scene) {
			s.firstWaveRolled()
			s.shards[1].status(2, func(status *shard.Status) { status.BackingUp = true })
		}, "Replace c1 in shard k/c"},
		"a shard in its cooldown keeps its room, with no timeout": {func(s *scene) {
			s.firstWaveRolled()
			s.shards[1].replace(1, 2)
			s.shards[1].rules.Disturbed = epoch
		}, "waits patiently for the gates to be ready to buffer shard k/b again"},
		"a shard gets the change at its turn": {
			func(s *scene) { s.firstWaveRolled(); s.shards[1].writes, s.shards[2].writes = someWrite, someWrite }, "Release the change to shard k/b",
		},
		"but not while it is unhealthy": {func(s *scene) {
			s.firstWaveRolled()
			s.shards[1].writes, s.shards[2].writes = someWrite, someWrite
			s.shards[1].lag(1)
		}, "Release the change to shard k/c"},
		"a rollback takes a broken shard first": {func(s *scene) {
			s.tier.spec.Order, s.tier.Goal.Undo = plan.GatesFirst, true
			s.shards[2].writes, s.shards[2].pods[1].Down = someWrite, "is crash-looping"
		}, "Take the change back from shard k/c"},
		"a controller is awaited":        {func(s *scene) { s.shards[0].settling = "the controller" }, "waits for the controller"},
		"the primary is reparented last": {func(s *scene) { s.shards[0].replace(1, 2) }, "Reparent shard k/a from a0 to a1"},
		"a disruption budget is awaited": {func(s *scene) { s.shards[0].budgetWaitsFor = "a budget" }, "waits for a budget"},
		"no pod is released that the operator would not drain now": {
			func(s *scene) { s.tier.spec.VitessCluster, s.shards[0].undrainable = "shop", "the operator" }, "waits for the operator",
		},
		"a broken pod is evicted under the operator too": {func(s *scene) {
			s.tier.spec.VitessCluster, s.shards[0].undrainable = "shop", "the operator"
			s.shards[0].pods[2].Down = "is crash-looping"
		}, "Replace a2 in shard k/a"},
		"a second primary gets a moment": {
			func(s *scene) { s.shards[0].reading.Records[1].Type = shard.Primary }, "waits for a2 to replicate from the primary",
		},
		"and then halts the rollout": {
			func(s *scene) {
				s.shards[0].reading.Records[1].Type, s.shards[0].faultyFor = shard.Primary, electionGrace
			},
			"fails: the tablets [a0 a1] all claim to be its primary: find the true one, and restart or delete the others",
		},
	})
}

func TestNoMoreShardsAreReadThanFillTheRoom(t *testing.T) {
	s := newScene("a", "b", "c", "d", "e")
	s.firstWaveRolled()
	s.tier.spec.MaxParallelShards = 2
	s.shards[1].lag(1)
	_, err := s.plan()
	require.NoError(t, err)
	require.Equal(t, []string{"b", "c", "d"}, s.assessed)
}

func TestOnlyTheTabletsOfARollbackWaitForVtctld(t *testing.T) {
	s := newScene("a")
	s.tier.Goal.Undo, s.snap.vtctldOutage = true, errors.New("no answer")
	p, err := s.plan()
	require.NoError(t, err)
	require.Equal(t, "Roll deployment/vtgate", outcomeOf(p.result()))

	s.gates().writes = nil
	s.controlRolled()
	_, err = s.plan()
	require.ErrorIs(t, err, s.snap.vtctldOutage)
}

func TestTheWavesListTheFirstShardFirst(t *testing.T) {
	s := newScene("a", "b")
	s.memo.First = s.shards[1].name
	s.shards[1].replace(1, 2)
	s.shards[1].pods[2].Down = "is not ready"
	p, err := s.plan()
	require.NoError(t, err)
	require.Equal(t, []rollout.Wave{
		{Name: "shard k/b", Units: 3, Done: 1, Outdated: 1}, {Name: "the other shards", Units: 3, Outdated: 3},
		{Name: controlWave, Units: 1, Outdated: 1}, {Name: "the gates of cell one", Units: 1, Outdated: 1},
	}, p.result().Waves)
}
