package workloads_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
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

func TestRestartReplacesEachPodOnceAndAPlanThatIsMetHasNothingToRoll(t *testing.T) {
	s := onstage(t, inZone("a", 2), sandbox.Deployment("web", 1))

	s.Run("run", s.tier(`names: [sts/db-a, deploy/web], restart: true`))
	require.Contains(t, s.deployment("web").Spec.Template.Annotations, "kubectl.kubernetes.io/restartedAt")

	for _, change := range []string{``, `, images: {app: "app:1"}`, `, patch: {spec: {minReadySeconds: 0}}`} {
		requireAll(t, s.Run("run", s.tier(`names: [sts/db-a, deploy/web]`+change)).Output(), "othing to roll")
	}
	s.ref.Require(t, referee.ReplacedOnce(db), referee.ReplacedOnce(web))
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
	s := onstage(t, inZone("a", 3), sandbox.DisruptionBudget("strict", "db", 0))

	run := s.Start("run", s.tier(toApp2+", maxUnavailable: 3"))
	s.waitFor("the disruption budget strict to allow the eviction of " + s.Namespace + "/db-a-2")
	require.Empty(t, s.requests("eviction"))
	_, err := s.Cluster.Client.PolicyV1().PodDisruptionBudgets(s.Namespace).
		Patch(t.Context(), "strict", "application/merge-patch+json", []byte(`{"spec":{"maxUnavailable":1}}`), metav1.PatchOptions{})
	require.NoError(t, err)

	requireAll(t, run.RequireExit(0).Output(), "never allows the eviction")
	s.ref.Require(t, referee.AtMostDown(db, 1), referee.ReplacedOnce(db))
}

func TestIgnoreDisruptionBudgetsDeletes(t *testing.T) {
	s := onstage(t, inZone("a", 1), sandbox.DisruptionBudget("strict", "db", 0))

	s.Run("run", s.tier(toApp2+", ignoreDisruptionBudgets: true"))

	s.ref.Require(t, referee.AtMostDown(db, 1), referee.ReplacedOnce(db))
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
