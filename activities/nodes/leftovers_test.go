package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

func TestWhatACleanupDoesWithAMarkedNode(t *testing.T) {
	inPlace := pool.Group{Mode: pool.InPlace}
	for name, c := range map[string]struct {
		scene
		want release
	}{
		"one in its drain is handed back":           {one(drained), uncordon},
		"one that is leaving stays cordoned":        {one(drained, leaving), unmarkOnly},
		"one whose action may run keeps its mark":   {one(drained, asked).in(inPlace), keepMarked},
		"one whose action failed is handed back":    {one(drained, asked, failed).in(inPlace), uncordon},
		"unless the action has left it down":        {one(drained, asked, failed, broken).in(inPlace), keepMarked},
		"one whose command is lost keeps its mark":  {one(drained, asked, lost).in(inPlace), keepMarked},
		"one whose action never began is given too": {one(drained).in(inPlace), uncordon},
	} {
		assert.Equal(t, c.want, c.view().releaseOf(c.members[0].Node), name)
	}
	assert.Equal(t, uncordon, scene{}.view().releaseOf(old("in no pool", "a").Node))
	assert.Equal(t, unmarkOnly, scene{}.view().releaseOf(old("in no pool", "a", broken).Node))
}

func TestWhatACleanupWaitsFor(t *testing.T) {
	inPlace := pool.Group{Mode: pool.InPlace}
	askedLongAgo := func(m *pool.Member) { m.Asked = now.Add(-time.Hour) }
	launching := one().in(pool.Group{Surplus: 1, Missing: 1})
	for name, c := range map[string]struct {
		scene
		waits bool
	}{
		"a request with no known outcome":   {one(askedLongAgo), true},
		"not one that has taken effect":     {one(asked, leaving), false},
		"an action of its own":              {one(drained, asked).in(inPlace), true},
		"but not for ever":                  {one(drained, askedLongAgo).in(inPlace), false},
		"nor one that has failed":           {one(drained, asked, failed).in(inPlace), false},
		"nor one that is lost":              {one(drained, asked, lost).in(inPlace), false},
		"nor somebody else's":               {one(asked).in(inPlace), false},
		"a surge's launch":                  {launching, true},
		"not one that the provider refuses": {one().in(pool.Group{Surplus: 1, Missing: 1, Trouble: "no capacity"}), false},
	} {
		assert.Equal(t, c.waits, c.view().outcomeUnknown(now.Add(time.Minute)), name)
	}
	assert.False(t, launching.view().outcomeUnknown(now), "a launch is waited for only so long")
}

func TestACleanupGivesBackOnlyAddedOrDrainedMachinesAndTheDrainedFirst(t *testing.T) {
	s := scene{group: pool.Group{Surplus: 3, Missing: 1}, members: members(
		old("untouched", "a"), current("new", "a"), old("was-drained", "a", drained),
		old("asked", "a", drained, asked), old("connected", "a", drained, traffic(pool.Draining)),
	)}
	surplus, candidates := s.view().groups[0].removable()
	var names []string
	for _, u := range candidates {
		names = append(names, u.name)
	}
	assert.Equal(t, 2, surplus)
	assert.Equal(t, []string{"was-drained", "new"}, names)

	s.group.UID = "another"
	_, candidates = s.view().groups[0].removable()
	assert.Empty(t, candidates, "a group that was made anew is not ours to shrink")
}

func TestWhichGroupsStayChanged(t *testing.T) {
	undo := rollout.Goal{Undo: true}
	gone := []string{"1"}
	for name, c := range map[string]struct {
		scene
		want []string
	}{
		"one that has lost a node":      {scene{members: members(old("2", "a")), gone: gone}, []string{"pool p (1 of 2 nodes)"}},
		"one that has only its version": {one().in(pool.Group{Changed: true, Version: "v2"}), []string{"pool p (launches v2)"}},
		"not one that is rolled back":   {scene{members: members(current("new", "a")), gone: gone, goal: undo}, nil},
		"one that is not yet":           {scene{members: members(old("new", "a")), gone: gone, goal: undo}, []string{"pool p (1 of 1 nodes)"}},
		"one that can't be":             {scene{group: pool.Group{Irreversible: "no"}, gone: gone, goal: undo}, []string{"pool p (1 of 1 nodes)"}},
	} {
		assert.Equal(t, c.want, c.view().changed(), name)
	}
}

func TestABaselineTakesASkippedNodeForOutdatedButNotOneThatIsLeaving(t *testing.T) {
	s := scene{members: members(old("1", "a"), old("2", "a"), old("3", "a", leaving), current("4", "a")), skip: []string{"2"}, unprepared: true}
	assert.Equal(t, pool.Baseline{Outdated: []string{"1", "2"}, Current: []string{"3", "4"}, Zones: map[string]int{"a": 2}}, s.view().groups[0].asBaseline())
}
