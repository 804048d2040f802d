package canary

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func step(incumbent, contender int) rollout.Goal {
	shares := plan.Shares{Incumbent: incumbent, Contender: contender}
	return rollout.Goal{Capacity: shares, Traffic: shares}
}

// cramped is a world with room for only so many pods, whose incumbent rolls with a surge of one and none unavailable.
type cramped struct {
	*world
	room int
}

func (c cramped) do(a act) {
	before := c.incumbent.available
	switch {
	case a.verb == rewrite:
		c.world.do(a)
		c.incumbent.available = before
	case a.verb != "" || a.role == "":
		c.world.do(a)
		c.incumbent.withoutRoom, c.incumbent.crowded = 0, false
		if a.verb == scale {
			c.contender.withoutRoom, c.contender.crowded, c.contender.ailing = 0, false, 0
		}
	default:
		c.schedule(map[role]*side{incumbent: &c.incumbent, contender: &c.contender}[a.role])
	}
}

func (c cramped) schedule(s *side) {
	free := c.room - c.incumbent.available - c.contender.available
	if free > 0 {
		s.outdated = 0
	}
	s.available = min(s.replicas, s.available+free)
	s.withoutRoom = max(s.replicas-s.available, min(s.outdated, 1))
	s.crowded = s.withoutRoom > 0
}

// reach follows the course to a goal, and requires the whole capacity on the way.
func (c cramped) reach(t *testing.T, goal rollout.Goal) {
	t.Helper()
	c.goal = goal
	var story []act
	for a := c.due(); a != (act{}); a = c.due() {
		story = append(story, a)
		c.do(a)
		require.NoError(t, c.fault(), "%+v", story)
		require.Less(t, len(story), 200, "it never arrives at %+v: %+v", goal, story[:min(len(story), 40)])
	}
}

func TestRoomForOneMorePodIsEnoughToPromoteToRollBackAndToWithdraw(t *testing.T) {
	for _, routed := range []bool{false, true} {
		for _, last := range []rollout.Goal{{}, {Undo: true}} {
			for quarters := range 5 {
				c := cramped{newWorld(4, routed, false), 5}
				for i := 1; i <= quarters; i++ {
					c.reach(t, step(100-25*i, 25*i))
				}
				c.reach(t, last)
				require.Equal(t, !last.Undo, c.promoted)
				c.reach(t, rollout.Goal{Undo: true})
				require.False(t, c.promoted || c.open)
				require.Equal(t, 4, c.incumbent.available)
			}
		}
	}
}

func TestAWithdrawnCanaryIsSetUpAgainInTheRoomThatItsStepsNeeded(t *testing.T) {
	for _, routed := range []bool{false, true} {
		c := cramped{newWorld(4, routed, false), 5}
		c.reach(t, step(25, 75))
		require.Equal(t, []int{1, 3}, []int{c.incumbent.available, c.contender.available})
	}
}

func TestAChangeThatNoPodHasRunIsNeverPromoted(t *testing.T) {
	f := facts{open: true, prepared: true, rewrite: true, fewestTried: 1, full: 3, basis: 3, incumbent: side{replicas: 3, available: 3}}
	f.contender = side{replicas: 3, withoutRoom: 3, ailing: 3, crowded: true, lacks: "room"}
	require.Equal(t, act{role: contender, waitsFor: "room"}, f.next())

	asleep := facts{open: true, prepared: true, rewrite: true, fewestTried: 1, autoscaled: true}
	require.Equal(t, act{verb: scale, role: contender, replicas: 1}, asleep.next())
	asleep.rewrite, asleep.capacity = false, plan.Shares{Incumbent: 100, Contender: 25}
	require.Equal(t, act{verb: scale, role: contender, replicas: 1}, asleep.next())
}

func TestABrokenIncumbentDelaysOnlyAStepThatGivesItMore(t *testing.T) {
	f := facts{
		open: true, prepared: true, full: 4, basis: 4, routed: true, split: true, fenced: true, hasServices: true,
		weights: plan.Shares{Incumbent: 75, Contender: 25}, capacity: plan.Shares{Incumbent: 100, Contender: 50},
		incumbent: side{replicas: 4, ailing: 4, lacks: "a pod"}, contender: side{replicas: 2, available: 2},
	}
	wait := act{role: incumbent, waitsFor: "a pod"}
	f.traffic = plan.Shares{Incumbent: 50, Contender: 50}
	require.Equal(t, act{verb: shift, weights: f.traffic}, f.next())
	f.traffic = plan.Shares{Incumbent: 90, Contender: 10}
	require.Equal(t, wait, f.next())
	f.traffic, f.incumbent.ailing = plan.Shares{Incumbent: 50, Contender: 50}, 3
	require.Equal(t, wait, f.next(), "a pod that is only starting is waited for")
}

func TestAWithdrawalNeverMakesThingsWorse(t *testing.T) {
	wait, giveBack := act{role: incumbent, waitsFor: "a pod"}, act{verb: shift, weights: plan.Shares{Incumbent: 100}}
	working, dead := side{replicas: 2, available: 2}, side{replicas: 2, ailing: 2}
	for behaviour, c := range map[string]struct {
		incumbent, contender side
		want                 act
	}{
		"a broken incumbent gets nothing from a contender that works": {side{ailing: 4}, working, wait},
		"one that is within its own strategy does":                    {side{available: 3, ailing: 1}, working, giveBack},
		"pods that are starting are waited for":                       {side{available: 2}, dead, wait},
		"half an incumbent is better than a dead contender":           {side{available: 2, ailing: 2}, dead, giveBack},
		"dead pods give up their room first":                          {side{available: 2, withoutRoom: 2}, dead, act{verb: scale, role: contender}},
		"working ones only as the incumbent replaces them": {
			side{available: 3, withoutRoom: 1}, working, act{verb: shift, weights: plan.Shares{Incumbent: 3, Contender: 1}},
		},
	} {
		f := facts{
			open: true, full: 4, spare: 1, routed: true, split: true, fenced: true, hasServices: true,
			weights: plan.Shares{Incumbent: 50, Contender: 50}, incumbent: c.incumbent, contender: c.contender,
		}
		f.incumbent.replicas, f.incumbent.lacks = 4, "a pod"
		require.Equal(t, c.want, f.next(), behaviour)
	}
}

func TestAContenderThatDiesInMidPromotionLosesTheTrafficToThePodsThatAreLeft(t *testing.T) {
	f := facts{
		open: true, rewritten: true, full: 4, routed: true, split: true, hasServices: true, weights: plan.Shares{Contender: 100},
		incumbent: side{replicas: 4, available: 3, outdated: 3, ailing: 2}, contender: side{replicas: 4, ailing: 4},
	}
	require.Equal(t, act{verb: restore}, f.next())
}

func TestAContenderDoesNotFollowTheAutoscalerNorTakeTrafficThatItCannotCarry(t *testing.T) {
	f := facts{
		open: true, prepared: true, rewrite: true, fewestTried: 1, autoscaled: true, full: 7, basis: 4, routed: true, split: true,
		weights: plan.Shares{Incumbent: 50, Contender: 50}, incumbent: side{replicas: 7, available: 7}, contender: side{replicas: 2, available: 2},
	}
	require.Equal(t, act{verb: scale, role: contender, replicas: 4}, f.next())
	f.inflatable = true
	require.Equal(t, act{verb: restore}, f.next())
}
