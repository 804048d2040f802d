package rollout_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func launched(outcome rollout.Outcome, move rollout.Move) *rollout.Cursor {
	cursor := &rollout.Cursor{}
	cursor.Launch([]rollout.Move{move}, rollout.Started{Outcomes: []rollout.Outcome{outcome}})
	return cursor
}

func seen(progress ...rollout.Progress) rollout.Sighting {
	return rollout.Sighting{Survey: rollout.Survey{Progress: progress}}
}

func TestAMoveOfUnknownOutcomeKeepsItsClaimUntilASurveySaysOtherwise(t *testing.T) {
	cursor := launched(rollout.Outcome{Unknown: "connection reset"}, replace("a-0", "a", 1))
	require.True(t, cursor.Touched)

	cursor.Absorb(rollout.Sighting{Blind: true})
	require.Len(t, cursor.Flights, 1, "an outage says nothing about the move")
	cursor.Absorb(seen(rollout.Progress{ID: "a-0", Untouched: true}))
	require.Empty(t, cursor.Flights)
	require.Zero(t, cursor.Replaced)
}

func TestAStaleCacheCannotDisownAConfirmedMove(t *testing.T) {
	cursor := launched(rollout.Outcome{}, replace("a-0", "a", 1))
	cursor.Absorb(seen(rollout.Progress{ID: "a-0", Untouched: true}))
	require.Len(t, cursor.Flights, 1)

	landed, _ := cursor.Absorb(seen(rollout.Progress{ID: "a-0", Done: true}))
	require.Equal(t, []string{"a-0"}, ids(landed))
	require.Equal(t, 1, cursor.Replaced)
}

func TestStartsThatKeepBeingDeclinedBackOffAndTimeOut(t *testing.T) {
	cursor := &rollout.Cursor{}
	for range 100 {
		cursor.Launch([]rollout.Move{replace("a-0", "a", 1)}, rollout.Started{Outcomes: []rollout.Outcome{{Declined: "budget db"}}})
		cursor.Spend(cursor.Backoff())
	}
	require.False(t, cursor.Touched)
	require.Equal(t, 10*time.Second, cursor.Backoff())
	require.Equal(t, []rollout.Failure{{TimedOut: true, Cause: "timed out after 10m, waiting for budget db"}}, cursor.Overdue(10*time.Minute))
}

func TestEachMoveHasItsOwnTimeoutAndResumeRenewsIt(t *testing.T) {
	slow := replace("a-0", "a", 2)
	slow.Timeout = time.Hour
	cursor := &rollout.Cursor{Flights: flying(slow, replace("a-1", "a", 2))}
	cursor.Spend(9 * time.Minute)
	require.Equal(t, time.Minute, cursor.TimeLeft(10*time.Minute))
	require.Empty(t, cursor.Overdue(10*time.Minute))

	cursor.Spend(time.Minute)
	failures := cursor.Overdue(10 * time.Minute)
	require.Len(t, failures, 1)
	require.Equal(t, "a-1", failures[0].Unit)

	cursor.Retry()
	require.Equal(t, 10*time.Minute, cursor.TimeLeft(10*time.Minute))
}

func TestWaitingForPeopleCountsAgainstNoTimeout(t *testing.T) {
	cursor := &rollout.Cursor{Blocker: &rollout.Blocker{WaitsFor: "a freeze", Patient: true}}
	cursor.Spend(30 * 24 * time.Hour)
	cursor.Absorb(rollout.Sighting{})
	require.Empty(t, cursor.Overdue(time.Minute))
}

func offer(wave string, moves ...rollout.Move) rollout.Sighting {
	return rollout.Sighting{Wave: wave, Survey: rollout.Survey{Moves: moves}}
}

