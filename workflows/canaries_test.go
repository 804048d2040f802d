package workflows_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
)

const canaryPlan = planHead + `  - {name: web, workloads: {names: [deployment/web], strategy: Canary, images: {app: "app:2"}}}
steps:
  - {name: some, extendTo: [c0], capacity: {incumbent: 90, contender: 10}, after: [{approval: first}, {approval: second}]}
  - {name: all, extendTo: [c0]}
`

// crashCanaryAfter makes each monitoring of the canary fail after a while, and counts the withdrawals.
func (s *scene) crashCanaryAfter(delay time.Duration) (withdrawals *atomic.Int32) {
	monitoring := mock.MatchedBy(func(request rollout.AwaitRequest) bool { return request.Monitoring })
	s.OnActivity(rollout.ActivityAwait, mock.Anything, monitoring).After(delay).Return(
		rollout.Sighting{Survey: rollout.Survey{Failure: rollout.Fail("pod/web-canary", "is crash-looping")}}, nil)
	s.OnActivity(rollout.ActivityAwait, mock.Anything, mock.Anything).Return(s.fleet.Await)
	withdrawals = new(atomic.Int32)
	s.OnActivity(rollout.ActivityCleanup, mock.Anything, mock.Anything).After(time.Minute).Return(
		func(_ context.Context, request rollout.Request) (rollout.Leftovers, error) {
			if request.Goal.Withdraw {
				withdrawals.Add(1)
			}
			return rollout.Leftovers{}, nil
		})
	return withdrawals
}

func TestACanaryThatFailsAtAHoldIsWithdrawnBeforeTheHaltAndPassesItsHoldsAnew(t *testing.T) {
	s := simulate(t, 1)
	withdrawals := s.crashCanaryAfter(2 * time.Hour)
	s.send(time.Hour, rollout.Approve, rollout.Control{})
	halting, _ := s.observe(2*time.Hour + 30*time.Second)
	halted, _ := s.observe(3 * time.Hour)
	s.send(4*time.Hour, rollout.Resume, rollout.Control{})
	resumed, _ := s.observe(5 * time.Hour)
	s.send(5*time.Hour+time.Minute, rollout.Abort, rollout.Control{})

	s.runPlan(canaryPlan)

	require.Contains(t, halting.Reason, "halting, once the canaries are withdrawn")
	require.Equal(t, rollout.Halted, halted.State)
	require.EqualValues(t, 1, withdrawals.Load())
	require.Equal(t, "waiting for approval first at step some", resumed.Reason)
}

func TestAPausedRolloutKeepsItsCanaryAndHaltsIfThatFails(t *testing.T) {
	s := simulate(t, 1)
	withdrawals := s.crashCanaryAfter(2 * time.Hour)
	s.send(time.Hour, rollout.Pause, rollout.Control{})
	paused, _ := s.observe(150 * time.Minute)
	halted, _ := s.observe(4 * time.Hour)
	s.send(5*time.Hour, rollout.Abort, rollout.Control{})

	s.runPlan("onFailure: Rollback\n" + canaryPlan)

	require.Equal(t, rollout.Paused, paused.State)
	require.Equal(t, rollout.Partial, paused.Clusters[0].Tiers[0].Phase)
	require.Equal(t, rollout.Halted, halted.State, "a pause promises that nothing starts, not even a rollback")
	require.EqualValues(t, 1, withdrawals.Load())
}
