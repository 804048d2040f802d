package workloads_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const toApp2 = `selector: app=db, images: {app: "app:2"}`

func TestOneSetOverManyZonesRollsInZoneOrderThoughTerminatingPodsStayReady(t *testing.T) {
	s := onstage(t, acrossZones(6))
	s.script("app:1", sandbox.Script{Stop: sandbox.Span{Min: 100 * time.Millisecond}})

	s.Run("run", s.tier(toApp2+`, zoneOrder: [c], maxUnavailable: "50%"`))

	s.ref.Require(t, referee.OneZoneAtATime(db), referee.AtMostDown(db, 1), referee.ReplacedOnce(db), referee.NoLitter(s.Name))
	require.Equal(t, []string{"db-5", "db-2", "db-3", "db-0", "db-4", "db-1"}, s.ref.Seen(t).Disrupted(db))
	s.requireOnly(db, "app:2", 6)
}

func TestALaterZonesSetIsUntouchedWhileAnEarlierOneIsOnTrial(t *testing.T) {
	s := onstage(t, inZone("a", 1), inZone("b", 1))
	s.script("app:2", sandbox.Script{HoldStart: true})

	run := s.Start("run", s.tier(toApp2))
	s.waitPods(db, 1, sandbox.Runs("app:2"))
	s.ref.Require(t, referee.Untouched("name=db-b"))
	s.release()

	run.RequireExit(0)
	s.requireOnly(db, "app:2", 2)
}

func TestSequentialGoesByWorkloadAndParallelTakesABudgetFromEach(t *testing.T) {
	s := onstage(t, inZone("a", 2), inZone("b", 2))

	s.Run("run", s.tier(`names: [sts/db-b, sts/db-a], images: {app: "app:2"}, order: Sequential`))
	require.Equal(t, []string{"db-b-1", "db-b-0", "db-a-1", "db-a-0"}, s.ref.Seen(t).Disrupted(db))

	s.script("app:3", sandbox.Script{HoldStart: true})
	run := s.Start("run", s.tier(`selector: app=db, images: {app: "app:3"}, order: Parallel`))
	s.waitPods(db, 2, sandbox.Runs("app:3"))
	s.release()
	run.RequireExit(0)
	s.ref.Require(t, referee.AtMostDown(db, 1))
}

func TestRestartReplacesEachPodOnceAndAPlanThatIsMetHasNothingToRoll(t *testing.T) {
	s := onstage(t, inZone("a", 2), sandbox.Deployment("web", 1))

	s.Run("run", s.tier(`names: [sts/db-a, deploy/web], restart: true`))
	require.Contains(t, s.deployment("web").Spec.Template.Annotations, "kubectl.kubernetes.io/restartedAt")

	for _, change := range []string{``, `, images: {app: "app:1"}`, `, patch: {spec: {minReadySeconds: 0}}`} {
		requireAll(t, s.Run("run", s.tier(`names: [sts/db-a, deploy/web]`+change)).Output(), "othing to roll")
	}
	s.ref.Require(t, referee.ReplacedOnce(db), referee.ReplacedOnce(web))
}

func TestAPodThatIsDownOrStartingLowersTheBudgetAndIsNotDeleted(t *testing.T) {
	s := onstage(t, inZone("a", 3, sandbox.Template(func(template *corev1.PodTemplateSpec) {
		probe := corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"started"}}}
		template.Spec.Containers[0].StartupProbe = &corev1.Probe{ProbeHandler: probe, PeriodSeconds: 10, FailureThreshold: 30}
	})))
	s.script("app:1", sandbox.Script{HoldStart: true})
	s.script("app:2", sandbox.Script{HoldStart: true})
	old := s.waitPods(db, 1, named("db-a-0"))[0]
	s.deletePod("db-a-0")
	s.waitPods(db, 1, named("db-a-0"), func(pod *corev1.Pod) bool { return pod.UID != old.UID })
	began := s.ref.Mark(t)

	run := s.Start("run", s.tier(toApp2+", maxUnavailable: 2"))
	s.waitFor("the new pod to be available")
	require.Equal(t, []string{"db-a-2"}, s.ref.Seen(t).Since(began).Disrupted(db))
	s.release()

	run.RequireExit(0)
	s.ref.Require(t, referee.AtMostDown(db, 2))
	s.requireOnly(db, "app:2", 3)
}

