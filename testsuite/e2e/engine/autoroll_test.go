package engine_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// autorolled has the StatefulSets db, with a pod in each of two zones, and cache.
type autorolled struct {
	*harness.Stagger
	t    *testing.T
	ref  *referee.Referee
	plan string
}

// autoroll watches cache and then db. Its arguments go into db's workloads, and into db's tier.
func autoroll(t *testing.T, change, holds string) autorolled {
	t.Parallel()
	s := autorolled{Stagger: suite.Service(t), t: t}
	s.ref = s.Deploy(sandbox.StatefulSet("db", 2, sandbox.OnDelete(), sandbox.AcrossZones("a", "b")), sandbox.StatefulSet("cache", 1, sandbox.OnDelete()))
	s.Worker()
	s.plan = s.Plan(`
tiers:
  - name: cache
    workloads: {namespace: $NAMESPACE, names: [statefulset/cache]}
  - name: db
    workloads: {namespace: $NAMESPACE, names: [statefulset/db], ` + change + `}
    ` + holds)
	s.Run("autoroll", "start", s.plan)
	return s
}

func (s autorolled) edit(name, image string) {
	require.NoError(s.t, s.Cluster.SetImage(s.t.Context(), s.Namespace, "statefulset/"+name, image))
}

func (s autorolled) waitPod(image string) {
	_, err := s.Cluster.WaitPods(s.t.Context(), s.Namespace, "app=db", 1, sandbox.Runs(image))
	require.NoError(s.t, err)
}

func (s autorolled) waitHalt(phrase string) rollout.Status {
	s.t.Helper()
	return s.WaitStatus(s.Name, func(status rollout.Status) bool {
		return status.State == rollout.Halted && mentions(rollout.Status{Failures: status.Failures}, phrase)
	})
}

// requireLeftAlone also sends the request that an autoroll might have had on its way.
func (s autorolled) requireLeftAlone(why string) {
	s.t.Helper()
	handle, err := s.Temporal.Client.UpdateWorkflow(s.t.Context(), client.UpdateWorkflowOptions{
		WorkflowID: s.Name, UpdateName: rollout.UpdateRenew, WaitForStage: client.WorkflowUpdateStageCompleted,
		Args: []any{rollout.Renewal{PlanDigest: s.WaitAutoroll(s.Name, "alone, as "+why).PlanDigest}},
	})
	require.NoError(s.t, err)
	require.ErrorContains(s.t, handle.Get(s.t.Context(), nil), why)
}

func replacements(status rollout.Status) int {
	return len(slices.DeleteFunc(status.Controls, func(c rollout.ControlRecord) bool { return c.Verb != rollout.UpdateReplace }))
}

func TestANewerChangeReplacesTheOpenRolloutButOneThatHaltedIsNeverRetried(t *testing.T) {
	s := autoroll(t, "", "")
	holdStarts(s.Stagger)
	s.edit("db", "app:2")
	s.waitPod("app:2")
	s.edit("db", "app:crash")
	s.WaitStatus(s.Name, func(status rollout.Status) bool { return replacements(status) == 1 })
	s.Cluster.ReleaseAll(s.Namespace)
	id := s.waitHalt("crash-looping").ID

	s.edit("cache", "app:3")
	s.waitHalt("never retries")
	require.Empty(t, s.ref.Seen(t).Disrupted("app=cache"))

	// This revision was superseded, which is no fault of its own.
	holdStarts(s.Stagger)
	s.edit("db", "app:2")
	s.waitPod("app:2")
	mended := s.ref.Mark(t)
	s.edit("db", "app:crash")
	s.waitHalt("never retries")

	s.Cluster.ReleaseAll(s.Namespace)
	s.Run("pause", s.Name)
	s.edit("db", "app:1")
	s.requireLeftAlone("it is paused")
	s.ref.Require(t, referee.NoDisruptionSince("app=db", mended))
	s.Run("resume", s.Name)
	status := s.WaitState(s.Name, rollout.Completed)
	require.Equal(t, id, status.ID)
	require.Equal(t, 3, replacements(status))
	requireRunning(t, s.Stagger, "app=db", "app:1", 2)
	requireRunning(t, s.Stagger, "app=cache", "app:3", 1)
	require.Len(t, slices.Compact(s.ref.Seen(t).Disrupted("app=db")), 1, "the second zone was never due")

	s.edit("db", "app:crash")
	require.Equal(t, 1, s.WaitAutoroll(s.Name, "never retries").Rollouts)
	s.ref.Require(t, referee.OneZoneAtATime("app=db"), referee.AtMostDown("app=db", 1), referee.NoLitter(s.Name))
}

func TestAnEditToAnotherTierPassesNoHoldAndARollbackStands(t *testing.T) {
	s := autoroll(t, `images: {app: "app:2"}`, "afterFirstWave: [{approval: go}]")
	waitApproval(s.Stagger, "go")
	s.edit("cache", "app:3")
	s.WaitStatus(s.Name, func(status rollout.Status) bool { return replacements(status) > 0 })
	require.Equal(t, 1, replacements(waitApproval(s.Stagger, "go")), "the plan's own write is no newer change")
	require.Len(t, s.ref.Seen(t).Disrupted("app=db"), 1)

	s.Run("rollback", s.Name)
	s.requireLeftAlone("it is rolling back")
	s.edit("cache", "app:1")
	require.Equal(t, 1, replacements(s.WaitState(s.Name, rollout.RolledBack)))
	requireRunning(t, s.Stagger, "app=db", "app:1", 2)
	require.Equal(t, 1, s.WaitAutoroll(s.Name, "never retries").Rollouts)
}

func TestAnAbortedChangeWaitsForAnEditAndAStoppedAutorollReplacesNothing(t *testing.T) {
	s := autoroll(t, "", "afterFirstWave: [{approval: go}]\nonFailure: Rollback")
	s.edit("db", "app:2")
	aborted := waitApproval(s.Stagger, "go").ID
	s.Run("abort", s.Name)
	require.Equal(t, 1, s.WaitAutoroll(s.Name, "never retries").Rollouts)

	s.edit("db", "app:3")
	s.WaitStatus(s.Name, func(status rollout.Status) bool { return status.ID != aborted && len(status.Holds) == 1 })
	require.Contains(t, s.Run("autoroll", "stop", s.Name).Stdout(), "still open")
	s.edit("db", "app:4")
	s.Run("approve", s.Name)
	require.Zero(t, replacements(s.waitHalt("is superseded")))

	s.Run("run", "--replace", "--detach", s.plan)
	waitApproval(s.Stagger, "go")
	s.Run("approve", s.Name)
	s.WaitState(s.Name, rollout.Completed)
	requireRunning(t, s.Stagger, "app=db", "app:4", 2)
}

func TestAutorollRefusesAPlanThatIsAlwaysPending(t *testing.T) {
	s, _ := served(t, 1)
	plan := s.Plan("tiers: [{name: api, workloads: {namespace: $NAMESPACE, names: [deployment/api], restart: true}}]")
	require.Contains(t, s.Start("autoroll", "start", plan).RequireExit(2).Output(), "always pending")
}
