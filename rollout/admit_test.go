package rollout_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func replace(unit, wave string, limit int) rollout.Move {
	return rollout.Move{
		ID: unit, Summary: "Replace " + unit, Unit: unit, Wave: wave, Disrupts: true,
		Claims: []rollout.Claim{{Of: "set-" + wave, Count: 1, Limit: limit}},
	}
}

func repair(unit, wave string) rollout.Move {
	return rollout.Move{ID: unit, Unit: unit, Wave: wave, Mends: true}
}

func ids(moves []rollout.Move) []string {
	var names []string
	for _, move := range moves {
		names = append(names, move.ID)
	}
	return names
}

func flying(moves ...rollout.Move) []rollout.Flight {
	var flights []rollout.Flight
	for _, move := range moves {
		flights = append(flights, rollout.Flight{Move: move})
	}
	return flights
}

func TestAdmission(t *testing.T) {
	a, b := rollout.Wave{Name: "a", Outdated: 3}, rollout.Wave{Name: "b", Outdated: 1}
	brokenB := rollout.Wave{Name: "b", Outdated: 1, Broken: 1, Down: "b-0 is not ready"}
	moves := []rollout.Move{replace("a-2", "a", 2), replace("a-1", "a", 2), replace("a-0", "a", 2), replace("b-0", "b", 2)}
	tests := map[string]struct {
		survey   rollout.Survey
		flights  []rollout.Flight
		current  string
		want     []string
		waitsFor string
	}{
		"the first wave fills its budget": {
			survey: rollout.Survey{Waves: []rollout.Wave{a, b}, Moves: moves},
			want:   []string{"a-2", "a-1"}, waitsFor: "room in the budget of set-a",
		},
		"a move in flight keeps its claim and is not started twice": {
			survey:  rollout.Survey{Waves: []rollout.Wave{a, b}, Moves: moves},
			flights: flying(moves[0]), want: []string{"a-1"}, waitsFor: "room in the budget of set-a",
		},
		"the next wave waits for the last move of this one": {
			survey:  rollout.Survey{Waves: []rollout.Wave{{Name: "a"}, b}, Moves: moves[3:]},
			flights: flying(moves[0]),
		},
		"a wave that has begun is finished before an earlier one": {
			survey:  rollout.Survey{Waves: []rollout.Wave{a, b}, Moves: moves},
			current: "b", want: []string{"b-0"},
		},
		"a wave that is due overrules the current one": {
			survey:  rollout.Survey{Waves: []rollout.Wave{a, b}, Moves: moves, Due: "b"},
			current: "a", want: []string{"b-0"},
		},
		"a unit that is down elsewhere stops all disruption": {
			survey:   rollout.Survey{Waves: []rollout.Wave{a, {Name: "b", Down: "b-0 is missing"}}, Moves: moves},
			waitsFor: "b to recover: b-0 is missing",
		},
		"a broken unit goes first, and no healthy one of its wave goes with it": {
			survey:  rollout.Survey{Waves: []rollout.Wave{a, brokenB}, Moves: append(moves[:3:3], repair("b-0", "b"), replace("b-1", "b", 2))},
			current: "a", want: []string{"b-0"},
		},
		"two broken waves don't block each other's repairs": {
			survey: rollout.Survey{
				Waves: []rollout.Wave{{Name: "a", Outdated: 2, Broken: 1, Down: "a-0 is not ready"}, brokenB},
				Moves: []rollout.Move{repair("a-0", "a"), moves[1], repair("b-0", "b")},
			},
			want: []string{"a-0"}, waitsFor: "b to recover: b-0 is not ready",
		},
		"a move with no wave goes at any time": {
			survey: rollout.Survey{Moves: []rollout.Move{{ID: "taint"}}}, flights: flying(moves[0]), want: []string{"taint"},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			admission := rollout.Admit(test.survey, test.flights, test.current)
			require.Equal(t, test.want, ids(admission.Moves))
			require.Equal(t, test.waitsFor, admission.WaitsFor)
		})
	}
}

func TestFlightsAreBoundedWhateverTheBudget(t *testing.T) {
	survey := rollout.Survey{Waves: []rollout.Wave{{Name: "a", Outdated: 1000}}}
	for i := range 1000 {
		survey.Moves = append(survey.Moves, replace(fmt.Sprint(i), "a", 1000))
	}
	require.Len(t, rollout.Admit(survey, flying(survey.Moves[:50]...), "").Moves, rollout.MaxFlights-50)
}

func TestBulkyMovesAreAdmittedOnlyWhileEveryPayloadStaysSmall(t *testing.T) {
	for _, bulk := range []int{0, 1000, 10_000, 230_000} {
		survey := rollout.Survey{Waves: []rollout.Wave{{Name: "a", Outdated: 1000}}}
		for i := range 1000 {
			move := replace(fmt.Sprint(strings.Repeat("long-name-", 10), i), "a", 1000)
			move.Bulk = bulk
			survey.Moves = append(survey.Moves, move)
		}
		moves := rollout.Admit(survey, nil, "").Moves
		require.NotEmpty(t, moves)
		for i := range moves {
			moves[i].Detail, moves[i].Fresh = rollout.Pack(strings.Repeat("d", bulk)), rollout.Pack(strings.Repeat("f", 100_000))
		}
		flights := flying(moves...)
		require.Empty(t, rollout.Admit(survey, flights, "").Moves)
		nextStages := rollout.StartRequest{Request: rollout.Request{Flights: flights}, Moves: rollout.Briefs(moves, flights)}
		require.Less(t, len(rollout.Pack(nextStages)), 256_000, "with moves of %d bytes", bulk)
	}
}

