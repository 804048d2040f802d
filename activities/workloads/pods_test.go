package workloads

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/property"
)

func db(pods string) *fixture { return driven("db", pods) }

func unobserved(f *fixture) { f.state.Observed = false }

func skipping(units ...string) func(*scene) { return func(sc *scene) { sc.cursor.Skip = units } }

func after(wait time.Duration) func(*scene) { return func(sc *scene) { sc.now = now.Add(wait) } }

func TestWhatMayBeReplacedNow(t *testing.T) {
	const apply = "Apply the change to statefulset/db"
	slowToStart := func(f *fixture) {
		f.state.Template.Spec.Containers = []corev1.Container{{StartupProbe: &corev1.Probe{PeriodSeconds: 10, FailureThreshold: 10}}}
	}
	onDeadNode := func(f *fixture) { f.state.Places[1].Node.Status.Conditions = nil }
	for behaviour, c := range map[string]struct {
		scene *scene
		want  []string
	}{
		"a budget's worth of the first zone":            {newScene(2, db("ooooooooo")), []string{"db-6", "db-3"}},
		"a starting pod lowers the budget":              {newScene(2, db("soooooooo")), []string{"db-6"}},
		"a terminating pod lowers the budget":           {newScene(2, db("toooooooo")), []string{"db-6"}},
		"a pod that is down in another zone stops all":  {newScene(2, db("ouooooooo")), nil},
		"a missing pod may be in any zone":              {newScene(2, db("_oooooooo")), nil},
		"a skipped pod is neither outdated nor down":    {newScene(2, db("ouooooo")).and(skipping("db-1", "pod/db-6")), []string{"db-3", "db-0"}},
		"a broken pod is free but still counts as down": {newScene(2, db("xoooooooo")), []string{"db-0", "db-6"}},
		"a broken pod takes no healthy one out of turn": {newScene(2, db("oxooooooo")), []string{"db-1"}},
		"a blip is not repaired":                        {newScene(2, db("obo")).and(after(29 * time.Second)), nil},
		"a pod that stays unready is":                   {newScene(2, db("obo")).and(after(30 * time.Second)), []string{"db-1"}},
		"a start gets what its probes allow":            {newScene(2, db("oso").and(slowToStart)).and(after(2 * time.Minute)), nil},
		"and no more":                                   {newScene(2, db("oso").and(slowToStart)).and(after(130 * time.Second)), []string{"db-1"}},
		"no repair on a node that is not ready":         {newScene(2, db("oxo").and(onDeadNode)), nil},
		"a rollback sees no pod through its start":      {newScene(1, db("nsn").did(changes.Undo)).rollingBack(), []string{"db-1"}},
		"but it waits out a blip":                       {newScene(1, db("nbn").did(changes.Undo)).rollingBack(), nil},
		"nothing until the template is observed":        {newScene(1, db("oxo").and(unobserved)), nil},

		"OrderedReady repairs only the lowest broken pod":      {newScene(2, db("oxooxoooo").ordered()), []string{"db-1"}},
		"OrderedReady evicts nothing above a pod that is down": {newScene(3, db("ooouooooo").ordered()), []string{"db-0"}},

		"no more than a disruption budget has left": {newScene(3, db("ooooooo")).underBudget(2), []string{"db-6", "db-3"}},
		"a repair asks no disruption budget":        {newScene(1, db("xoo")).underBudget(0), []string{"db-0"}},
		"ignoreDisruptionBudgets asks none either": {
			newScene(1, db("ooo")).underBudget(0).and(func(sc *scene) { sc.spec.IgnoreDisruptionBudgets = true }), []string{"db-0"},
		},

		"the first evictions start beside the write": {newScene(1, db("nnn").fresh(rolls)), []string{apply, "db-0"}},
		"but not against a disruption budget":        {newScene(1, db("nnn").fresh(rolls)).underBudget(0), []string{apply}},
		"nor beside a patch, which may change the replicas": {
			newScene(1, db("nnn").fresh(rolls)).and(func(sc *scene) { sc.spec.Patch = plan.Document(`{}`) }), []string{apply},
		},
		"a later zone's set is untouched while an earlier one is on trial": {
			newScene(1, driven("later", "n").fresh(rolls).in("b"), db("n").fresh(rolls).in("a")), []string{apply, "db-0"},
		},
	} {
		require.Equal(t, c.want, c.scene.starts(), behaviour)
	}
}

func TestTheOrderOfPods(t *testing.T) {
	twoSets := func(order plan.Order) *scene {
		return newScene(1, driven("b", "oo").in("b"), driven("a", "oo").in("a")).and(func(sc *scene) { sc.spec.Order = order })
	}
	halfOfEachZone := func(sc *scene) {
		sc.spec.ZoneOrder = []string{"c"}
		sc.spec.MaxUnavailable = &plan.Amount{Value: 50, Percent: true}
	}
	for behaviour, c := range map[string]struct {
		scene *scene
		want  []string
	}{
		"zones go by name":                      {twoSets(""), []string{"a-1", "a-0", "b-1", "b-0"}},
		"Sequential goes by workload":           {twoSets(plan.Sequential), []string{"b-1", "b-0", "a-1", "a-0"}},
		"Parallel takes a budget from each":     {twoSets(plan.Parallel), []string{"b-1 a-1", "b-0 a-0"}},
		"zoneOrder first, and a zone's percent": {newScene(0, db("oooooo")).and(halfOfEachZone), []string{"db-5", "db-2", "db-3", "db-0", "db-4", "db-1"}},
		"broken pods first, a budget's worth at a time": {
			newScene(1, db("ooxoox")).underBudget(1), []string{"db-5", "db-2", "db-3", "db-0", "db-4", "db-1"},
		},
		"under OrderedReady the lowest broken pod first": {newScene(1, db("oxox").ordered()), []string{"db-1", "db-3", "db-0", "db-2"}},
		"pods with no zone last, one at a time": {
			newScene(2, driven("bare", "oo").in(""), db("o").in("c")), []string{"db-0", "bare-1", "bare-0"},
		},
	} {
		require.Equal(t, c.want, c.scene.playOut(), behaviour)
		require.True(t, c.scene.survey().Done, behaviour)
	}
}

