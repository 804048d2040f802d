package engine_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestPauseLetsMovesInFlightFinishAndStartsNoOther(t *testing.T) {
	s, ref := served(t, 3)
	holdStarts(s)
	run := s.Start("run", s.Plan(job("app:2", "")))
	waitInFlight(s, 2)

	s.Run("pause", s.Name, "--reason", "paging")
	require.Contains(t, s.WaitState(s.Name, rollout.Paused).Reason, "paging")
	paused := ref.Mark(t)
	s.Cluster.ReleaseAll(s.Namespace)
	waitInFlight(s, 0)
	requireRunning(t, s, ingesters, "app:2", 2)
	ref.Require(t, referee.NoDisruptionSince(ingesters, paused))

	s.Run("resume", s.Name)
	run.RequireExit(0)
	ref.Require(t, jobRules(s)...)
}

func TestAbortCleansUpAndListsWhatStaysChangedAndCanStillBeRolledBack(t *testing.T) {
	s, ref := served(t, 1)
	run := s.Start("run", s.Plan(job("app:2", "afterFirstWave: [{approval: first}]")))
	waitApproval(s, "first")

	s.Run("abort", s.Name)
	run.RequireExit(1)
	status := s.WaitState(s.Name, rollout.Aborted)
	require.Len(t, status.StillChanged, 1)
	require.Contains(t, status.StillChanged[0], "ingester-a")
	ref.Require(t, referee.NoLitter(s.Name), referee.Untouched(api), referee.DisruptedAtMost(ingesters, 1))

	s.Start("rollback", s.Name).WaitLine("RolledBack")
	requireRunning(t, s, ingesters, "app:1", 3)
	ref.Require(t, referee.NoLitter(s.Name), referee.Untouched(api), referee.DisruptedAtMost(ingesters, 2))
}

func TestReplaceInheritsWhatARollbackNeeds(t *testing.T) {
	s, ref := served(t, 1)
	s.Run("run", "--detach", s.Plan(job("app:2", "afterFirstWave: [{approval: first}]")))
	waitApproval(s, "first")

	next := s.Plan(`
tiers:
  - name: api
    workloads: {namespace: $NAMESPACE, names: [deployment/api, statefulset/ingester-b], images: {app: "app:3"}}
    after: [{approval: second}]
`)
	s.Start("run", next).RequireExit(2)
	run := s.Start("run", "--replace", next)
	waitApproval(s, "second")
	requireRunning(t, s, api, "app:3", 3)

	s.Start("rollback", s.Name)
	run.RequireExit(1)
	requireRunning(t, s, api, "app:1", 3)
	requireRunning(t, s, ingesters, "app:1", 3)
	ref.Require(t, referee.NoLitter(s.Name))
}

func TestSignalsSentWhileNoWorkerRunsTakeEffectInOrder(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	s.Deploy(sandbox.SampleJob(1)...)
	worker := s.Worker()
	s.Run("run", "--detach", s.Plan(job("app:2", "before: [{approval: go}]")))
	waitApproval(s, "go")
	worker.Signal(syscall.SIGTERM)
	worker.RequireExit(0)

	verbs := []rollout.Verb{rollout.Resume, rollout.Pause, rollout.Resume, "pasue", rollout.Pause}
	for _, verb := range verbs {
		require.NoError(t, s.Temporal.Client.SignalWorkflow(t.Context(), s.Name, "", string(verb), nil))
	}
	s.Worker()

	status := s.WaitState(s.Name, rollout.Paused)
	require.Len(t, status.Controls, len(verbs))
	for i, record := range status.Controls {
		require.Equal(t, verbs[i], record.Verb)
		require.Equal(t, record.Verb == "pasue", record.Refused)
	}
}
