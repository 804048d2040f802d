package cli_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestCtrlCSuspendsAHostedRolloutAndOnlyItsOwnPlanWakesIt(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	ref := deploy(s)
	run, plan := stuck(t, s)
	require.Contains(t, interrupt(t, run).Stderr(), "suspended, since this process hosted it. To continue: stagger run "+plan)
	s.Cluster.Script(s.Namespace, "app:2", sandbox.Script{})
	s.Cluster.ReleaseAll(s.Namespace)

	watch := s.Start("status", s.Name, "--watch")
	watch.WaitLine("is suspended")
	require.Equal(t, rollout.Running, s.Status(s.Name).State)
	require.Regexp(t, s.Name+` +Running`, s.Run("status").Stdout())
	require.Contains(t, s.Start("run", dbPlan(s, "app:3", "")).RequireExit(2).Stderr(), "--replace")
	require.Contains(t, s.Start("approve", s.Name, "no-such").RequireExit(2).Stderr(), "refused approve")
	require.Equal(t, map[string]int{"app:1": 1, "app:2": 1}, images(t, s))

	// The watch hosts the server, with no worker that could move anything.
	again := s.Run("run", dbPlan(s, "app:2", ""))
	require.Contains(t, again.Stderr(), "hosted by process")
	require.Contains(t, again.Stderr(), "Reattaching")
	require.Contains(t, watch.RequireExit(0).Stdout(), "Completed")
	ref.Require(t, referee.ReplacedOnce(pods), referee.NoLitter(s.Name))
}

func TestTwoCommandsShareOneServerAndTheSurvivorTakesOver(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	ref := deploy(s)
	plan := dbPlan(s, "app:2", atApproval)
	host, guest := s.Start("run", plan), s.Start("run", plan)
	host.WaitLine("Next: stagger approve")
	guest.WaitLine("Next: stagger approve")
	if strings.Contains(guest.Stderr(), "Started the embedded server") {
		host, guest = guest, host
	}
	require.Contains(t, host.Stderr(), "Started the embedded server")
	require.Contains(t, guest.Stderr(), "hosted by process")

	host.Kill()
	require.NotContains(t, s.Run("approve", s.Name).Stdout(), "Completed", "the guest carries it out")
	guest.RequireExit(0)
	ref.Require(t, referee.ReplacedOnce(pods), referee.NoLitter(s.Name))
}

func TestAControlThatWakesASuspendedRolloutStaysWithIt(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	deploy(s)
	run := s.Start("run", dbPlan(s, "app:2", atApproval), "--task-queue", "stagger")
	run.WaitLine("Next: stagger approve")
	require.Contains(t, interrupt(t, run).Stderr(), "plan.yaml --task-queue stagger\n")
	require.Contains(t, s.Run("approve", s.Name, "--by", "oncall", "--reason", "looks fine").Stdout(), "approve by oncall (looks fine)")
	require.Equal(t, map[string]int{"app:2": 2}, images(t, s))

	require.Contains(t, s.Run("run", dbPlan(s, "app:2", "")).Stdout(), "nothing to roll")
	require.Contains(t, s.Run("rollback", s.Name).Stdout(), "RolledBack", "the run that changed nothing is passed over")
	require.Equal(t, map[string]int{"app:1": 2}, images(t, s))
	s.Start("rollback", s.Name).RequireExit(2)
	require.Contains(t, s.Start("pause", s.Name).RequireExit(2).Stderr(), "has ended as RolledBack")
}

func TestWithServeARolloutOutlivesItsCommands(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	deploy(s)
	serve(s)
	plan := dbPlan(s, "app:2", atApproval)
	require.Contains(t, s.Start("run", plan, "--kubeconfig", s.Cluster.AdminKubeconfig).RequireExit(2).Stderr(), s.Cluster.Kubeconfig,
		"a plan meant for one kubeconfig is not handed to a worker with another")
	require.Contains(t, s.Run("run", plan, "--detach").Stderr(), "detached")

	run := s.Start("run", plan)
	run.WaitLine("Next: stagger approve")
	require.Contains(t, interrupt(t, run).Stderr(), "detached")
	require.Regexp(t, `(?s)without the idempotency key "late".*--wait-timeout has passed`,
		s.Start("run", plan, "--wait-timeout", "200ms", "--idempotency-key", "late").RequireExit(4).Stderr())

	run = s.Start("run", plan)
	run.WaitLine("Next: stagger approve")
	require.Contains(t, s.Run("abort", s.Name).Stdout(), "Still carrying the change")
	run.RequireExit(1)
}

func TestAHostStaysAfterAHaltUntilTheOtherMovesHaveEnded(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	deploy(s)
	s.Cluster.Script(s.Namespace, "app:2", sandbox.Script{HoldStart: true, Outcome: sandbox.CrashLoop})
	run := s.Start("run", s.Plan(`tiers:
  - name: db
    workloads: {namespace: $NAMESPACE, selector: app=db, images: {app: "app:2"}, order: Parallel, maxUnavailable: 2}
`))
	require.NoError(t, sandbox.Until(t.Context(), func(ctx context.Context) error {
		if images(t, s)["app:2"] < 2 {
			return errors.New("the pods have not both been replaced")
		}
		return s.Cluster.Release(ctx, s.Namespace, "db-0")
	}))
	run.WaitLine("so that the moves in flight can finish")
	require.True(t, s.Status(s.Name).Finishing)
	require.False(t, run.Exited())
	s.Cluster.ReleaseAll(s.Namespace)
	run.RequireExit(3)
	require.False(t, s.Status(s.Name).Finishing)
}

func TestAControlReachesARolloutThatWasSuspendedBeforeItReadItsPlan(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	ref := deploy(s)
	serve(s).Kill()
	text, err := os.ReadFile(dbPlan(s, "app:2", ""))
	require.NoError(t, err)
	workerless := dial(t, s.Start("status", "--watch"))
	_, err = workerless.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: s.Name, TaskQueue: "stagger"}, rollout.WorkflowRollout, string(text))
	require.NoError(t, err)
	require.Contains(t, s.Run("abort", s.Name).Stdout(), "Aborted")
	ref.Require(t, referee.Untouched(pods))
}
