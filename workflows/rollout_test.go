package workflows_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"

	"stagger.dev/stagger/rollout"
)

const threeSteps = `
steps:
  - {name: one, extendTo: [c0]}
  - {name: two, extendTo: [c1], before: [{approval: two}]}
  - {name: three, extendTo: [c2], before: [{approval: three}]}
`

func TestASoakStandsStillDuringAPause(t *testing.T) {
	s := simulate(t, 1)
	s.send(time.Hour, rollout.Pause, rollout.Control{})
	s.send(2*time.Hour, rollout.Resume, rollout.Control{})

	status := s.run("steps: [{name: one, extendTo: [c0], before: [{soak: 3h}]}]")

	require.InDelta(t, 4, status.EndedAt.Sub(status.StartedAt).Hours(), 0.2)
}

func TestAFailureRollsBackNewestClustersAndLastTiersFirst(t *testing.T) {
	s := simulate(t, 3)
	s.fleet.Broken = "c1/db"

	status := s.run("onFailure: Rollback\nsteps: [{name: one, extendTo: [c0]}, {name: all, extendTo: [fleet=all]}]")

	require.Equal(t, rollout.RolledBack, status.State)
	require.Equal(t, []string{"c0/db", "c0/web", "c1/db", "undo c1/db", "undo c0/web", "undo c0/db"}, s.fleet.Moves())
}

func TestGoingBackToAStepVoidsLaterApprovals(t *testing.T) {
	s := simulate(t, 3)
	s.send(1*time.Hour, rollout.Approve, rollout.Control{})
	s.send(2*time.Hour, rollout.Rollback, rollout.Control{ToStep: "one"})
	var paused, resumed rollout.Status
	s.at(3*time.Hour, func() { paused = s.status() })
	s.send(4*time.Hour, rollout.Resume, rollout.Control{})
	s.at(5*time.Hour, func() { resumed = s.status() })
	s.send(6*time.Hour, rollout.Abort, rollout.Control{})

	s.run(threeSteps)

	require.Equal(t, rollout.Paused, paused.State)
	require.Equal(t, "two", resumed.Holds[0].Approval)
	require.Equal(t, []string{"c0/db", "c0/web", "c1/db", "c1/web", "undo c1/web", "undo c1/db"}, s.fleet.Moves())
}

func TestARollbackSaysThatItLeftASkippedClusterOut(t *testing.T) {
	s := simulate(t, 3)
	s.fleet.Broken = "c0/web"
	s.send(1*time.Hour, rollout.Resume, rollout.Control{SkipClusters: []string{"c0"}})
	s.send(2*time.Hour, rollout.Rollback, rollout.Control{})

	status := s.run(threeSteps)

	require.Contains(t, status.Reason, "rolled back in part")
	require.Contains(t, status.Left[0], "cluster c0: skipped")
	_, err := s.QueryWorkflow(rollout.QueryCheckpoint)
	require.NoError(t, err, "another rollback must be able to reach it")
}

func TestAStepDoesNotEndWhileItsDuringCheckIsBad(t *testing.T) {
	s := simulate(t, 2)
	s.RegisterActivityWithOptions(func(ctx context.Context, request rollout.CheckRequest) (rollout.Checked, error) {
		if request.Throughout {
			// The check is bad, but within its timeout for as long as the step takes.
			return rollout.Checked{}, activity.ErrResultPending
		}
		return rollout.Checked{Failure: rollout.Fail("check", "still bad")}, ctx.Err()
	}, activity.RegisterOptions{Name: rollout.ActivityCheck})

	status := s.run(`onFailure: Rollback
steps:
  - {name: one, extendTo: [c0], during: [{check: {webhook: health, timeout: 5m}}]}
  - {name: two, extendTo: [c1]}
`)

	require.Equal(t, "still bad", status.Failures[0].Cause)
	require.NotContains(t, s.fleet.Moves(), "c1/db")
}