// Units finish in a random order. Whatever the order, one wave flies at a time, the budget is never exceeded and never
// left unused, and every unit is replaced once.
func TestRandomRollsKeepTheBudgetFull(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		budget := 1 + random.IntN(4)
		var outdated []rollout.Move
		for _, wave := range []string{"a", "b", "c"} {
			for i := range random.IntN(7) {
				outdated = append(outdated, replace(fmt.Sprint(wave, i), wave, budget))
			}
		}
		var flights []rollout.Flight
		left := func(wave string) int {
			return len(slices.DeleteFunc(slices.Clone(outdated), func(m rollout.Move) bool { return m.Wave != wave }))
		}
		for len(outdated)+len(flights) > 0 {
			survey := rollout.Survey{Moves: outdated}
			for _, wave := range []string{"a", "b", "c"} {
				survey.Waves = append(survey.Waves, rollout.Wave{Name: wave, Outdated: left(wave)})
			}
			admission := rollout.Admit(survey, flights, "")
			flights = append(flights, flying(admission.Moves...)...)
			outdated = slices.DeleteFunc(outdated, func(m rollout.Move) bool { return slices.Contains(ids(admission.Moves), m.ID) })

			require.NotEmpty(t, flights, "seed %d is stuck", seed)
			require.LessOrEqual(t, len(flights), budget, "seed %d", seed)
			require.True(t, len(flights) == budget || left(admission.Wave) == 0, "seed %d wastes budget", seed)
			for _, flight := range flights {
				require.Equal(t, admission.Wave, flight.Wave, "seed %d", seed)
			}
			finished := random.IntN(len(flights))
			flights = slices.Delete(flights, finished, finished+1)
		}
	}
}

func TestForecastKeepsThePlansOrderAndLeavesFinishedWavesOut(t *testing.T) {
	waves := []rollout.Wave{{Name: "a"}, {Name: "b", Outdated: 1}, {Name: "c", Outdated: 1, Broken: 1}}
	require.Equal(t, waves[1:], rollout.Forecast(waves))
}

// The unit c-0 breaks after a number of other units have been replaced.
func TestARepairNeitherReordersTheWavesNorMovesAHold(t *testing.T) {
	tier := plan.Tier{AfterFirstWave: []plan.Hold{{Approval: "first"}}, BetweenWaves: []plan.Hold{{Approval: "next"}}}
	for breaksAfter, want := range []string{
		"c-0 a-0 a-1 [afterFirstWave betweenWaves] b-0 b-1 [betweenWaves] c-1",
		"a-0 c-0 a-1 [afterFirstWave betweenWaves] b-0 b-1 [betweenWaves] c-1",
		"a-0 a-1 [afterFirstWave betweenWaves] c-0 b-0 b-1 [betweenWaves] c-1",
		"a-0 a-1 [afterFirstWave betweenWaves] b-0 c-0 b-1 [betweenWaves] c-1",
		"a-0 a-1 [afterFirstWave betweenWaves] b-0 b-1 [betweenWaves] c-0 c-1",
	} {
		outdated, cursor := []string{"a-0", "a-1", "b-0", "b-1", "c-0", "c-1"}, &rollout.Cursor{}
		var story []string
		for len(outdated) > 0 {
			survey := rollout.Survey{Waves: []rollout.Wave{{Name: "a"}, {Name: "b"}, {Name: "c"}}}
			for _, unit := range outdated {
				wave := &survey.Waves[unit[0]-'a']
				move := replace(unit, wave.Name, 1)
				if wave.Outdated++; unit == "c-0" && 6-len(outdated) >= breaksAfter {
					move, wave.Broken, wave.Down = repair(unit, "c"), 1, "c-0 is not ready"
					move.Claims = replace(unit, "c", 1).Claims
				}
				survey.Moves = append(survey.Moves, move)
			}
			moves, due := cursor.Next(rollout.Turn{Wave: cursor.Wave}.Sight(survey, nil), tier, false)
			if len(due) > 0 {
				story = append(story, fmt.Sprint(due))
				continue
			}
			require.Len(t, moves, 1, story)
			cursor.Launch(moves, rollout.Started{Outcomes: []rollout.Outcome{{}}})
			story, cursor.Flights = append(story, moves[0].Unit), nil
			outdated = slices.DeleteFunc(outdated, func(unit string) bool { return unit == moves[0].Unit })
		}
		require.Equal(t, want, strings.Join(story, " "))
	}
}

func TestOrdersGroupUnitsIntoWaves(t *testing.T) {
	places := []rollout.Position{
		{Group: "pool x", Zone: ""}, {Group: "pool x", Zone: "b"}, {Group: "api", Rank: 2, Spread: true},
		{Group: "pool a", Rank: 1, Zone: "a"}, {Group: "pool a", Rank: 1, Zone: "c"}, {Group: "pool a", Rank: 1, Zone: "b"},
	}
	for order, want := range map[plan.Order][]string{
		"":              {"zone c", "zone a", "zone b", "api", rollout.NoZone},
		plan.Sequential: {"pool x", "pool a", "api"},
		plan.Parallel:   {"all zones"},
	} {
		var slots []rollout.Slot
		for _, place := range places {
			slots = append(slots, rollout.Ordering{Order: order, Zones: []string{"c"}}.SlotOf(place))
		}
		slices.SortFunc(slots, rollout.Slot.Compare)
		var names []string
		for _, slot := range slices.Compact(slots) {
			names = append(names, slot.Name)
		}
		require.Equal(t, want, names, "order %q", order)
	}
}
