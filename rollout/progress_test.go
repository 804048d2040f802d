package rollout_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func TestWhatTheCursorMakesOfEachReportOnAMove(t *testing.T) {
	type flight = rollout.Flight
	waits := func(f flight) rollout.Progress { return f.Waits("readiness") }
	notSeen := func(f flight) rollout.Progress { return f.NotSeen("a sign") }
	unless := func(waitsFor string) func(flight) rollout.Progress {
		return func(f flight) rollout.Progress { return f.CompletedUnless(waitsFor) }
	}
	for behaviour, test := range map[string]struct {
		report                   func(flight) rollout.Progress
		unconfirmed, earlierGoal bool
		flies, counts, fails     bool
	}{
		"a completed move counts":                          {report: flight.Completed, counts: true},
		"so does one whose start went unanswered":          {report: flight.Completed, unconfirmed: true, counts: true},
		"one for an earlier goal does not":                 {report: flight.Completed, earlierGoal: true},
		"a move with nothing to wait for is complete":      {report: unless(""), counts: true},
		"a move with something to wait for is not":         {report: unless("readiness"), flies: true},
		"a move that waits keeps its claims":               {report: waits, flies: true},
		"a started move that doesn't show keeps them":      {report: notSeen, flies: true},
		"an unanswered move that doesn't show never began": {report: notSeen, unconfirmed: true},
		"a dropped move ends, and counts for nothing":      {report: flight.Dropped},
		"so does one whose start went unanswered, too":     {report: flight.Dropped, unconfirmed: true},
		"a failed move keeps its claims": {
			report: func(f flight) rollout.Progress { return f.Fails(rollout.Fail("", "hopeless")) }, flies: true, fails: true,
		},
	} {
		t.Run(behaviour, func(t *testing.T) {
			inFlight := flight{Move: replace("a-0", "a", 1), Unconfirmed: test.unconfirmed, ForEarlierGoal: test.earlierGoal}
			cursor := rollout.Cursor{Flights: []flight{inFlight}, Stalled: time.Minute, Setbacks: 3}
			progress := test.report(inFlight)

			landed, failures := cursor.Absorb(seen(progress))

			assert.Equal(t, test.flies, progress.InFlight())
			assert.Equal(t, test.flies, len(cursor.Flights) == 1, "in flight")
			assert.Equal(t, test.fails, len(failures) == 1, "failed")
			assert.Equal(t, test.counts, len(landed) == 1, "landed")
			assert.Equal(t, test.counts, cursor.Replaced == 1, "replaced")
			assert.Equal(t, test.counts, cursor.Stalled == 0, "the stall timer is reset")
			assert.Equal(t, test.counts, cursor.Backoff() == 0, "the backoff is reset")
		})
	}
}

func TestADroppedMoveEndsAnAwait(t *testing.T) {
	flights := flying(replace("a-0", "a", 1))
	require.True(t, seen(flights[0].Dropped()).Settles(flights))
}

func TestTheNextStageOfAMoveIsStartableUnlessTheMoveHasFailed(t *testing.T) {
	flights := flying(replace("node-1", "a", 1))
	sighting := seen(flights[0].Continues(rollout.Move{ID: "node-1", Summary: "Drain"}, "a drain"))
	require.Equal(t, "Drain", sighting.Startable(flights)[0].Summary)

	flights[0].Failed = true
	require.Empty(t, sighting.Startable(flights))
}

func TestAKindAndTheCursorAgreeOnWhenAMoveIsOverdue(t *testing.T) {
	tier := plan.Tier{ProgressTimeout: plan.Duration(time.Minute)}
	for behaviour, test := range map[string]struct {
		own, waited time.Duration
		overdue     bool
	}{
		"just within the tier's timeout": {waited: time.Minute - 1},
		"at the tier's timeout":          {waited: time.Minute, overdue: true},
		"within a longer one of its own": {own: time.Hour, waited: 2 * time.Minute},
		"at a shorter one of its own":    {own: time.Second, waited: time.Second, overdue: true},
	} {
		flight := rollout.Flight{Move: rollout.Move{Timeout: test.own}, Waited: test.waited}
		cursor := rollout.Cursor{Flights: []rollout.Flight{flight}}
		assert.Equal(t, test.overdue, flight.Overdue(tier), behaviour)
		assert.Equal(t, test.overdue, len(cursor.Overdue(tier.Timeout())) > 0, behaviour)
	}
}

func TestFollowUnpacksEachDetailOrFailsWhole(t *testing.T) {
	type detail struct{ UID string }
	flights := flying(rollout.Move{ID: "a", Detail: rollout.Pack(detail{"1"})}, rollout.Move{ID: "b"})
	followed, err := rollout.Follow[detail](flights)
	require.NoError(t, err)
	require.Equal(t, []rollout.Followed[detail]{{Flight: flights[0], Own: detail{"1"}}, {Flight: flights[1]}}, followed)

	_, err = rollout.Follow[int](flights)
	require.ErrorContains(t, err, "read stored int")
}
