package workflows_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"

	"stagger.dev/stagger/rollout"
)

func TestAWorkerLostRightAfterAReportWasHeldBackShowsInTheStatus(t *testing.T) {
	s := simulate(t, 1)
	s.fleet.TaskQueue = "far"
	move := rollout.Move{ID: "pod", Summary: "Replace the pod"}
	waiting := func(view string) rollout.Sighting {
		return rollout.Sighting{View: view, Survey: rollout.Survey{Progress: []rollout.Progress{{ID: move.ID, WaitsFor: view}}}}
	}
	s.OnActivity(rollout.ActivitySurvey, mock.Anything, mock.Anything).Return(
		rollout.Sighting{View: "due", Survey: rollout.Survey{Moves: []rollout.Move{move}}}, nil)
	s.OnActivity(rollout.ActivityStart, mock.Anything, mock.Anything).Return(rollout.Started{Outcomes: []rollout.Outcome{{}}}, nil)
	s.OnActivity(rollout.ActivityAwait, mock.Anything, mock.Anything).After(time.Minute).Return(waiting("a node"), nil).Once()
	s.OnActivity(rollout.ActivityAwait, mock.Anything, mock.Anything).Return(waiting("readiness"), nil).Once()
	s.OnActivity(rollout.ActivityAwait, mock.Anything, mock.Anything).After(20 * time.Second).Return(
		func(context.Context, rollout.AwaitRequest) (rollout.Sighting, error) {
			unserved := temporal.NewTimeoutError(enums.TIMEOUT_TYPE_SCHEDULE_TO_START, nil)
			return rollout.Sighting{}, unserved
		})
	var status rollout.Status
	s.at(3*time.Minute, func() { status = s.status() })
	s.send(4*time.Minute, rollout.Abort, rollout.Control{})

	s.run("steps: [{name: all, extendTo: [c0]}]")

	require.Equal(t,
		[]rollout.MoveStatus{{Summary: move.Summary, WaitsFor: `a worker: no worker is on the task queue "far" of cluster c0`}},
		status.Clusters[0].Tiers[0].InFlight)
}
