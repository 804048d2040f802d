package engine_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func tier(namespace, set, image, more string) string {
	return `
  - name: ` + set + `
    workloads: {namespace: ` + namespace + `, names: [statefulset/` + set + `], images: {app: "` + image + `"}}
    ` + more
}

func named(s *harness.Stagger, name, tiers string) string {
	return s.File(name+".yaml", "apiVersion: stagger/v1\nname: "+name+"\ntiers:"+tiers)
}

func TestASecondInstallationWaitsForTheFirstAndSaysForWhom(t *testing.T) {
	first, ref := served(t, 1)
	first.Run("run", "--detach", first.Plan("tiers:"+tier(first.Namespace, "ingester-a", "app:2", "after: [{approval: done}]")))
	waitApproval(first, "done")

	second := suite.Embedded(t)
	run := second.Start("run", second.Plan("tiers:"+tier(first.Namespace, "ingester-a", "app:3", "")))
	run.WaitLine(first.Name)
	require.Contains(t, second.WaitState(second.Name, rollout.Waiting).Reason, first.Name)
	ref.Require(t, referee.DisruptedAtMost(ingesters, 1))

	first.Run("approve", first.Name)
	run.RequireExit(0)
	requireRunning(t, first, ingesters, "app:3", 1)
	ref.Require(t, referee.NoLitter(first.Name), referee.NoLitter(second.Name))
}

func TestTheLocksOfATerminatedRolloutAreTakenOver(t *testing.T) {
	s, _ := served(t, 1)
	s.Run("run", "--detach", s.Plan("tiers:"+tier(s.Namespace, "ingester-a", "app:2", "after: [{approval: done}]")))
	waitApproval(s, "done")
	run := s.Start("run", named(s, s.Name+"-next", tier(s.Namespace, "ingester-a", "app:3", "")))
	s.WaitState(s.Name+"-next", rollout.Waiting)

	require.NoError(t, s.Temporal.Client.TerminateWorkflow(t.Context(), s.Name, "", "test"))

	run.RequireExit(0)
}

func TestAWaitThatWouldDeadlockHalts(t *testing.T) {
	s, _ := served(t, 1)
	names, sets := []string{s.Name + "-ab", s.Name + "-ba"}, []string{"ingester-a", "ingester-b"}
	for i, name := range names {
		tiers := tier(s.Namespace, sets[i], "app:2", "after: [{approval: cross}]") + tier(s.Namespace, sets[1-i], "app:3", "")
		s.Run("run", "--detach", named(s, name, tiers))
	}
	for _, name := range names {
		s.WaitState(name, rollout.Waiting)
	}
	for _, name := range names {
		s.Run("approve", name)
	}

	halted := 0
	status := s.WaitStatus(names[0], func(status rollout.Status) bool {
		if status.State != rollout.Halted && s.Status(names[1]).State == rollout.Halted {
			halted = 1
		}
		return status.State == rollout.Halted || halted == 1
	})
	if halted == 1 {
		status = s.Status(names[1])
	}
	require.Contains(t, strings.ToLower(status.Reason), "deadlock")
	require.Contains(t, status.Reason, names[1-halted])

	s.Run("abort", names[halted])
	s.WaitState(names[halted], rollout.Aborted)
	s.Run("resume", names[1-halted])
	s.WaitState(names[1-halted], rollout.Completed)
}

func TestASwitchedContextCannotRedirectARollout(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	s.Deploy(sandbox.SampleJob(1)...)
	other := sandbox.New(t, sandbox.Options{Audit: true})
	kubeconfig := filepath.Join(s.Dir, "kubeconfig")
	point := func(at *sandbox.Cluster) {
		text, err := os.ReadFile(at.Kubeconfig)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(kubeconfig, text, 0o600))
	}
	point(s.Cluster)
	s.Setenv("KUBECONFIG", kubeconfig)
	plan := s.Plan(job("app:2", "afterFirstWave: [{approval: first}]"))
	run := s.Start("run", plan)
	run.WaitLine("approval first")
	run.Kill()

	point(other)
	run = s.Start("run", plan)
	run.WaitLine("approval first")
	s.Start("approve", s.Name)

	require.Contains(t, run.RequireExit(3).Output(), "not the cluster in which this rollout began")
	writes, err := other.Writes(sandbox.StaggerUser)
	require.NoError(t, err)
	require.Empty(t, writes)
}
