package workflows_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"

	"stagger.dev/stagger/rollout"
)

const (
	helm        = "helm 5c1e07a2"
	withCommand = "command: " + helm + "\n"
)

// begins asks, as `stagger` does, whether a command may begin in c0. The answer is there once the workflow waits again.
func (s *scene) begins(when time.Duration, command string) *rollout.CommandAttempt {
	attempt := new(rollout.CommandAttempt)
	s.at(when, func() {
		s.UpdateWorkflow(rollout.UpdateCommandBegins, "begins"+when.String(), &testsuite.TestUpdateCallback{
			OnComplete: func(result any, err error) {
				require.NoError(s.t, err)
				*attempt = result.(rollout.CommandAttempt)
			},
		}, rollout.CommandTurn{Command: command, Cluster: "c0"})
	})
	return attempt
}

// ends reports the end of an attempt, and gives the error of that.
func (s *scene) ends(when time.Duration, attempt *rollout.CommandAttempt, failure string) *error {
	refusal := new(error)
	s.at(when, func() {
		ended := *attempt
		ended.Failure = failure
		s.UpdateWorkflow(rollout.UpdateCommandReport, "ends"+when.String(),
			&testsuite.TestUpdateCallback{OnComplete: func(_ any, err error) { *refusal = err }}, ended)
	})
	return refusal
}

func TestNothingRollsUntilTheLatestAttemptOfTheCommandHasSucceeded(t *testing.T) {
	s := simulate(t, 1)
	failing := s.begins(time.Second, helm)
	s.ends(2*time.Second, failing, "exit status 1")
	silent, beside := s.begins(3*time.Second, helm), s.begins(4*time.Second, helm)
	latest := s.begins(25*time.Second, helm)
	refusal := s.ends(26*time.Second, silent, "")
	var meanwhile rollout.Status
	s.at(27*time.Second, func() { meanwhile = s.status() })
	s.ends(28*time.Second, latest, "")

	status := s.run(withCommand + oneStep)

	require.Equal(t, rollout.CommandAttempt{Running: true}, *beside)
	require.ErrorContains(t, *refusal, "another command has had its turn")
	require.Equal(t, rollout.Waiting, meanwhile.State)
	require.Equal(t, rollout.Pending, meanwhile.Clusters[0].Tiers[0].Phase)
	require.Equal(t, rollout.Completed, status.State)
}

func TestACommandBeginsOnlyOnARecentSightWhileTheRolloutRunsAndIfItIsThePlans(t *testing.T) {
	s := simulate(t, 1)
	another := s.begins(time.Second, "helm 00000000")
	s.send(2*time.Second, rollout.Pause, rollout.Control{})
	paused := s.begins(3*time.Second, helm)
	s.send(4*time.Second, rollout.Resume, rollout.Control{})
	stale, fresh := s.begins(time.Hour, helm), s.begins(time.Hour+time.Second, helm)
	s.ends(2*time.Hour, fresh, "")

	require.Equal(t, rollout.Completed, s.run(withCommand+oneStep).State)

	require.Zero(t, *another)
	require.Zero(t, *paused)
	require.Zero(t, *stale)
	require.NotZero(t, *fresh)
}

func TestARevertIsNotRunWhereTheCommandNeverBegan(t *testing.T) {
	s := simulate(t, 1)
	s.send(time.Second, rollout.Rollback, rollout.Control{Command: "helm 11111111"})

	status := s.run(withCommand + oneStep)

	require.Equal(t, rollout.RolledBack, status.State)
	require.False(t, status.Changed)
}

func TestTheFirstTiersBeforeHoldsComeAheadOfTheCommandAndOnlyOnce(t *testing.T) {
	s := simulate(t, 1)
	early, cleared := s.begins(time.Second, helm), s.begins(time.Hour+time.Second, helm)
	s.ends(time.Hour+2*time.Second, cleared, "")

	status := s.runPlan(planHead + "  - {name: db, before: [{soak: 1h}], workloads: {names: [statefulset/db]}}\n" + withCommand + oneStep)

	require.Zero(t, *early)
	require.Less(t, status.EndedAt.Sub(status.StartedAt), 2*time.Hour)
}
