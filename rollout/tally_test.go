package rollout_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/property"
)

func TestATallyCountsUnitsInTheOrderOfTheirSlots(t *testing.T) {
	tally := rollout.Tally{}
	gates, tablets := rollout.SlotAt(2, "gates"), rollout.SlotAt(1, "tablets")
	tally.Of(gates).Count(rollout.UnitOutdated)
	for _, state := range []rollout.UnitState{rollout.UnitDone, rollout.UnitDone, rollout.UnitUnderWay, rollout.UnitOutdated} {
		tally.Of(tablets).Count(state)
	}
	tally.Of(tablets).NoteDown("t-2 is not ready")
	tally.Of(tablets).NoteDown("t-3 is not ready")

	require.Equal(t, []rollout.Wave{
		{Name: "tablets", Units: 4, Done: 2, Outdated: 1, Down: "t-2 is not ready"},
		{Name: "gates", Units: 1, Outdated: 1},
	}, tally.Waves())
}

func waveNames(ordering rollout.Ordering, positions []rollout.Position) []string {
	tally := rollout.Tally{}
	for _, position := range positions {
		tally.Of(ordering.SlotOf(position))
	}
	var names []string
	for _, wave := range tally.Waves() {
		names = append(names, wave.Name)
	}
	return names
}

func TestLeadersMakeASecondRoundThroughTheSameOrder(t *testing.T) {
	positions := []rollout.Position{
		{Group: "db", Zone: "a", Last: true}, {Group: "db", Zone: "a"}, {Group: "db", Last: true},
		{Group: "cache", Rank: 1, Zone: "b", Last: true}, {Group: "cache", Rank: 1},
	}
	for behaviour, test := range map[string]struct {
		ordering rollout.Ordering
		waves    string
	}{
		"by zone":       {rollout.Ordering{}, "zone a, no zone, zone a (leaders), zone b (leaders), no zone (leaders)"},
		"by named zone": {rollout.Ordering{Zones: []string{"b"}}, "zone a, no zone, zone b (leaders), zone a (leaders), no zone (leaders)"},
		"in sequence":   {rollout.Ordering{Order: plan.Sequential}, "db, cache, db (leaders), cache (leaders)"},
		"in parallel":   {rollout.Ordering{Order: plan.Parallel}, "all zones, all zones (leaders)"},
	} {
		assert.Equal(t, test.waves, strings.Join(waveNames(test.ordering, positions), ", "), behaviour)
	}
}

func TestALeaderWithNoZoneIsKnownToHaveNone(t *testing.T) {
	assert.True(t, rollout.Ordering{}.SlotOf(rollout.Position{Last: true}).HasNoZone())
	assert.False(t, rollout.Ordering{}.SlotOf(rollout.Position{Zone: "a", Last: true}).HasNoZone())
}

func TestEveryLeaderGoesAfterEveryOtherUnitInAWaveOfAnotherName(t *testing.T) {
	position := rapid.Custom(func(t *rapid.T) rollout.Position {
		return rollout.Position{
			Group: rapid.StringMatching("[x-z]").Draw(t, "group"), Rank: rapid.IntRange(0, 3).Draw(t, "rank"),
			Zone: rapid.StringMatching("[a-c]?").Draw(t, "zone"), Spread: rapid.Bool().Draw(t, "spread"),
		}
	})
	property.Check(t, func(t *rapid.T) {
		ordering := rollout.Ordering{
			Order: rapid.SampledFrom([]plan.Order{plan.AvailabilityZone, plan.Sequential, plan.Parallel}).Draw(t, "order"),
			Zones: rapid.SliceOf(rapid.StringMatching("[a-c]")).Draw(t, "zones"),
		}
		follower, leader := position.Draw(t, "follower"), position.Draw(t, "leader")
		leader.Last = true

		require.Negative(t, ordering.SlotOf(follower).Compare(ordering.SlotOf(leader)))
		require.NotEqual(t, ordering.SlotOf(follower).Name, ordering.SlotOf(leader).Name)
	})
}
