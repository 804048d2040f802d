package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestACrashLoopCostsNoMoreThanTheBudgetAndRollsBack(t *testing.T) {
	for policy, options := range map[string][]sandbox.Option{"Parallel": nil, "OrderedReady": {sandbox.OrderedReady()}} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			s := suite.Service(t)
			options := append(options, sandbox.OnDelete(), sandbox.AcrossZones("a", "b", "c"))
			ref := s.Deploy(sandbox.StatefulSet("ingester", 9, options...), sandbox.Deployment("api", 1))
			s.Worker()

			run := s.Start("run", s.Plan(job("app:crash", ""))).RequireExit(3)
			require.Contains(t, run.Output(), "crash-looping: container app exited with code 1")
			require.Contains(t, run.Output(), "stagger rollback "+s.Name)
			ref.Require(t, referee.DisruptedAtMost(ingesters, 2), referee.Untouched(api))

			s.Start("rollback", s.Name)
			s.WaitState(s.Name, rollout.RolledBack)
			requireRunning(t, s, ingesters, "app:1", 9)
			ref.Require(t, referee.OneZoneAtATime(ingesters), referee.AtMostDown(ingesters, 2), referee.Untouched(api), referee.NoLitter(s.Name))
		})
	}
}

func TestOnFailureRollbackNeedsNobody(t *testing.T) {
	s, ref := served(t, 3)
	s.Start("run", s.Plan("onFailure: Rollback"+job("app:crash", ""))).RequireExit(1)

	status := s.WaitState(s.Name, rollout.RolledBack)
	require.Contains(t, status.Failures[0].Cause, "crash-looping: container app exited with code 1")
	requireRunning(t, s, ingesters, "app:1", 9)
	ref.Require(t, referee.AtMostDown(ingesters, 2), referee.Untouched("name=ingester-b"), referee.NoLitter(s.Name))
}

func TestASlowUnitHaltsAtItsTimeoutAndCanBeSkipped(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	ref := s.Deploy(sandbox.StatefulSet("ingester", 1, sandbox.OnDelete()), sandbox.Deployment("api", 1))
	s.Cluster.Script(s.Namespace, "app:slow", sandbox.Script{Outcome: sandbox.NeverReady})
	s.Worker()
	plan := s.Plan(`
tiers:
  - name: ingesters
    progressTimeout: 10s
    workloads: {namespace: $NAMESPACE, selector: app=ingester, images: {app: "app:slow"}}
  - name: api
    workloads: {namespace: $NAMESPACE, names: [deployment/api], images: {app: "app:2"}}
`)

	require.Contains(t, s.Start("run", plan).RequireExit(70).Output(), "--skip-unit ingester-0")
	ref.Require(t, referee.Untouched(api))
	require.Contains(t, s.Start("resume", s.Name, "--skip-unit", "ingester-7").RequireExit(2).Output(), "ingester-7")

	s.Run("resume", s.Name, "--skip-unit", "ingester-0")
	require.Contains(t, s.WaitState(s.Name, rollout.Completed).Skipped[0], "ingester-0")
	requireRunning(t, s, api, "app:2", 1)

	// The skipped unit carries the change too.
	s.Start("rollback", s.Name)
	_, err := s.Cluster.WaitPods(t.Context(), s.Namespace, ingesters, 1, sandbox.Runs("app:1"))
	require.NoError(t, err)
}

func TestAUnitThatIsDownInAnotherZoneStopsAllDisruption(t *testing.T) {
	s, ref := served(t, 1)
	run := s.Start("run", s.Plan(job("app:2", "afterFirstWave: [{approval: first}]")))
	waitApproval(s, "first")
	require.NoError(t, s.Cluster.SetOutcome(t.Context(), s.Namespace, "ingester-a-0", sandbox.NeverReady))
	_, err := s.Cluster.WaitPods(t.Context(), s.Namespace, ingesters, 2, sandbox.IsReady)
	require.NoError(t, err)

	s.Run("approve", s.Name)
	run.WaitLine("ingester-a-0 to be available again")
	ref.Require(t, referee.DisruptedAtMost(ingesters, 1))

	require.NoError(t, s.Cluster.SetOutcome(t.Context(), s.Namespace, "ingester-a-0", sandbox.Ready))
	run.RequireExit(0)
	ref.Require(t, jobRules(s)...)
}

func TestResumeLooksAtAFailedUnitAgainWhileAnotherIsStillInFlight(t *testing.T) {
	s, _ := served(t, 2)
	s.Cluster.Script(s.Namespace, "app:2", sandbox.Script{HoldStart: true, Outcome: sandbox.CrashLoop})
	s.Run("run", "--detach", s.Plan(job("app:2", "")))
	_, err := s.Cluster.WaitPods(t.Context(), s.Namespace, ingesters, 2, sandbox.Runs("app:2"))
	require.NoError(t, err)
	require.NoError(t, s.Cluster.Release(t.Context(), s.Namespace, "ingester-a-1"))
	require.True(t, s.WaitState(s.Name, rollout.Halted).Finishing)

	s.Run("resume", s.Name)

	require.Equal(t, "ingester-a-1", s.WaitState(s.Name, rollout.Halted).Failures[0].Unit)
}
