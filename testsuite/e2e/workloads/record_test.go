package workloads_test

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const recordDeleted = "the rollback record has been deleted"

func TestARollbackHaltsWhenItsRecordIsDeletedBeforeOrUnderItAndGoesOnWithACopy(t *testing.T) {
	s := onstage(t, inZone("a", 1), inZone("b", 1))
	s.Run("run", s.tier(toApp2))

	putBack := s.DeleteRecord()
	requireAll(t, s.Start("rollback", s.Name).RequireExit(halted).Output(), recordDeleted, "statefulset/"+s.Namespace+"/db-b")
	s.requireOnly(db, "app:2", 2)

	putBack()
	s.script("app:1", sandbox.Script{HoldStart: true})
	s.Run("resume", s.Name)
	s.waitFor("the new pod to be available")
	putBack = s.DeleteRecord()
	s.waitHalt(recordDeleted)
	s.waitPods(db, 1, sandbox.Runs("app:2"))

	putBack()
	s.release()
	s.Run("resume", s.Name)
	s.waitRolledBack()
	s.requireOnly(db, "app:1", 2)
}

func TestNoPartialRecordTakesThePlaceOfOneThatIsDeletedBetweenTiers(t *testing.T) {
	s := onstage(t, inZone("a", 1), inZone("b", 1))
	s.Run("run", "--detach", s.Plan(`
tiers:
  - {name: a, workloads: {namespace: $NAMESPACE, names: [statefulset/db-a], images: {app: "app:2"}}}
  - {name: b, workloads: {namespace: $NAMESPACE, names: [statefulset/db-b], images: {app: "app:2"}}, before: [{approval: go}]}`))
	s.waitApproval()

	s.DeleteRecord()
	s.Run("approve", s.Name, "go")
	s.waitHalt(recordDeleted)
	s.Run("rollback", s.Name)
	s.waitHalt(recordDeleted)

	require.Nil(t, s.Record())
	s.ref.Require(t, referee.Untouched("name=db-b"))
	s.Run("abort", s.Name)
	requireAll(t, strings.Join(s.WaitState(s.Name, rollout.Aborted).StillChanged, " "), "db-a")
}

func TestARolloutDoesNotCompleteOnALookBackWithoutItsRecord(t *testing.T) {
	s := onstage(t, inZone("a", 1))
	s.Run("run", "--detach", s.tier(toApp2, "after: [{approval: go}]"))
	s.waitApproval()

	s.DeleteRecord()
	s.Run("approve", s.Name)

	s.waitHalt(recordDeleted)
}

func TestATerminatedRolloutIsRolledBackOnlyWithItsRecord(t *testing.T) {
	s := onstage(t, inZone("a", 1))
	s.script("app:2", sandbox.Script{HoldStart: true})
	s.Run("run", "--detach", s.tier(toApp2))
	s.waitFor("the new pod to be available")
	require.NoError(t, s.Temporal.Client.TerminateWorkflow(t.Context(), s.Name, "", "test"))

	putBack := s.DeleteRecord()
	requireAll(t, s.Start("rollback", s.Name).RequireExit(halted).Output(), recordDeleted)
	putBack()
	s.Run("resume", s.Name)

	s.waitRolledBack()
	s.requireOnly(db, "app:1", 1)
}

func TestARecordThatIsDeletedBeforeTheEngineHasHeardOfItIsMissedAllTheSame(t *testing.T) {
	s := offstage(t)
	s.ref = s.Deploy(sandbox.Deployment("web", 1))
	worker := s.Worker()
	writing, killed := make(chan struct{}), make(chan struct{})
	var once sync.Once
	s.Cluster.Mutate(t, s.Namespace, func(_ map[string]any, dryRun bool) error {
		if !dryRun {
			once.Do(func() { close(writing); <-killed })
		}
		return nil
	}, "deployments")
	s.Run("run", "--detach", s.tier(`names: [deployment/web], images: {app: "app:2"}`, "before: [{approval: go}]"))
	s.waitApproval()
	s.Run("approve", s.Name)

	// The worker dies in its first write, which the API server then drops, so the test makes it in the worker's place.
	<-writing
	worker.Kill()
	close(killed)
	s.setImage("deployment/web", "app:2")
	s.DeleteRecord()
	s.Worker()

	s.waitHalt(recordDeleted)
	s.Run("rollback", s.Name)
	s.waitHalt(recordDeleted)
}

func TestARolloutWhoseOnlyStartWroteNothingIsRolledBack(t *testing.T) {
	s := onstage(t, inZone("a", 1))
	var denying atomic.Bool
	s.Cluster.Mutate(t, s.Namespace, func(map[string]any, bool) error {
		if denying.Load() {
			return errors.New("the image is not signed")
		}
		return nil
	}, "statefulsets")
	s.Run("run", "--detach", s.tier(toApp2, "before: [{approval: go}]"))
	s.waitApproval()
	denying.Store(true)
	s.Run("approve", s.Name)
	s.waitHalt("the image is not signed")
	require.True(t, s.Status(s.Name).Changed)
	require.Nil(t, s.Record())

	denying.Store(false)
	s.rollBack()

	s.waitRolledBack()
	s.ref.Require(t, referee.Untouched(db))
}

func TestARollbackThatAdmissionTurnsBackIntoTheChangeIsNoSuccess(t *testing.T) {
	s := onstage(t, sandbox.Deployment("web", 1))
	s.Run("run", s.tier(`names: [deployment/web], images: {app: "app:2"}`))
	s.Cluster.Mutate(t, s.Namespace, sandbox.StoreAs("app:1", "app:2"), "deployments")

	requireAll(t, s.Start("rollback", s.Name).RequireExit(halted).Output(), "deployment/web: still has the change")

	s.Run("resume", s.Name, "--skip-unit", "deployment/web")
	requireAll(t, strings.Join(s.waitRolledBack().Left, " "), "not rolled back: deployment/web")
}

func TestManifestsThatChangeNothingLeaveTheRecordThoughTheyWaitForAPod(t *testing.T) {
	s := onstage(t, inZone("a", 1), configMap("settings", "old"))
	plan := s.tier("manifests: [" + s.manifests(inZone("a", 1, sandbox.Image("app:2")), configMap("settings", "new")) + "]")
	s.Run("run", plan)
	record := s.Record()

	s.setOutcome("db-a-0", sandbox.NeverReady)
	again := s.Start("run", plan)
	again.WaitLine("db-a-0 to be available")
	s.setOutcome("db-a-0", sandbox.Ready)
	again.RequireExit(0)

	require.Equal(t, record, s.Record())
	s.Run("rollback", s.Name)
	s.requireOnly(db, "app:1", 1)
	require.Equal(t, "old", s.configValue("settings"))
}
