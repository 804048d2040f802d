package replicated_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const toApp2 = `names: [statefulset/db], images: {app: "app:2"}`

func TestAHandOverIsAMoveThatAPauseWithholdsAndThatIsNotRepeatedAfterAKill(t *testing.T) {
	s := newStandIn(t, declared("db", 3, withLeader, acrossZones()))
	s.Settings("clusters: [{name: sandbox, podAccess: direct}]")
	worker := s.Worker()
	s.Cluster.Script(s.Namespace, "app:2", sandbox.Script{Runtime: s.run, HoldStart: true})
	s.Run("run", "--detach", s.tier(toApp2))
	s.waitFor("Replace db-1")
	s.until("db-1 has been replaced", func() bool {
		return s.Cluster.Release(t.Context(), s.Namespace, "db-1") == nil && len(s.actsSoFar()) == 2
	})
	s.Run("pause", s.Name)
	s.Cluster.ReleaseAll(s.Namespace)
	s.WaitStatus(s.Name, func(status rollout.Status) bool {
		return status.State == rollout.Paused && !strings.Contains(waitsOf(status), "Replace")
	})
	require.Equal(t, []string{"stop db-1", "stop db-2"}, s.actsSoFar())

	s.with(func() { s.holdsHandOvers = true })
	s.Run("resume", s.Name)
	s.until("the hand-over is asked for", func() bool { return len(s.actsSoFar()) == 3 })
	worker.Kill()
	s.Worker()
	s.waitFor("Hand over the lead in the system orders from db-0 to db-1", "the hand-over from db-0 to take effect")
	s.with(func() { s.leader = "db-1" })
	s.reach(rollout.Completed)

	acts, harm := s.seen()
	require.Equal(t, []string{"stop db-1", "stop db-2", "hand over to db-1", "stop db-0"}, acts)
	require.Empty(t, harm)
	require.Empty(t, s.logbook())
}

// In bitnami/charts#17432 an arbiter's set rolled beside the data set, and cost the quorum. Here the budgets would let all go at once.
func TestRolloutsOfDifferentSetsOfOneSystemTakeTurns(t *testing.T) {
	s := newStandIn(t, declared("db", 3, withLeader, sandbox.InZone("a")), declared("witness", 3, withLeader, sandbox.InZone("a")))
	s.Worker()
	var names []string
	for _, set := range []string{"db", "witness"} {
		names = append(names, s.Name+"-"+set)
		s.Run("run", "--detach", s.File(set+".yaml", "{apiVersion: stagger/v1, name: $NAME-"+set+", tiers: [{name: main, workloads: "+
			`{namespace: $NAMESPACE, names: [statefulset/`+set+`], images: {app: "app:2"}, maxUnavailable: 3}}]}`))
	}
	for _, name := range names {
		s.WaitState(name, rollout.Completed)
	}

	acts, harm := s.seen()
	require.Empty(t, harm)
	require.Len(t, slices.DeleteFunc(acts, func(act string) bool { return !strings.HasPrefix(act, "stop") }), 6)
	s.ref.Require(t, referee.AtMostDown("", 1))
	require.Empty(t, s.logbook())
}

// In opensearch-project/opensearch-k8s-operator#400 and #1571 allocation stayed switched off after a roll, and after an abort.
func TestEveryNoticeIsFollowedByARestoreAlsoAfterAnAbort(t *testing.T) {
	s := newStandIn(t, declared("db", 2, withNotices, acrossZones()))
	s.Worker()
	s.Run("run", s.tier(toApp2))
	require.Equal(t, []string{"notice db-0", "stop db-0", "restore db-0", "notice db-1", "stop db-1", "restore db-1"}, s.actsSoFar())

	s.Run("run", "--detach", s.tier(`names: [statefulset/db], images: {app: "app:crash"}`))
	s.reach(rollout.Halted)
	s.Run("abort", s.Name)
	s.WaitState(s.Name, rollout.Aborted)
	require.Equal(t, []string{"notice db-0", "stop db-0", "restore db-0"}, s.actsSoFar()[6:])
	require.Empty(t, s.logbook())
}

func TestARollbackRepairsTheBrokenMemberAndThenMovesNoLead(t *testing.T) {
	s := newStandIn(t, declared("db", 3, withLeader, acrossZones()))
	s.Worker()
	s.Run("run", "--detach", s.tier(`names: [statefulset/db], images: {app: "app:crash"}`))
	s.reach(rollout.Halted)
	s.Run("rollback", s.Name)
	s.WaitState(s.Name, rollout.RolledBack)
	require.Equal(t, []string{"stop db-1"}, s.actsSoFar())
}