func TestWaveHoldsFallDueOnceAtEachBoundary(t *testing.T) {
	hold := []plan.Hold{{Approval: "x"}}
	tier := plan.Tier{AfterFirstWave: hold, BetweenWaves: hold}
	cursor := &rollout.Cursor{}
	for _, wave := range []struct {
		name string
		due  []rollout.Point
	}{
		{"a", nil},
		{"b", []rollout.Point{rollout.AfterFirstWave, rollout.BetweenWaves}},
		{"c", []rollout.Point{rollout.BetweenWaves}},
	} {
		sighting := offer(wave.name, replace(wave.name+"-0", wave.name, 1))
		moves, due := cursor.Next(sighting, tier, false)
		require.Equal(t, wave.due, due)
		if due != nil {
			require.Empty(t, moves)
			moves, due = cursor.Next(sighting, tier, false)
			require.Empty(t, due)
		}
		cursor.Launch(moves, rollout.Started{Outcomes: []rollout.Outcome{{}}})
		cursor.Flights = nil
	}
	require.Equal(t, []rollout.Point{rollout.After, rollout.During}, cursor.Closing())
}

func TestATierOfOneWaveStillHasItsAfterFirstWaveHolds(t *testing.T) {
	cursor := launched(rollout.Outcome{}, replace("a-0", "a", 1))
	require.Equal(t, []rollout.Point{rollout.AfterFirstWave, rollout.After, rollout.During}, cursor.Closing())
}

func TestRepairsGoBeforeBetweenUnitsHolds(t *testing.T) {
	tier := plan.Tier{BetweenUnits: []plan.Hold{{Soak: 1}}}
	cursor := &rollout.Cursor{Disturbed: true}
	moves, due := cursor.Next(offer("a", repair("a-0", "a"), replace("a-1", "a", 1)), tier, false)
	require.Equal(t, []string{"a-0"}, ids(moves))
	require.Empty(t, due)

	moves, due = cursor.Next(offer("a", replace("a-1", "a", 1)), tier, false)
	require.Empty(t, moves)
	require.Equal(t, []rollout.Point{rollout.BetweenUnits}, due)
}

func TestARollbackKeepsOnlyTheHoldsThatPaceUnits(t *testing.T) {
	pacing := []plan.Hold{{Soak: 1}, {Check: &plan.Check{Timeout: 1}}}
	tier := plan.Tier{BetweenWaves: pacing, BetweenUnits: append([]plan.Hold{{Approval: "x"}, {Check: &plan.Check{}}}, pacing...)}
	require.Equal(t, pacing, rollout.BetweenUnits.Holds(tier, true))
	require.Empty(t, rollout.BetweenWaves.Holds(tier, true))
}

func TestAFinishingTurnStartsStagesButNoMoves(t *testing.T) {
	stage := replace("node-1", "a", 2)
	survey := rollout.Survey{
		Waves: []rollout.Wave{{Name: "a", Outdated: 1}}, Moves: []rollout.Move{replace("node-2", "a", 2)},
		Progress: []rollout.Progress{{ID: "node-1", Next: &stage}},
	}
	sighting := rollout.Turn{Finishing: true}.Sight(survey, flying(stage))
	require.Equal(t, []string{"node-1"}, ids(sighting.Startable(flying(stage))))
}

func TestALandingTurnStartsOnlyRepairsUntilNothingIsInFlight(t *testing.T) {
	survey := rollout.Survey{Waves: []rollout.Wave{{Name: "a", Outdated: 2}}, Moves: []rollout.Move{replace("a-1", "a", 3), repair("a-2", "a")}}
	landing := rollout.Turn{Landing: true}
	require.Equal(t, []string{"a-2"}, ids(landing.Sight(survey, flying(replace("a-0", "a", 3))).Survey.Moves))
	require.Len(t, landing.Sight(survey, nil).Survey.Moves, 2)
}

func TestBetweenUnitsHoldsAreDueAgainAfterAWaitForAWindow(t *testing.T) {
	tier := plan.Tier{BetweenUnits: []plan.Hold{{Check: &plan.Check{Timeout: 1}}}}
	cursor := &rollout.Cursor{Entered: []string{"a"}}
	cursor.Absorb(rollout.Sighting{Survey: rollout.Survey{Blocker: &rollout.Blocker{WaitsFor: "the next window", Patient: true}}})

	_, due := cursor.Next(offer("a", replace("a-1", "a", 1)), tier, false)
	require.Equal(t, []rollout.Point{rollout.BetweenUnits}, due)
}