func TestBrokenOutdatedPodsGoFirstAtNoCostABudgetsWorthAtATime(t *testing.T) {
	s := onstage(t, acrossZones(6), sandbox.DisruptionBudget("db", "db", 1))
	s.setOutcome("db-2", sandbox.CrashLoop)
	s.setOutcome("db-5", sandbox.CrashLoop)
	s.script("app:2", sandbox.Script{HoldStart: true})

	run := s.Start("run", s.tier(toApp2))
	s.waitFor("the new pod to be available")
	require.Equal(t, []string{"db-5"}, s.ref.Seen(t).Disrupted(db))
	s.release()

	run.RequireExit(0)
	require.Equal(t, []string{"db-5", "db-2", "db-3", "db-0", "db-4", "db-1"}, s.ref.Seen(t).Disrupted(db))
}

func TestUnderOrderedReadyTheLowestBrokenPodIsRepairedFirst(t *testing.T) {
	s := onstage(t, acrossZones(4, sandbox.OrderedReady()))
	s.setOutcome("db-1", sandbox.CrashLoop)
	s.setOutcome("db-3", sandbox.CrashLoop)

	s.Run("run", s.tier(toApp2))

	require.Equal(t, []string{"db-1", "db-3", "db-0", "db-2"}, s.ref.Seen(t).Disrupted(db))
}

func TestARollbackUnderOrderedReadyBringsBackPodsThatABrokenOneHeldBack(t *testing.T) {
	s := onstage(t, acrossZones(6, sandbox.OrderedReady()))

	run := s.Start("run", s.tier(`selector: app=db, images: {app: "app:crash"}, maxUnavailable: 2`)).RequireExit(halted)
	requireAll(t, run.Output(), "only lengthens the outage")
	s.rollBack()
	s.waitRolledBack()

	s.requireOnly(db, "app:1", 6)
	require.Subset(t, []string{"db-0", "db-3"}, s.ref.Seen(t).Disrupted(db))
}

func TestADisruptionBudgetIsWaitedForByNameAndNeverAskedInVain(t *testing.T) {
	s := onstage(t, inZone("a", 3), sandbox.DisruptionBudget("guard", "db", 0))

	run := s.Start("run", s.tier(toApp2+", maxUnavailable: 3"))
	s.waitFor("the disruption budget guard to allow the eviction of " + s.Namespace + "/db-a-2")
	require.Empty(t, s.requests("eviction"))
	_, err := s.Cluster.Client.PolicyV1().PodDisruptionBudgets(s.Namespace).
		Patch(t.Context(), "guard", "application/merge-patch+json", []byte(`{"spec":{"maxUnavailable":1}}`), metav1.PatchOptions{})
	require.NoError(t, err)

	requireAll(t, run.RequireExit(0).Output(), "never allows the eviction")
	s.ref.Require(t, referee.AtMostDown(db, 1), referee.ReplacedOnce(db))
}

func TestIgnoreDisruptionBudgetsDeletes(t *testing.T) {
	s := onstage(t, inZone("a", 2), sandbox.DisruptionBudget("guard", "db", 0))

	s.Run("run", s.tier(toApp2+", ignoreDisruptionBudgets: true"))

	s.ref.Require(t, referee.AtMostDown(db, 1), referee.ReplacedOnce(db))
}

func TestPodsWithNoZoneGoLastOneAtATime(t *testing.T) {
	s := offstage(t)
	s.ownNode("bare", "")
	s.serve(inZone("c", 1), sandbox.StatefulSet("bare", 2, sandbox.OnDelete(), sandbox.Label("app", "db"), s.onOwnNodes()))

	run := s.Run("run", s.tier(toApp2+", maxUnavailable: 2"))

	requireAll(t, run.Output(), "go last, one at a time")
	require.Equal(t, []string{"db-c-0", "bare-1", "bare-0"}, s.ref.Seen(t).Disrupted(db))
	s.ref.Require(t, referee.AtMostDown(db, 1))
}