func TestASystemThatIsDownAltogetherIsRepairedAndOneThatCannotBeReadIsLeftAlone(t *testing.T) {
	s := newStandIn(t, declared("db", 3, "{kind: patroni, port: 1}", acrossZones(), sandbox.OnDelete()))
	s.Worker()
	s.Run("run", "--detach", s.tier(toApp2))
	s.waitFor("patroni db to be readable", "no member answers")
	require.Empty(t, s.actsSoFar())
	s.Run("abort", s.Name)
	s.WaitState(s.Name, rollout.Aborted)

	require.NoError(t, s.Cluster.SetImage(t.Context(), s.Namespace, "statefulset/db", "app:crash"))
	s.until("all pods have the image that crashes", func() bool {
		outdated, err := s.Cluster.Pods(t.Context(), s.Namespace, "", sandbox.Runs("app:1"))
		for _, pod := range outdated {
			_ = s.Cluster.Client.CoreV1().Pods(s.Namespace).Delete(t.Context(), pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
		}
		crashing, _ := s.Cluster.Pods(t.Context(), s.Namespace, "", sandbox.Runs("app:crash"))
		return err == nil && len(crashing) == 3
	})
	s.Run("run", "--detach", s.tier(toApp2))
	_, err := s.Cluster.WaitPods(t.Context(), s.Namespace, "", 1, sandbox.Runs("app:2"))
	require.NoError(t, err)
}

func TestAStepThatChangesTheDataIsRefusedByItsTagOrElseNotRolledBack(t *testing.T) {
	s := newStandIn(t, declared("db", 3, "patroni", acrossZones(), sandbox.Image("postgres:15")))
	s.Worker()
	requireAll(t, s.Start("plan", s.tier(`names: [statefulset/db], images: {app: "postgres:16"}`)).RequireExit(refused).Output(),
		"going from postgres:15 to postgres:16 changes the major version")

	s.Run("run", s.tier(`names: [statefulset/db], images: {app: "postgres:build-16"}`))
	rollback := s.Start("rollback", s.Name)
	rollback.ExitCode()

	requireAll(t, rollback.Output(), "the data of patroni db has gone from version 15 to 16")
	require.Equal(t, []string{"stop db-1", "stop db-2", "hand over to db-1", "stop db-0"}, s.actsSoFar())
}

func TestWhatThePreflightSaysOfDeclarations(t *testing.T) {
	port := sandbox.Template(func(template *corev1.PodTemplateSpec) {
		template.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 27017}}
	})
	s := newStandIn(t,
		declared("db", 1, withLeader), declared("lone", 1, "{kind: hooks, acceptOutage: true}"), declared("typo", 2, "{kind: etcd, prot: 1}"),
		declared("locked", 2, "{kind: etcd, credentials: {secret: other}}"), declared("keyless", 2, "{kind: etcd, credentials: {secret: db}}"),
		declared("commanded", 2, "{kind: hooks, back: {exec: [check]}}"), sandbox.StatefulSet("plain", 2, port),
	)
	plan := func(set, more string) string {
		return s.tier(`names: [statefulset/` + set + `], images: {app: "app:2"}, ` + more)
	}
	for set, problem := range map[string]string{
		"db":        "the system has db-0 as its only member; add members, or accept the outage with acceptOutage: true",
		"typo":      "statefulset/typo: the annotation stagger.dev/system in namespace " + s.Namespace + " is not valid: line 1: prot",
		"locked":    "may not get secrets/other in namespace " + s.Namespace,
		"keyless":   "the Secret db in namespace " + s.Namespace + ", which its annotation names, does not exist",
		"commanded": "may not create pods/exec",
	} {
		requireAll(t, s.Start("plan", plan(set, "")).RequireExit(refused).Output(), problem)
	}
	requireAll(t, s.Start("plan", plan("lone", "strategy: Watch")).RequireExit(refused).Output(), "Kubernetes would replace its pods")
	requireAll(t, s.Run("plan", plan("plain", "")).Output(), "kubectl -n "+s.Namespace+" annotate statefulset plain 'stagger.dev/system=mongodb'")

	s.Worker()
	s.Run("run", plan("lone", ""))
	require.Equal(t, []string{"stop lone-0"}, s.actsSoFar())
}

func TestASetWithASystemsImageIsRolledOnlyOnceItIsAnnotated(t *testing.T) {
	redis := sandbox.Template(func(template *corev1.PodTemplateSpec) { template.Spec.Containers[0].Image = "redis:8.0" })
	s := newStandIn(t, sandbox.StatefulSet("silent", 2, redis), declared("accepting", 2, "none", redis))
	plan := func(set string) string { return s.tier(`names: [statefulset/` + set + `], images: {app: "redis:8.2"}`) }

	requireAll(t, s.Start("plan", plan("silent")).RequireExit(refused).Output(),
		"stagger.dev/system=none", "annotate statefulset silent 'stagger.dev/system=redis'")

	s.Worker()
	require.NotContains(t, s.Run("run", plan("accepting")).Output(), "look like")
}
