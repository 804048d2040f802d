package workflows_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
)

// followMoves has a function report on the moves in flight, once a minute. The tier db needs one pod replaced, until
// the function calls that complete.
func (s *scene) followMoves(report func(rollout.Flight) rollout.Progress) {
	var replaced atomic.Bool
	sight := func(watched time.Duration) func(context.Context, rollout.AwaitRequest) (rollout.Sighting, error) {
		return func(_ context.Context, request rollout.AwaitRequest) (rollout.Sighting, error) {
			var survey rollout.Survey
			switch {
			case len(request.Flights) > 0:
				progress := report(request.Flights[0])
				replaced.Store(progress == request.Flights[0].Completed())
				survey.Progress = []rollout.Progress{progress}
			case replaced.Load():
				survey.Done = true
			default:
				survey.Moves = []rollout.Move{{ID: "db-0", Summary: "Replace db-0", Unit: "db-0"}}
			}
			return rollout.Sighting{View: "seen", Survey: survey, Watched: watched}, nil
		}
	}
	s.OnActivity(rollout.ActivitySurvey, mock.Anything, mock.Anything).Return(sight(0))
	s.OnActivity(rollout.ActivityAwait, mock.Anything, mock.Anything).After(time.Minute).Return(sight(time.Minute))
}

func TestTimePausedCountsAgainstNoTimeout(t *testing.T) {
	// The pod takes half an hour, and the timeout is ten minutes.
	for want, paused := range map[rollout.State]bool{rollout.Completed: true, rollout.RolledBack: false} {
		t.Run(string(want), func(t *testing.T) {
			s := simulate(t, 1)
			var ready atomic.Bool
			s.at(30*time.Minute, func() { ready.Store(true) })
			s.followMoves(func(flight rollout.Flight) rollout.Progress {
				if ready.Load() || flight.ForEarlierGoal {
					return flight.Completed()
				}
				return flight.Waits("the new pod to be ready")
			})
			if paused {
				s.send(150*time.Second, rollout.Pause, rollout.Control{})
				s.send(28*time.Minute, rollout.Resume, rollout.Control{})
			}

			require.Equal(t, want, s.run("onFailure: Rollback\n"+oneStep).State)
		})
	}
}

func TestADroppedMoveIsNeitherCountedNorLoggedAsDone(t *testing.T) {
	s := simulate(t, 1)
	var reports atomic.Int32
	s.followMoves(func(flight rollout.Flight) rollout.Progress {
		if reports.Add(1) == 1 {
			return flight.Dropped()
		}
		return flight.Completed()
	})

	status := s.run(oneStep)

	require.EqualValues(t, 2, reports.Load(), "the move is offered and started again")
	require.Equal(t, "1 unit replaced", status.Reason)
	require.Equal(t, 1, strings.Count(string(rollout.Pack(status.Events)), "Done: Replace db-0"))
}

func TestHoldsStandBetweenWavesAndEachNeedsItsOwnApproval(t *testing.T) {
	s := simulate(t, 1)
	s.fleet.Zones = 3
	first, movesAtFirst := s.observe(time.Hour)
	s.send(2*time.Hour, rollout.Approve, rollout.Control{})
	second, movesAtSecond := s.observe(3 * time.Hour)
	s.send(4*time.Hour, rollout.Approve, rollout.Control{Approval: "next-zone"})

	status := s.runPlan(planHead + "  - {name: db, workloads: {names: [statefulset/db]}, betweenWaves: [{soak: 1m}, {approval: next-zone}]}\n" + oneStep)

	require.Equal(t, "waiting for approval next-zone at tier db in c0", first.Reason)
	require.Len(t, *movesAtFirst, 1)
	require.Equal(t, rollout.Waiting, second.State)
	require.Len(t, *movesAtSecond, 2)
	require.Equal(t, "3 units replaced", status.Reason)
}

func TestAControlNeedsNoPayload(t *testing.T) {
	for ending, want := range map[rollout.Verb]rollout.State{rollout.Abort: rollout.Aborted, rollout.Rollback: rollout.RolledBack} {
		s := simulate(t, 1)
		verbs := []rollout.Verb{rollout.Pause, rollout.Resume, rollout.Approve, ending}
		for i, verb := range verbs {
			s.at(time.Duration(i+1)*time.Hour, func() { s.SignalWorkflow(string(verb), nil) })
		}

		status := s.run("steps: [{name: all, extendTo: [c0], before: [{approval: first}, {approval: second}]}]")

		require.Equal(t, want, status.State)
		require.Len(t, status.Controls, len(verbs))
		require.False(t, slices.ContainsFunc(status.Controls, func(record rollout.ControlRecord) bool { return record.Refused }))
	}
}

// rollBackClosed rolls the scene's closed rollout back in a new run, as `stagger rollback` does.
func (s *scene) rollBackClosed() (*scene, rollout.Status) {
	answer, err := s.QueryWorkflow(rollout.QueryCheckpoint)
	require.NoError(s.t, err)
	var checkpoint json.RawMessage
	require.NoError(s.t, answer.Get(&checkpoint))
	reopened := simulate(s.t, s.fleet.Clusters)
	s.fleet.Register(reopened)
	reopened.ExecuteWorkflow(rollout.WorkflowRollout, nil, checkpoint)
	return reopened, reopened.result()
}

func TestACompletedRolloutIsRolledBackLastTierFirstAndOnlyOnce(t *testing.T) {
	s := simulate(t, 1)
	s.run(oneStep)

	reopened, status := s.rollBackClosed()

	require.Equal(t, rollout.RolledBack, status.State)
	require.Equal(t, []string{"c0/db", "c0/web", "undo c0/web", "undo c0/db"}, s.fleet.Moves())
	_, err := reopened.QueryWorkflow(rollout.QueryCheckpoint)
	require.ErrorContains(t, err, "rolled back already")
}

func TestARollbackStopsShortOfAnIrreversibleTier(t *testing.T) {
	s := simulate(t, 1)
	s.runPlan(planHead + `
  - {name: cache, workloads: {names: [statefulset/cache]}}
  - {name: db, workloads: {names: [statefulset/db]}, irreversible: true}
  - {name: web, workloads: {names: [deployment/web]}}
` + oneStep)

	_, status := s.rollBackClosed()

	require.Equal(t, []string{"c0/cache", "c0/db", "c0/web", "undo c0/web"}, s.fleet.Moves())
	require.Contains(t, status.Reason, "rolled back in part")
	require.Equal(t, []string{"cluster c0, tier db: not rolled back, nor are the tiers before it: the plan marks it irreversible"}, status.Left)
	require.Equal(t, []string{"cluster c0, tier cache: statefulset/cache-a", "cluster c0, tier db: statefulset/db-a"}, status.StillChanged)
}
