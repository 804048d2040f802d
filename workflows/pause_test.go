package workflows_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// listen tells of everything that can wake a workflow from within, at its beginning and at its end. A workflow that
// nothing wakes has no task, and so adds no event to its history.
func (s *scene) listen(hear func(what string)) {
	s.SetOnTimerScheduledListener(func(string, time.Duration) { hear("a timer is set") })
	s.SetOnTimerFiredListener(func(string) { hear("a timer fires") })
	s.SetOnActivityStartedListener(func(info *activity.Info, _ context.Context, _ converter.EncodedValues) {
		hear(info.ActivityType.Name + " begins")
	})
	s.SetOnActivityCompletedListener(func(info *activity.Info, _ converter.EncodedValue, _ error) { hear(info.ActivityType.Name + " ends") })
	s.SetOnLocalActivityStartedListener(func(*activity.Info, context.Context, []any) { hear("a local activity begins") })
	s.SetOnChildWorkflowStartedListener(func(*workflow.Info, workflow.Context, converter.EncodedValues) { hear("a leg begins") })
	s.SetOnChildWorkflowCompletedListener(func(*workflow.Info, converter.EncodedValue, error) { hear("a leg ends") })
}

func TestARolloutPausedForAMonthGrowsNoHistory(t *testing.T) {
	const settled, month = 2 * time.Hour, 30 * 24 * time.Hour
	for name, test := range map[string]struct {
		holds string
		// pauseWhen is what brings the pause on. Without it, the pause comes after an hour.
		pauseWhen string
	}{
		"at an approval":        {},
		"in a soak":             {holds: "after: [{soak: 3h}]"},
		"beside a during check": {holds: "during: [{check: {webhook: health}}], after: [{soak: 3h}]"},
		"with a move in flight": {pauseWhen: rollout.ActivityStart + " begins"},
	} {
		t.Run(name, func(t *testing.T) {
			s := simulate(t, 3)
			// Like a real check, this one returns from time to time, to be asked again.
			s.OnActivity(rollout.ActivityCheck, mock.Anything, mock.Anything).After(10 * time.Minute).Return(
				func(_ context.Context, request rollout.CheckRequest) (rollout.Checked, error) {
					return rollout.Checked{Passed: !request.Throughout}, nil
				})
			var heard []string
			s.listen(func(what string) {
				if heard = append(heard, what); what == test.pauseWhen {
					test.pauseWhen = ""
					s.SignalWorkflow(string(rollout.Pause), nil)
				}
			})
			s.send(time.Hour, rollout.Pause, rollout.Control{})
			var from, to int
			var before, after rollout.Status
			s.at(settled, func() { from, before = len(heard), s.status() })
			s.at(settled+month, func() {
				to, after = len(heard), s.status()
				s.SignalWorkflow(string(rollout.Resume), nil)
				s.SignalWorkflow(string(rollout.Approve), "last")
			})

			status := s.run("steps:\n  - {name: most, extendTo: [c0, c1], " + test.holds + "}\n  - {name: last, extendTo: [c2], before: [{approval: last}]}")

			require.Equal(t, rollout.Paused, before.State)
			require.Empty(t, heard[from:to])
			require.Equal(t, before, after)
			require.NotEmpty(t, heard[to:], "the listeners must hear the rollout go on")
			require.Equal(t, "6 units replaced in 3 clusters", status.Reason)
		})
	}
}

func TestAPauseIsNotCompleteWhileAStartThatLostItsAnswerMayBeSentAgain(t *testing.T) {
	s := simulate(t, 1)
	starts := 0
	s.OnActivity(rollout.ActivityStart, mock.Anything, mock.Anything).After(time.Hour).Return(
		func(context.Context, rollout.StartRequest) (rollout.Started, error) {
			if starts++; starts == 1 {
				return rollout.Started{Outcomes: []rollout.Outcome{{Unknown: "the response is lost"}}}, nil
			}
			return rollout.Started{Outcomes: []rollout.Outcome{{}}}, nil
		})
	write := rollout.Move{ID: "write", Summary: "Apply the change"}
	sight := func(context.Context, rollout.AwaitRequest) (rollout.Sighting, error) {
		switch starts {
		case 0:
			return rollout.Sighting{View: "due", Survey: rollout.Survey{Moves: []rollout.Move{write}}}, nil
		case 1:
			return rollout.Sighting{View: "half made", Survey: rollout.Survey{Progress: []rollout.Progress{{ID: write.ID, Next: &write}}}}, nil
		}
		return rollout.Sighting{View: "made", Survey: rollout.Survey{Progress: []rollout.Progress{{ID: write.ID}}}}, nil
	}
	s.OnActivity(rollout.ActivitySurvey, mock.Anything, mock.Anything).Return(sight)
	s.OnActivity(rollout.ActivityAwait, mock.Anything, mock.Anything).After(2*time.Hour).Return(
		rollout.Sighting{View: "done", Survey: rollout.Survey{Progress: []rollout.Progress{{ID: write.ID, Done: true}}}}, nil)
	var whileSentAgain, afterwards rollout.Status
	s.send(30*time.Minute, rollout.Pause, rollout.Control{})
	s.at(90*time.Minute, func() { whileSentAgain = s.status() })
	s.at(150*time.Minute, func() { afterwards = s.status() })
	s.send(10*time.Hour, rollout.Abort, rollout.Control{})

	s.run("steps: [{name: all, extendTo: [c0]}]")

	require.Equal(t, 2, starts)
	require.Equal(t, rollout.Pausing, whileSentAgain.State)
	require.Equal(t, rollout.Paused, afterwards.State)
	require.True(t, afterwards.Finishing, "the pause does not wait for the move to end")
}
