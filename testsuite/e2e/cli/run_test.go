package cli_test

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestAnIdempotencyKeyReportsItsRolloutInsteadOfRepeatingIt(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	deploy(s)
	worker := s.Worker()
	s.Run("run", dbPlan(s, "app:2", ""), "--idempotency-key", "build-2")
	s.Run("run", dbPlan(s, "app:3", ""), "--idempotency-key", "build-3")
	worker.Signal(syscall.SIGTERM)
	worker.RequireExit(0)

	// None of these needs a worker.
	require.Contains(t, s.Run("run", dbPlan(s, "app:2", ""), "--idempotency-key", "build-2").Stderr(), "Nothing is started")
	require.Contains(t, s.Start("run", dbPlan(s, "app:4", ""), "--idempotency-key", "build-3").RequireExit(2).Stderr(), "another plan")
	var status rollout.Status
	require.NoError(t, json.Unmarshal([]byte(s.Run("status", s.Name, "-o", "json").Stdout()), &status))
	require.Equal(t, rollout.Completed, status.State)
	require.Equal(t, 1, strings.Count(s.Run("status").Stdout(), s.Name))
	require.Equal(t, map[string]int{"app:3": 2}, images(t, s))
}

func TestAHaltIsReportedUntilAnotherPlanReplacesIt(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	deploy(s)
	s.Worker()
	for range 2 {
		report := s.Start("run", dbPlan(s, "app:crash", "")).RequireExit(3).Stdout()
		require.Regexp(t, `Failed: \S+/db: pod/\S*db-\d: .+\n  in namespace .+\n  \| `, report)
		require.Contains(t, report, "stagger rollback "+s.Name)
	}
	require.Contains(t, s.Start("run", dbPlan(s, "app:2", "")).RequireExit(2).Stderr(), "open (Halted) with another plan")
	unknown := s.Plan("steps: [{name: all, extendTo: [atlantis]}]\ntiers: [{name: db, workloads: {selector: app=db}}]")
	require.Contains(t, s.Start("run", unknown, "--replace").RequireExit(2).Stderr(), "atlantis")

	s.Start("run", dbPlan(s, "app:never-ready", "progressTimeout: 2s"), "--replace").RequireExit(70)
	// The slow pod comes up after all. Otherwise the next plan would give it half a minute more before repairing it.
	slow, err := s.Cluster.Pods(t.Context(), s.Namespace, pods, sandbox.Runs("app:never-ready"))
	require.NoError(t, err)
	for _, pod := range slow {
		require.NoError(t, s.Cluster.SetOutcome(t.Context(), s.Namespace, pod.Name, sandbox.Ready))
	}
	s.Run("run", dbPlan(s, "app:2", ""), "--replace", "--idempotency-key", "fix")
	require.Contains(t, s.Run("run", dbPlan(s, "app:2", ""), "--idempotency-key", "fix").Stderr(), "Nothing is started")
	require.Equal(t, map[string]int{"app:2": 2}, images(t, s))
}

func TestPlanShowsTheChangeAndMakesNone(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	ref := deploy(s)
	shown := s.Run("plan", dbPlan(s, "app:2", atApproval)).Stdout()
	require.Regexp(t, `(?s)-[ -]+image: app:1\n +\+[ -]+image: app:2.*Wave 1: zone a.*approval go.*Wave 2: zone b.*2 units to replace`, shown)
	require.Contains(t, s.Run("plan", dbPlan(s, "app:1", "")).Stdout(), "Nothing to roll.")
	nothing := s.Plan("tiers: [{name: db, workloads: {namespace: $NAMESPACE, selector: app=none}}]")
	require.Contains(t, s.Start("plan", nothing).RequireExit(2).Stdout(), "app=none")
	ref.Require(t, referee.Untouched(pods), referee.NoLitter(s.Name))
}

func TestAFreezeHoldsARolloutAndItsLocksCanBeListedAndTaken(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	// A freeze holds every rollout that shares its namespace.
	s.Setenv("STAGGER_LOCK_NAMESPACE", s.Namespace)
	ref := deploy(s)
	s.Worker()
	require.Contains(t, s.Run("freeze", "--by", "oncall", "--reason", "incident").Stdout(), "frozen by oncall (incident)")
	run := s.Start("run", dbPlan(s, "app:2", atApproval))
	run.WaitLine("incident")
	ref.Require(t, referee.Untouched(pods))
	s.Start("unfreeze", "--cluster", "atlantis").RequireExit(2)
	require.Contains(t, s.Run("unfreeze", "--all-clusters").Stdout(), "lifted")

	run.WaitLine("Next: stagger approve")
	require.Regexp(t, `db +`+s.Name, s.Run("locks").Stdout())
	require.Contains(t, s.Run("unlock", s.Name).Stdout(), "from "+s.Name)
	require.Contains(t, s.Run("locks").Stdout(), "No locks")
}

func TestAnAutorollIsStartedListedReplacedAndStopped(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	deploy(s)
	s.Worker()
	const watched = "tiers: [{name: db, workloads: {namespace: $NAMESPACE, selector: app=db"
	require.Contains(t, s.Start("autoroll", "start", s.Plan(watched+", restart: true}}]")).RequireExit(2).Stderr(), "always pending")
	require.Contains(t, s.Run("autoroll", "start", s.Plan(watched+"}}]")).Stdout(), "has started")
	require.Contains(t, s.Run("autoroll", "start", s.Plan(watched+"}}]")).Stdout(), "already running")
	other := s.Plan(watched + ", maxUnavailable: 2}}]")
	s.Start("autoroll", "start", other).RequireExit(2)
	s.Run("autoroll", "start", other, "--replace")

	list := s.Start("status", "--watch")
	list.WaitLine("autoroll/" + s.Name)
	require.NoError(t, s.Cluster.SetImage(t.Context(), s.Namespace, "statefulset/db", "app:2"))
	list.WaitLine(s.Name + " is Completed")
	require.Contains(t, s.Run("status", "autoroll/"+s.Name).Stdout(), "1 rollout")
	require.Contains(t, s.Run("autoroll", "stop", s.Name).Stdout(), "has stopped")
	require.NotContains(t, s.Run("status").Stdout(), "autoroll/"+s.Name)
}
