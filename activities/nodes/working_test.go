package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/nodes/fitness"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

var (
	tainted   = fitness.Flaw{Why: "has the taint starting", Since: now.Add(-time.Hour)}
	agentDead = fitness.Flaw{Why: "lacks its agent", Hopeless: true}
)

func (s scene) with(member string, flaw fitness.Flaw) scene {
	s.flaws = map[string]fitness.Flaw{member: flaw}
	return s
}

func TestANodeThatIsReadyAndDoesNotWorkIsNoSuccessor(t *testing.T) {
	arrived := scene{members: members(current("new", "a"))}
	grown := scene{members: members(old("1", "a"), current("new", "a")), group: pool.Group{Surplus: 1}}
	surge := func() *flight {
		return replacing("", func(f *flight) { f.detail = detail{Stage: surgeStage, Group: "p", Surplus: 1} })
	}
	const again = "new-boot-of-1"
	back := scene{members: members(current("1", "a", drained, rebooted)), group: pool.Group{Mode: pool.InPlace}}
	followAll(t, map[string]flightCase{
		"a replacement's taint is named":      {replacing("1"), arrived.with("new", tainted), facts{}, "waits for the replacement of 1: new has the taint starting"},
		"its dead agent fails the move":       {replacing("1"), arrived.with("new", agentDead), facts{}, "fails: new: lacks its agent"},
		"a surge waits as well":               {surge(), grown.with("new", tainted), facts{}, "waits for the new node: new has the taint"},
		"and fails as well":                   {surge(), grown.with("new", agentDead), facts{}, "fails: new: lacks its agent"},
		"a rebooted node stays cordoned":      {replacing("1"), back.with(again, tainted), facts{}, "waits for 1 to work again: 1 has the taint starting"},
		"its dead agent fails its move":       {replacing("1"), back.with(again, agentDead), facts{}, "fails: 1: lacks its agent"},
		"a rollback doesn't wait for that":    {replacing("1", forEarlierGoal), back.with(again, agentDead), facts{}, "done"},
		"a node in its place has to work too": {replacing("1"), arrived.in(back.group).with("new", tainted), facts{}, "waits for 1, or a node in its place, to join again: new has"},
	})
}

func TestANewNodeThatDoesNotWorkStopsEveryWaveAndAilsInALookBack(t *testing.T) {
	s := scene{members: members(current("new", "a"), old("2", "a"), old("3", "b"))}.with("new", agentDead)
	assert.Empty(t, s.admitted())
	assert.Equal(t, []rollout.Ailment{{Unit: "new", Hopeless: true, WaitsFor: "pool p to recover: new lacks its agent"}}, s.view().checkup().Ailing)
}

func TestARollbackRepairsAFlawedNodeFirstUnlessTheFlawIsNew(t *testing.T) {
	s := scene{members: members(old("new1", "a"), old("new2", "b")), gone: []string{"1", "2"}, goal: rollout.Goal{Undo: true}}
	assert.Equal(t, []string{"replace/new2"}, idsOf(s.with("new2", tainted).admitted()))
	assert.Empty(t, s.with("new2", fitness.Flaw{Why: "lacks its agent", Since: now}).admitted())
}

func TestACleanupLeavesANodeCordonedThatItsActionHasBroken(t *testing.T) {
	member := current("1", "a", drained, rebooted)
	v := scene{members: members(member), group: pool.Group{Mode: pool.InPlace}}.with(member.ID, agentDead).view()
	assert.Equal(t, keepMarked, v.releaseOf(member.Node))
	assert.Contains(t, v.staysCordoned("1"), "since it lacks its agent")
}

func TestWhichMembersAreHeldToTheStandard(t *testing.T) {
	baseline := &pool.Baseline{Outdated: []string{"new-boot-of-left", "old"}, Current: []string{"earlier"}}
	for name, c := range map[string]struct {
		member                 pool.Member
		whenReplaced, whenKept bool
	}{
		"a new one":                          {current("new", "a"), true, true},
		"an old one":                         {old("old", "a"), false, false},
		"one that was up to date before":     {current("earlier", "a"), true, false},
		"one that an earlier rollout halted": {old("left", "a", drained, rebooted), false, true},
		"one that is not Ready":              {current("new", "a", broken), false, false},
	} {
		for mode, want := range map[pool.Mode]bool{pool.OneForOne: c.whenReplaced, pool.InPlace: c.whenKept} {
			g := &group{Group: pool.Group{Mode: mode}, baseline: baseline}
			assert.Equal(t, want, g.heldToStandard(c.member), "%s, in mode %d", name, mode)
		}
	}
}

func TestAReplacementCountsOnlyWhenItHasBeenSeen(t *testing.T) {
	const lowered = "waits for the replacement of 1: none has come, and pool p has been made smaller"
	longBefore := func(m *pool.Member) { m.Node.CreationTimestamp.Time = now.Add(-time.Hour) }
	arrived := members(current("new", "a"))
	followAll(t, map[string]flightCase{
		"a lowered size is none":             {replacing("1"), scene{members: members(old("2", "a"))}, facts{}, lowered},
		"nor is a node of an earlier wave":   {replacing("1"), scene{members: members(current("new", "a", longBefore))}, facts{}, lowered},
		"nor one that has been counted":      {replacing("1"), scene{members: arrived, memo: memo{Counted: []string{"new"}}}, facts{}, lowered},
		"one that is skipped has to do":      {replacing("1"), scene{members: arrived, skip: []string{"new"}}.with("new", tainted), facts{}, "done"},
		"one may stand in for a few by size": {replacing("1"), scene{members: arrived, memo: memo{Counted: []string{"new"}}}.in(pool.Group{MayMerge: true}), facts{}, "done"},
	})
}

func TestOneNewNodeDoesNotReplaceTwoNeitherInOneSurveyNorInTheNext(t *testing.T) {
	s := scene{members: members(current("new", "a")), flights: flights(replacing("1"), replacing("2")), memo: memo{Counted: []string{"long gone"}}}
	v := s.view()
	progress := []rollout.Progress{facts{}.progress(v, s.flights[0]), facts{}.progress(v, s.flights[1])}
	assert.Equal(t, []bool{true, false}, []bool{progress[0].Done, progress[1].Done})

	v.land(progress)
	remembered, err := rollout.Unpack[memo](v.survey(progress).Memo)
	require.NoError(t, err)
	assert.Equal(t, memo{Counted: []string{"new"}}, remembered)
	s.flights, s.memo = flights(replacing("2")), remembered
	assert.False(t, facts{}.progress(s.view(), s.flights[0]).Done)
}

func TestTheLocksCoverEachNode(t *testing.T) {
	s := scene{members: members(old("1", "a"), current("2", "b"), old("3", "b", unjoined))}
	assert.Equal(t, []string{"p", "node/1", "node/2"}, s.view().targets())
}

func TestACleanupDoesNotUncordonTheNodeOfAMachineThatIsGone(t *testing.T) {
	assert.Equal(t, unmarkOnly, scene{gone: []string{"1"}}.view().releaseOf(old("1", "a", drained).Node))
}
