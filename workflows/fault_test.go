package workflows_test

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

const faultReport = "a fault in Stagger itself; please report it: boom"

// panicIn makes an activity end as one that panics does, and counts its calls.
func (s *scene) panicIn(name string) *atomic.Int32 {
	calls := new(atomic.Int32)
	s.RegisterActivityWithOptions(func(context.Context, json.RawMessage) (struct{}, error) {
		calls.Add(1)
		return struct{}{}, temporal.NewNonRetryableApplicationError(faultReport, rollout.ErrorFault, nil)
	}, activity.RegisterOptions{Name: name})
	return calls
}

func TestAPanicOfAnActivityHaltsTheRolloutAtOnce(t *testing.T) {
	for _, name := range []string{
		rollout.ActivityLock, rollout.ActivitySurvey, rollout.ActivityStart, rollout.ActivityAwait,
		rollout.ActivityCleanup, rollout.ActivityLookBack, rollout.ActivityCheck,
	} {
		t.Run(name, func(t *testing.T) {
			s := simulate(t, 1)
			calls := s.panicIn(name)
			halted, _ := s.observe(time.Minute)
			var callsUntilHalt int32
			s.at(time.Hour, func() { callsUntilHalt = calls.Load() })
			s.send(2*time.Hour, rollout.Abort, rollout.Control{})

			s.run("steps: [{name: all, extendTo: [c0], after: [{check: {webhook: health}}]}]")

			require.Equal(t, rollout.Halted, halted.State)
			require.Contains(t, halted.Reason, faultReport)
			require.LessOrEqual(t, callsUntilHalt, int32(2), "only the leg that finishes the moves in flight may ask again")
		})
	}
}

func TestAPanicBeforeTheFirstChangeRefusesTheRollout(t *testing.T) {
	for _, name := range []string{rollout.ActivityLoad, rollout.ActivityPreflight} {
		t.Run(name, func(t *testing.T) {
			s := simulate(t, 1)
			calls := s.panicIn(name)

			s.ExecuteWorkflow(rollout.WorkflowRollout, twoTiers+oneStep, nil)

			require.ErrorContains(t, s.GetWorkflowError(), "refused, with nothing changed")
			require.ErrorContains(t, s.GetWorkflowError(), faultReport)
			require.EqualValues(t, 1, calls.Load())
		})
	}
}

func TestAPanicWhileTheRolloutClosesIsListedAsLeft(t *testing.T) {
	s := simulate(t, 1)
	s.panicIn(rollout.ActivityUnlock)
	require.Contains(t, s.run(oneStep).Left[0], faultReport)
}

func TestAPanicOfAnActivityEndsAnAutoroll(t *testing.T) {
	decoded, err := plan.Decode([]byte(twoTiers + oneStep))
	require.NoError(t, err)
	awaitingRenewal := rollout.Overview{ID: "1", Open: true, PlanDigest: decoded.Digest(), Superseded: "a newer change"}
	for name, latest := range map[string]rollout.Overview{
		rollout.ActivityFollow: {}, rollout.ActivityPending: {}, rollout.ActivityRenew: awaitingRenewal,
	} {
		t.Run(name, func(t *testing.T) {
			s := simulate(t, 1)
			s.RegisterActivityWithOptions(func(context.Context, rollout.FollowRequest) (rollout.Overview, error) { return latest, nil },
				activity.RegisterOptions{Name: rollout.ActivityFollow})
			calls := s.panicIn(name)

			s.ExecuteWorkflow(rollout.WorkflowAutoroll, twoTiers+oneStep, nil)

			require.ErrorContains(t, s.GetWorkflowError(), faultReport)
			require.EqualValues(t, 1, calls.Load())
		})
	}
}