func TestWhatATierWaitsFor(t *testing.T) {
	for want, sc := range map[string]*scene{
		"zone b to recover: db-1 is not ready":                     newScene(2, db("ouo")),
		"a unit of unknown zone to recover: db-1 is missing":       newScene(2, db("o_o")),
		"room in the budget of statefulset/db: db-3 is not ready":  newScene(1, db("onnu")),
		"the controller to observe statefulset/db":                 newScene(1, db("ooo").and(unobserved)),
		"the disruption budget all to allow the eviction of /db-0": newScene(1, db("ooo")).underBudget(0),
		"db-1 to be available; it is not ready":                    newScene(1, db("nun")),

		"db-0 to be ready, without which OrderedReady would not create db-3 again": newScene(2, db("unno").ordered()),
	} {
		require.Empty(t, sc.starts(), want)
		require.Equal(t, &rollout.Blocker{WaitsFor: want}, sc.cursor.Blocker)
	}
}

func TestAHopelessPodWithTheChangeHaltsUnlessItIsSkipped(t *testing.T) {
	sc := newScene(1, db("oho"))
	survey := sc.survey()
	require.Equal(t, &rollout.Failure{Object: "pod/db-1", Unit: "db-1"}, survey.Failure)
	require.Empty(t, survey.Moves)

	sc.cursor.SkipUnit("db-1")
	require.Equal(t, []string{"db-0"}, sc.starts())
}

func TestUnderOrderedReadyARepairJoinsTheWaveThatItHoldsUp(t *testing.T) {
	sc := newScene(1, db("oooo").ordered())
	require.Equal(t, []string{"db-3"}, sc.starts())
	sc.workloads[0].with("oxo_")
	require.Equal(t, []string{"db-1"}, sc.starts())
}

func TestAPodThatOnlyTimeKeepsFromBeingAvailableIsLookedAtAgain(t *testing.T) {
	inMinReadySeconds := func(sc *scene) {
		sc.workloads[0].with("onnu")
		sc.place("db-3").Health = kube.Health{Serving: true, In: 2 * time.Second}
	}
	inFlight := newScene(1, db("oooo"))
	inFlight.turn()
	for _, sc := range []*scene{inFlight, newScene(1, db(""))} {
		require.Equal(t, 2*time.Second, sc.and(inMinReadySeconds).survey().Recheck)
		require.Empty(t, sc.starts())
	}
}

func TestPodsThatCannotBeReplacedAreNotedAndNotWaitedFor(t *testing.T) {
	survey := newScene(1, db("n").and(func(f *fixture) { f.state.Stranded = []string{"dead"} })).survey()
	require.True(t, survey.Done)
	require.Equal(t, []string{"statefulset/db keeps its old pod on nodes that are not ready or no longer take it: dead"}, survey.Notes)
}

func TestARecountFindsWhatWentDownSinceAnEvictionWasAdmitted(t *testing.T) {
	for pods, want := range map[string]string{
		"oooo": "",
		"uooo": "room in the budget of statefulset/db",
		"ouoo": "zone b to recover: db-1 is not ready",
	} {
		sc := newScene(1, db("oooo"))
		move := sc.turn()[0]
		sc.workloads[0].with(pods)
		require.Equal(t, want, sc.decide().breach(move.Wave, sc.workloads[0].Target.Key()), pods)
	}
}

// drawScene returns one set, with its letters and its budget.
func drawScene(t *rapid.T, letters string) (sc *scene, pods string, budget int) {
	pods = rapid.StringOfN(rapid.SampledFrom([]rune(letters)), 1, 15, -1).Draw(t, "pods")
	budget = rapid.IntRange(1, 4).Draw(t, "budget")
	set := db(pods)
	if rapid.Bool().Draw(t, "OrderedReady") {
		set.ordered()
	}
	return newScene(budget, set), pods, budget
}

func TestTheBudgetHoldsThoughTheCacheShowsNoneOfOurEvictions(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		sc, pods, budget := drawScene(t, "oooooooonnxstu_")
		taken := slices.Concat(sc.starts(), sc.starts(), sc.starts())

		evicted, zones := 0, []string{}
		for i, place := range sc.workloads[0].state.Places {
			if slices.Contains(taken, place.Key) {
				require.Contains(t, "ox", pods[i:i+1], "only healthy and broken outdated pods are replaced")
			}
			switch {
			case place.Pod == nil:
				zones = append(zones, "unknown")
			case !place.Available:
				zones = append(zones, zoneOf(i))
			case slices.Contains(taken, place.Key):
				evicted++
				zones = append(zones, zoneOf(i))
			}
		}
		if evicted > 0 {
			require.LessOrEqual(t, len(zones), budget)
			require.Len(t, slices.Compact(zones), 1)
		}
	})
}

func TestASurveyAllocatesNothingPerPod(t *testing.T) {
	for behaviour, left := range map[string]int32{"with no disruption budget": -1, "with one that has room": 2} {
		allocations := func(pods int) float64 {
			sc := newScene(2, db(strings.Repeat("ooonnn", pods/6)))
			if left >= 0 {
				sc.underBudget(left)
			}
			return testing.AllocsPerRun(3, func() { sc.survey() })
		}
		require.Less(t, allocations(10_000), 2*allocations(60), behaviour)
	}
}
