package cli_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	rbacv1 "k8s.io/api/rbac/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/referee"
)

const anyPlan = "tiers: [{name: db, workloads: {selector: app=db}}]"

// closedPort is an address that the test has reserved, and on which nothing listens.
func closedPort(t *testing.T) string {
	t.Helper()
	port, err := process.ReservePort()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	return port.Address()
}

func TestAnUnreachableClusterIsNamed(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	kubeconfig, err := os.ReadFile(s.Cluster.Kubeconfig)
	require.NoError(t, err)
	s.Setenv("KUBECONFIG", s.File("kubeconfig", strings.ReplaceAll(string(kubeconfig), s.Cluster.Config.Host, "https://"+closedPort(t))))
	plan := s.Plan("tiers: [{name: db, workloads: {selector: app=db}, progressTimeout: 1s}]")
	for command, code := range map[*harness.Command]int{s.Start("run", plan): 2, s.Start("plan", plan): 2, s.Start("locks"): 1} {
		require.Regexp(t, "cluster "+s.Cluster.Name+".*connection refused", command.RequireExit(code).Output())
	}
}

func TestAMissingPermissionIsNamedBeforeAnyChange(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	ref := deploy(s)
	kubeconfig, err := s.Cluster.UserKubeconfig(t.Context(), s.Name,
		rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch"}})
	require.NoError(t, err)
	s.Setenv("KUBECONFIG", kubeconfig)
	require.Regexp(t, `(?s)refused, with nothing changed.*(create|patch).*(leases|statefulsets)`, s.Start("run", dbPlan(s, "app:2", "")).RequireExit(2).Stdout())
	ref.Require(t, referee.Untouched(pods))
}

func TestAnUnreachableTemporalIsNamed(t *testing.T) {
	t.Parallel()
	s := suite.Offline(t)
	address := closedPort(t)
	s.Setenv("TEMPORAL_ADDRESS", address)
	for _, command := range []*harness.Command{s.Start("run", s.Plan(anyPlan)), s.Start("status"), s.Start("pause", "x"), s.Start("worker")} {
		require.Contains(t, command.RequireExit(2).Stderr(), address+" can't be reached")
	}
}

func TestATaskQueueWithNoWorkerIsNamed(t *testing.T) {
	t.Parallel()
	s := suite.Offline(t).Use(suite.Temporal(t))
	queued := s.Name + "-queued"
	_, err := s.Temporal.Client.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: queued, TaskQueue: s.Name}, rollout.WorkflowRollout, "")
	require.NoError(t, err)
	for _, command := range []*harness.Command{s.Start("run", s.Plan(anyPlan)), s.Start("status", queued), s.Start("pause", queued)} {
		require.Contains(t, command.RequireExit(2).Stderr(), "no worker answers on task queue "+s.Name)
	}
	require.Contains(t, s.Start("status", s.Name).RequireExit(2).Stderr(), "no rollout named", "run has started nothing")
}

func TestARolloutIsNotLeftInTheQueueOfAWorkerThatHasJustDied(t *testing.T) {
	t.Parallel()
	s := suite.Offline(t).Use(suite.Temporal(t))
	s.Worker().Kill()
	require.Contains(t, s.Start("run", s.Plan(anyPlan)).RequireExit(2).Stderr(), "no worker answers on task queue "+s.Name)
	// On a slow machine Temporal has forgotten the worker by then, and nothing is started at all.
	status := s.Start("status", s.Name)
	status.ExitCode()
	require.Regexp(t, "terminated: no worker picked it up|no rollout named", status.Output())
}
