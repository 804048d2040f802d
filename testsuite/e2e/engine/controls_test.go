package engine_test

import (
	"syscall"
	"testing"
	"time"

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

func TestTimePausedCountsAgainstNoTimeout(t *testing.T) {
	const timeout = 15 * time.Second
	s, _ := served(t, 1)
	holdStarts(s)
	run := s.Start("run", s.Plan(job("app:2", "progressTimeout: "+timeout.String())))
	waitInFlight(s, 1)
	s.Run("pause", s.Name)
	paused := time.Now()

	s.WaitStatus(s.Name, func(rollout.Status) bool { return time.Since(paused) > timeout })
	s.Run("resume", s.Name)
	s.WaitState(s.Name, rollout.Running)
	s.Cluster.ReleaseAll(s.Namespace)

	run.RequireExit(0)
}

func TestHoldsStandBetweenWavesAndEachNeedsItsOwnApproval(t *testing.T) {
	s, ref := served(t, 1)
	run := s.Start("run", s.Plan(job("app:2", "betweenWaves: [{soak: 200ms}, {approval: next-zone}]")))

	require.Equal(t, rollout.Waiting, waitApproval(s, "next-zone").State)
	require.Equal(t, []string{"ingester-a-0"}, ref.Seen(t).Disrupted(ingesters))
	require.Contains(t, s.Start("approve", s.Name, "nextzone").RequireExit(2).Output(), "it has next-zone")

	holdStarts(s)
	s.Run("approve", s.Name)
	waitInFlight(s, 1)
	require.Contains(t, s.Start("approve", s.Name).RequireExit(2).Output(), "no approval is awaited now")
	require.Contains(t, s.Start("approve", s.Name, "next-zone").RequireExit(2).Output(), "only while it is awaited")
	s.Cluster.ReleaseAll(s.Namespace)

	waitApproval(s, "next-zone")
	require.Equal(t, []string{"ingester-a-0", "ingester-b-0"}, ref.Seen(t).Disrupted(ingesters))
	s.Run("approve", s.Name, "next-zone")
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

func TestACompletedRolloutIsRolledBackLastTierFirst(t *testing.T) {
	s, ref := served(t, 2)
	s.Run("run", s.Plan(job("app:2", "")))
	completed := ref.Mark(t)

	s.Start("rollback", s.Name).WaitLine("RolledBack")

	requireRunning(t, s, ingesters, "app:1", 6)
	requireRunning(t, s, api, "app:1", 3)
	ref.Seen(t).Since(completed).Require(t,
		referee.InOrder(api, ingesters), referee.OneZoneAtATime(ingesters), referee.ReplacedOnce(ingesters), referee.NoLitter(s.Name))
	require.Contains(t, s.Start("rollback", s.Name).RequireExit(2).Output(), "rolled back already")
}

func TestARollbackStopsShortOfAnIrreversibleTier(t *testing.T) {
	s, _ := served(t, 1)
	s.Run("run", s.Plan(job("app:2", "irreversible: true")))

	s.Start("rollback", s.Name).WaitLine("RolledBack")

	requireRunning(t, s, api, "app:1", 3)
	requireRunning(t, s, ingesters, "app:2", 3)
	status := s.Status(s.Name)
	require.Contains(t, status.Left[0], "irreversible")
	require.Len(t, status.StillChanged, 3)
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