func TestAPodOfUnknownZoneThatIsDownHoldsEveryZone(t *testing.T) {
	s := onstage(t, inZone("a", 1))
	lost := sandbox.StatefulSet("lost", 1, sandbox.OnDelete(), sandbox.Label("app", "db"), sandbox.Image("app:2"), s.onOwnNodes())
	require.NoError(t, s.Cluster.Create(t.Context(), s.Namespace, lost))

	run := s.Start("run", s.tier(toApp2))
	s.waitFor("a unit of unknown zone to recover: lost-0 can't be scheduled")
	s.ref.Require(t, referee.DisruptedAtMost(db, 0))
	s.ownNode("late", "b")

	run.RequireExit(0)
}

func TestMinReadySecondsPassBeforeTheNextPodAndBeforeTheEnd(t *testing.T) {
	const minReady = 2 * time.Second
	s := onstage(t, inZone("a", 2, sandbox.MinReadySeconds(2)))

	s.Run("run", s.tier(toApp2))

	pods := s.waitPods(db, 2)
	require.False(t, pods[0].CreationTimestamp.Time.Before(readyAt(pods[1]).Add(minReady)), "db-a-0 was replaced before db-a-1 was available")
	require.False(t, s.Status(s.Name).EndedAt.Before(readyAt(pods[0]).Add(minReady)), "the rollout ended before db-a-0 was available")
}

func readyAt(pod corev1.Pod) time.Time {
	at := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
	return pod.Status.Conditions[at].LastTransitionTime.Time
}

func TestScalingDownMidRolloutNeitherSupersedesNorStallsIt(t *testing.T) {
	s := onstage(t, inZone("a", 3))
	s.script("app:2", sandbox.Script{HoldStart: true})

	run := s.Start("run", s.tier(toApp2))
	s.waitPods(db, 1, sandbox.Runs("app:2"))
	s.patch("autoscaler", "statefulset/db-a", `{"spec":{"replicas":2}}`)
	s.waitPods(db, 1, named("db-a-1"), sandbox.Runs("app:2"))
	s.release()

	run.RequireExit(0)
	s.requireOnly(db, "app:2", 2)
}

func TestAPendingChangeIsRolledAndItsRollbackWaitsForTheRevert(t *testing.T) {
	s := onstage(t, acrossZones(3))
	s.setImage("statefulset/db", "app:2")

	s.Run("run", s.tier("selector: app=db"))
	s.requireOnly(db, "app:2", 3)

	rollback := s.Start("rollback", s.Name)
	rollback.WaitLine("the change to statefulset/db to be reverted")
	s.requireOnly(db, "app:2", 3)
	s.setImage("statefulset/db", "app:1")
	rollback.RequireExit(0)
	s.requireOnly(db, "app:1", 3)
	s.ref.Require(t, referee.OneZoneAtATime(db))
}

func TestARollbackDoesNotRollAChangeThatWasPendingBeforeTheRollout(t *testing.T) {
	s := onstage(t, inZone("a", 3))
	s.setImage("statefulset/db-a", "app:pending")
	require.NoError(t, s.Cluster.WaitReady(t.Context(), s.Namespace))

	s.Start("run", s.tier(`selector: app=db, images: {app: "app:crash"}`)).RequireExit(halted)
	s.rollBack()
	s.waitRolledBack()

	require.Equal(t, []string{"db-a-2", "db-a-2"}, s.ref.Seen(t).Disrupted(db))
	require.Equal(t, "app:pending", s.statefulSet("db-a").Spec.Template.Spec.Containers[0].Image)
}

// requests returns what Stagger has asked of a subresource in the test's namespace.
func (s *stage) requests(subresource string) []sandbox.Request {
	s.t.Helper()
	all, err := s.Cluster.Requests(sandbox.StaggerUser)
	require.NoError(s.t, err)
	return slices.DeleteFunc(all, func(r sandbox.Request) bool { return r.Namespace != s.Namespace || r.Subresource != subresource })
}
