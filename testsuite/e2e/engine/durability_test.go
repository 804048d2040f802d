package engine_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestTheJobRollsZoneByZoneAndThenTheDeployment(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	ref := s.Deploy(sandbox.SampleJob(3)...)
	s.Cluster.Script(s.Namespace, "", sandbox.Script{
		Start: sandbox.Span{Max: 300 * time.Millisecond}, Stop: sandbox.Span{Max: 200 * time.Millisecond},
	})

	run := s.Run("run", s.Plan(job("app:2", "")))

	ref.Require(t, jobRules(s)...)
	requireRunning(t, s, ingesters, "app:2", 9)
	requireRunning(t, s, api, "app:2", 3)
	require.Contains(t, run.Output(), "Replace ingester-b-1 in zone b")
	require.Contains(t, s.Run("run", s.Plan(job("app:2", ""))).Output(), "nothing to roll")
}

func TestKill9AtRandomMomentsLosesNothing(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 9))
			s := suite.Embedded(t)
			ref := s.Deploy(sandbox.SampleJob(4)...)
			s.Cluster.Script(s.Namespace, "", sandbox.Script{Start: sandbox.Span{Min: 200 * time.Millisecond, Max: time.Second}})
			// The approval keeps the rollout open, so that every kill lands inside it.
			plan := s.Plan(job("app:2", "after: [{approval: last}]"))

			// The first kill may land while the state folder is being created.
			for _, disrupted := range []int{0, 1 + random.IntN(3), 4 + random.IntN(4), 8 + random.IntN(4)} {
				run := s.Start("run", plan)
				waitDisrupted(t, ref, disrupted)
				<-time.After(time.Duration(random.Int64N(int64(400 * time.Millisecond))))
				run.Kill()
			}
			run := s.Start("run", plan)
			run.WaitLine("approval last")
			s.Run("approve", s.Name)
			run.RequireExit(0)

			ref.Require(t, jobRules(s)...)
			requireRunning(t, s, ingesters, "app:2", 12)
		})
	}
}

func waitDisrupted(t *testing.T, ref *referee.Referee, count int) {
	t.Helper()
	require.NoError(t, sandbox.Until(t.Context(), func(ctx context.Context) error {
		timeline, err := ref.Timeline(ctx)
		if seen := len(timeline.Disrupted(ingesters)); err == nil && seen < count {
			return fmt.Errorf("%d of %d pods have been disrupted", seen, count)
		}
		return err
	}))
}

func TestAnOutageOfTheAPIServerIsWaitedOut(t *testing.T) {
	t.Parallel()
	s := suite.On(t, sandbox.New(t, sandbox.Options{})).Use(suite.Temporal(t))
	ref := s.Deploy(sandbox.SampleJob(2)...)
	holdStarts(s)
	s.Worker()
	s.Cluster.StopAPIServer()
	run := s.Start("run", s.Plan(job("app:2", "")))
	run.WaitLine("for an outage to end")
	require.NoError(t, s.Cluster.StartAPIServer(t.Context()))
	waitInFlight(s, 2)

	s.Cluster.StopAPIServer()
	s.WaitStatus(s.Name, func(status rollout.Status) bool { return mentions(status, "an outage in sandbox") })
	require.NoError(t, s.Cluster.StartAPIServer(t.Context()))
	s.Cluster.ReleaseAll(s.Namespace)

	run.RequireExit(0)
	ref.Require(t, jobRules(s)...)
}

// The server suggests continue-as-new after 60 events, so both workflows meet it many times in one small rollout.
func TestContinueAsNewKeepsTheCursorTheHoldsAndTheControls(t *testing.T) {
	t.Parallel()
	temporal, err := harness.StartTemporal(t.Context(), "--dynamic-config-value", "limit.historyCount.suggestContinueAsNew=60")
	require.NoError(t, err)
	t.Cleanup(temporal.Stop)
	s := suite.Embedded(t).Use(temporal)
	ref := s.Deploy(sandbox.SampleJob(3)...)
	s.Worker()
	run := s.Start("run", s.Plan(job("app:2", "afterFirstWave: [{approval: first}]\n    after: [{approval: last}]")))
	before := waitApproval(s, "first")
	s.Run("approve", s.Name, "last")
	s.Run("pause", s.Name)

	runs := map[string]bool{}
	for len(runs) < 3 {
		require.NoError(t, temporal.Client.SignalWorkflow(t.Context(), s.Name, "", "pause", nil))
		s.Status(s.Name)
		described, err := temporal.Client.DescribeWorkflowExecution(t.Context(), s.Name, "")
		require.NoError(t, err)
		runs[described.GetWorkflowExecutionInfo().GetExecution().GetRunId()] = true
	}
	require.Equal(t, before.ID, s.WaitState(s.Name, rollout.Paused).ID)
	s.Run("approve", s.Name)
	s.Run("resume", s.Name)

	run.RequireExit(0)
	ref.Require(t, jobRules(s)...)
}
