package vitess

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/property"
)

// simulation runs a planner, the followers and the engine's admission over a scene. Moves take effect after random delays, and
// pods have blips.
type simulation struct {
	*scene
	t *rapid.T
	// effects are what has been set going and has yet to happen.
	effects   []func()
	wave      string
	reparents map[shard.Name]int
}

func newSimulation(t *rapid.T) *simulation {
	s := newScene([]string{"a", "b", "c", "d"}[:rapid.IntRange(1, 4).Draw(t, "shards")]...)
	s.tier.spec.MaxParallelShards = rapid.IntRange(1, 3).Draw(t, "maxParallelShards")
	s.tier.Goal.Undo = rapid.Bool().Draw(t, "rollback")
	if rapid.Bool().Draw(t, "gatesFirst") {
		s.tier.spec.Order = plan.GatesFirst
	}
	restore(deploymentOf(s.gates()))
	for _, own := range s.shards {
		own.writes = someWrite
		own.promote(own.pods[rapid.IntRange(0, 2).Draw(t, "primary")].Name)
	}
	return &simulation{scene: s, t: t, reparents: map[shard.Name]int{}}
}

// round takes one survey and starts what is admitted. It reports whether the tier is done.
func (s *simulation) round() bool {
	p, err := s.plan()
	require.NoError(s.t, err)
	survey := p.result()
	require.Nil(s.t, survey.Failure)
	s.memo = p.memo
	s.tier.Flights = rollout.StillFlying(s.tier.Flights, survey)
	admission := rollout.Admit(survey, s.tier.Flights, s.wave)
	s.wave = admission.Wave
	for _, move := range admission.Moves {
		d, err := rollout.Unpack[detail](move.Detail)
		require.NoError(s.t, err)
		s.tier.Flights = append(s.tier.Flights, rollout.Flight{Move: move})
		s.start(d)
	}
	s.requireFlightsFitTogether()
	return survey.Done
}

func (s *simulation) start(d detail) {
	switch d.Act {
	case actPauseGates:
		pause(deploymentOf(s.gates()))
	case actOpen:
		s.shard(d.Shard).writes = nil
	case actRoll:
		s.roll(s.snap.component(d.Name))
	case actReplace:
		own := s.disrupt(d.Shard)
		require.NotEqual(s.t, own.reading.Primary, d.Name, "a primary is stopped")
		i := slices.IndexFunc(own.pods, func(pod shard.Pod) bool { return pod.Name == d.Name })
		own.replace(i)
		own.pods[i].Down = "is not ready"
		s.effects = append(s.effects, func() { own.pods[i].Down = "" })
	case actReparent:
		own := s.disrupt(d.Shard)
		successor, _ := own.pod(d.To)
		require.False(s.t, successor.Outdated, "an outdated tablet is promoted")
		own.promote(d.To)
		s.reparents[d.Shard]++
	default:
		s.t.Fatalf("unexpected act %s", d.Act)
	}
}

func (s *simulation) roll(c *component) {
	for _, g := range s.snap.groups {
		require.Equal(s.t, s.tier.gatesFirst(), g.hasWork(), "%s rolls out of order", c.Target)
	}
	c.writes, c.Places[0].Updated = nil, false
	resume(deploymentOf(c))
	s.effects = append(s.effects, func() { c.Places[0].Updated = true })
}

// disrupt checks that a shard can spare a tablet, and that the gates stand still.
func (s *simulation) disrupt(name shard.Name) *testShard {
	own := s.shard(name)
	require.False(s.t, slices.ContainsFunc(own.pods, isDown), "a second tablet of %s goes down", name)
	require.False(s.t, own.unopened(), "a tablet of %s would come back without the change", name)
	require.True(s.t, s.gates().Paused() && !s.gates().stale(), "the gates may roll with a tablet")
	return own
}

func (s *simulation) requireFlightsFitTogether() {
	flights, err := rollout.Follow[detail](s.tier.Flights)
	require.NoError(s.t, err)
	atWork, rolls, reparents := map[shard.Name]bool{}, 0, 0
	for _, f := range flights {
		if f.Own.inShard() {
			require.False(s.t, atWork[f.Own.Shard], "two moves in %s", f.Own.Shard)
			atWork[f.Own.Shard] = true
		}
		if f.Own.Act == actRoll {
			rolls++
		}
		if f.Own.Act == actReparent {
			reparents++
		}
	}
	require.LessOrEqual(s.t, len(atWork), s.tier.maxShards())
	require.LessOrEqual(s.t, reparents, 1)
	require.False(s.t, rolls > 0 && len(atWork) > 0, "a Deployment rolls with a tablet")
}

// passTime lets one thing happen, or a pod have a blip.
func (s *simulation) passTime(blipsAllowed bool) {
	if blipsAllowed && rapid.IntRange(0, 4).Draw(s.t, "blip") == 0 {
		pod := &rapid.SampledFrom(s.shards).Draw(s.t, "shard").pods[rapid.IntRange(0, 2).Draw(s.t, "pod")]
		if !isDown(*pod) {
			pod.Down, pod.Recovering = "is not ready", true
			s.effects = append(s.effects, func() { pod.Down, pod.Recovering = "", false })
		}
		return
	}
	if len(s.effects) > 0 {
		i := rapid.IntRange(0, len(s.effects)-1).Draw(s.t, "effect")
		s.effects[i]()
		s.effects = slices.Delete(s.effects, i, i+1)
	}
}

func TestGatesNeverRollWithTabletsAndAShardLosesOneTabletAtATime(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		s := newSimulation(t)
		for round := 0; !s.round(); round++ {
			require.Less(t, round, 300, "the rollout never ends")
			s.passTime(round < 60)
		}
		for _, own := range s.shards {
			require.False(t, own.hasWork())
			require.Equal(t, 1, s.reparents[own.name])
		}
		require.False(t, slices.ContainsFunc(s.snap.components(), (*component).hasWork))
	})
}

func TestAReparentWhoseAnswersAreLostIsAttemptedABoundedNumberOfTimes(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		s := newScene("a")
		own := s.shards[0]
		own.replace(1, 2)
		f := flight{Own: detail{Act: actReparent, Shard: own.name, From: "a0", To: "a1"}}
		stages := map[act]int{}
		for {
			stages[f.Own.Act]++
			require.LessOrEqual(t, stages[actReparent], maxAttempts)
			require.LessOrEqual(t, stages[actReparent]+stages[actMend], maxStages)

			own.promote("a0")
			if rapid.Bool().Draw(t, "cut off") {
				own.demote()
			}
			r := s.follow(f)
			if r.Next == nil {
				require.NotNil(t, r.Failure, "a reparent that came to nothing is given up in silence")
				return
			}
			var err error
			f.Own, err = rollout.Unpack[detail](r.Next.Detail)
			require.NoError(t, err)
		}
	})
}
