package workflows_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
)

var (
	healthy  = rollout.LookedBack{}
	ailing   = rollout.LookedBack{WaitsFor: "db-0 to be available again"}
	crashing = rollout.LookedBack{Failure: &rollout.Failure{Object: "pod/db-0", Unit: "db-0", Cause: "is crash-looping"}}
)

const twoSteps = "steps: [{name: first, extendTo: [c0], after: [{soak: 2h}]}, {name: rest, extendTo: [c1]}]"

// observe notes the status and the moves so far at a time.
func (s *scene) observe(when time.Duration) (status *rollout.Status, moves *[]string) {
	status, moves = new(rollout.Status), new([]string)
	s.at(when, func() { *status, *moves = s.status(), s.fleet.Moves() })
	return status, moves
}

func TestACrashDuringASoakHaltsAtOnceAndItsUnitCanBeSkipped(t *testing.T) {
	s := simulate(t, 2)
	s.at(time.Hour, func() { s.setHealth("c0", crashing) })
	halted, moves := s.observe(time.Hour + time.Minute)
	s.at(5*time.Hour, func() { s.setHealth("c0", healthy) })
	s.send(6*time.Hour, rollout.Resume, rollout.Control{SkipUnits: []string{"db-0"}})

	status := s.run(twoSteps)

	require.Equal(t, rollout.Halted, halted.State)
	require.Equal(t, "cluster c0, tier db: pod/db-0: is crash-looping", halted.Reason)
	require.Equal(t, []string{"c0/db", "c0/web"}, *moves)
	require.Equal(t, "4 units replaced in 2 clusters, 1 skipped", status.Reason)
}

func TestAHoldEndsOnlyOnceWhatWasChangedIsBackAndIsNotRepeated(t *testing.T) {
	s := simulate(t, 2)
	s.at(time.Hour, func() { s.setHealth("c0", ailing) })
	waiting, moves := s.observe(3 * time.Hour)
	s.send(4*time.Hour, rollout.Pause, rollout.Control{})
	s.send(5*time.Hour, rollout.Resume, rollout.Control{})
	s.at(6*time.Hour, func() { s.setHealth("c0", healthy) })

	status := s.run(twoSteps)

	require.Equal(t, "db in c0 waits for db-0 to be available again", waiting.Reason)
	require.Empty(t, waiting.Holds)
	require.Equal(t, []string{"c0/db", "c0/web"}, *moves)
	require.WithinDuration(t, status.StartedAt.Add(6*time.Hour), status.EndedAt, time.Minute)
}

// Each start takes an hour, and c0 falls ill while one is under way.
func TestNothingBeginsOrCompletesWhileWhatWasChangedIsDown(t *testing.T) {
	for next, test := range map[string]struct {
		clusters, zones int
		// started is the number of the start after which the rollout must wait.
		started int
	}{
		"wave":                    {clusters: 1, zones: 2, started: 1},
		"tier":                    {clusters: 1, zones: 1, started: 1},
		"wave of a later tier":    {clusters: 1, zones: 2, started: 3},
		"wave of a later cluster": {clusters: 2, zones: 2, started: 5},
		"end":                     {clusters: 1, zones: 1, started: 2},
	} {
		t.Run(next, func(t *testing.T) {
			s := simulate(t, test.clusters)
			s.fleet.Zones = test.zones
			s.OnActivity(rollout.ActivityStart, mock.Anything, mock.Anything).After(time.Hour).Return(
				func(_ context.Context, request rollout.StartRequest) (rollout.Started, error) {
					return s.fleet.Start(request), nil
				})
			s.OnActivity(rollout.ActivityLookBack, mock.Anything, mock.Anything).Return(s.lookBack)
			s.at(time.Duration(test.started)*time.Hour-time.Minute, func() { s.setHealth("c0", ailing) })
			waiting, moves := s.observe(20 * time.Hour)
			s.at(21*time.Hour, func() { s.setHealth("c0", healthy) })

			status := s.run("steps: [{name: all, extendTo: [fleet=all]}]")

			require.Len(t, *moves, test.started)
			require.Equal(t, rollout.Running, waiting.State)
			require.Equal(t, rollout.Completed, status.State)
		})
	}
}

func TestWhatBrokeDuringAPauseIsSeenBeforeTheNextMove(t *testing.T) {
	s := simulate(t, 2)
	s.send(time.Minute, rollout.Pause, rollout.Control{})
	s.at(time.Hour, func() { s.setHealth("c0", crashing) })
	s.send(2*time.Hour, rollout.Approve, rollout.Control{Approval: "go"})
	s.send(3*time.Hour, rollout.Resume, rollout.Control{})

	status := s.run("onFailure: Rollback\nsteps: [{name: first, extendTo: [c0]}, {name: rest, extendTo: [c1], before: [{approval: go}]}]")

	require.Equal(t, rollout.RolledBack, status.State)
	require.Equal(t, []string{"c0/db", "c0/web", "undo c0/web", "undo c0/db"}, s.fleet.Moves())
}

func TestAClusterStaysWatchedWhileTheEndOfAStepWaitsForAnother(t *testing.T) {
	s := simulate(t, 2)
	s.at(time.Hour, func() { s.setHealth("c1", ailing) })
	s.at(3*time.Hour, func() { s.setHealth("c0", crashing) })
	s.at(4*time.Hour, func() { s.setHealth("c1", healthy) })

	status := s.run("onFailure: Rollback\nsteps: [{name: all, extendTo: [fleet=all], after: [{soak: 2h}]}]")

	require.Equal(t, rollout.RolledBack, status.State)
}
