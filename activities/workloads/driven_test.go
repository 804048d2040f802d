package workloads

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// scene is an OnDelete set whose ordinals go to the zones a, b and c in turn, as the caches might show it at a moment
// that no end-to-end test can hold still.
type scene struct {
	*member
	budget  int
	flights []rollout.Flight
}

// newScene takes a letter per pod: o is outdated and healthy, x outdated and crash-looping, s outdated and starting,
// t outdated and terminating, n updated and healthy, u updated and starting, and _ missing.
func newScene(pods string, budget int, policy appsv1.PodManagementPolicyType) *scene {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "db"}}
	set.Spec.UpdateStrategy.Type, set.Spec.PodManagementPolicy = apps.OnDelete, policy
	state := &apps.State{Workload: apps.Of(set), Observed: true, Desired: len(pods)}
	for i, letter := range pods {
		name := fmt.Sprint("db-", i)
		place := apps.Place{Key: name, Updated: letter == 'n' || letter == 'u' || letter == '_'}
		if place.Available = letter == 'o' || letter == 'n'; letter != '_' {
			place.Pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now()}}
			place.Node = &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}}
			place.Node.Labels = map[string]string{plan.DefaultZoneLabel: zoneOf(i)}
		}
		switch letter {
		case 'x':
			place.Hopeless = "is crash-looping"
		case 't':
			place.Pod.DeletionTimestamp = new(metav1.Now())
		}
		state.Places = append(state.Places, place)
	}
	return &scene{budget: budget, member: &member{object: object{Target: state.Target}, name: "statefulset/db", state: state, pin: &changes.Receipt{}}}
}

func zoneOf(ordinal int) string { return string(rune('a' + ordinal%3)) }

// admit surveys the scene, puts what the engine admits in flight, and returns its units. The caches stay as they are.
func (sc *scene) admit(tb require.TestingT) []string {
	spec := &plan.Workloads{MaxUnavailable: &plan.Amount{Value: sc.budget}}
	s := &survey{
		tier:  &tier{Request: rollout.Request{Flights: sc.flights}, spec: spec, now: time.Now()},
		waves: newWaves(spec), members: map[string]*member{sc.Target.Key(): sc.member},
		budgets: map[string]kube.Budgets{"": {}}, flying: map[string][]flight{},
	}
	require.NoError(tb, s.followFlights(context.Background()))
	require.NoError(tb, s.tally(context.Background(), sc.member))
	result := s.report(context.Background())
	sc.flights = rollout.StillFlying(sc.flights, result)
	var units []string
	for _, move := range rollout.Admit(result, sc.flights, "").Moves {
		units, sc.flights = append(units, move.Unit), append(sc.flights, rollout.Flight{Move: move})
	}
	return units
}

func TestWhatMayBeReplacedNow(t *testing.T) {
	const parallel, ordered = appsv1.ParallelPodManagement, appsv1.OrderedReadyPodManagement
	for behaviour, c := range map[string]struct {
		scene *scene
		want  []string
	}{
		"a budget's worth of the first zone":                   {newScene("ooooooooo", 2, parallel), []string{"db-6", "db-3"}},
		"a starting pod lowers the budget":                     {newScene("soooooooo", 2, parallel), []string{"db-6"}},
		"a terminating pod lowers the budget":                  {newScene("toooooooo", 2, parallel), []string{"db-6"}},
		"a pod that is down in another zone stops all":         {newScene("ouooooooo", 2, parallel), nil},
		"a missing pod may be in any zone":                     {newScene("_oooooooo", 2, parallel), nil},
		"a broken pod is free but still counts as down":        {newScene("xoooooooo", 2, parallel), []string{"db-0", "db-6"}},
		"a broken pod takes no healthy one out of turn":        {newScene("oxooooooo", 2, parallel), []string{"db-1"}},
		"OrderedReady repairs only the lowest broken pod":      {newScene("oxooxoooo", 2, ordered), []string{"db-1"}},
		"OrderedReady evicts nothing above a pod that is down": {newScene("ooouooooo", 3, ordered), []string{"db-0"}},
	} {
		require.Equal(t, c.want, c.scene.admit(t), behaviour)
	}
}

func TestNoPodIsEvictedUntilTheControllerHasObservedTheTemplate(t *testing.T) {
	sc := newScene("oxo", 1, appsv1.ParallelPodManagement)
	sc.state.Observed = false
	require.Empty(t, sc.admit(t))
}

func TestUnderOrderedReadyARepairJoinsTheWaveThatItHoldsUp(t *testing.T) {
	sc := newScene("oooo", 1, appsv1.OrderedReadyPodManagement)
	require.Equal(t, []string{"db-3"}, sc.admit(t))
	sc.member = newScene("oxo_", 1, appsv1.OrderedReadyPodManagement).member
	require.Equal(t, []string{"db-1"}, sc.admit(t))
}

func TestTheBudgetHoldsThoughTheCacheShowsNoneOfOurEvictions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pods := rapid.StringOfN(rapid.SampledFrom([]rune("oooooooonnxstu_")), 1, 15, -1).Draw(t, "pods")
		policy := rapid.SampledFrom([]appsv1.PodManagementPolicyType{appsv1.ParallelPodManagement, appsv1.OrderedReadyPodManagement}).Draw(t, "policy")
		sc := newScene(pods, rapid.IntRange(1, 4).Draw(t, "budget"), policy)
		taken := slices.Concat(sc.admit(t), sc.admit(t), sc.admit(t))

		evicted, zones := 0, []string{}
		for i, place := range sc.state.Places {
			if slices.Contains(taken, place.Key) {
				require.Contains(t, "ox", pods[i:i+1], "only healthy and broken outdated pods are replaced")
			}
			switch {
			case place.Pod == nil:
				zones = append(zones, "unknown")
			case !place.Available:
				zones = append(zones, zoneOf(i))
			case slices.Contains(taken, place.Key):
				evicted, zones = evicted+1, append(zones, zoneOf(i))
			}
		}
		if evicted > 0 {
			require.LessOrEqual(t, len(zones), sc.budget)
			require.Len(t, slices.Compact(zones), 1)
		}
	})
}

func TestASurveyAllocatesNothingPerPod(t *testing.T) {
	allocations := func(pods int) float64 {
		sc := newScene(strings.Repeat("ooonnn", pods/6), 2, appsv1.ParallelPodManagement)
		return testing.AllocsPerRun(3, func() { sc.flights = nil; sc.admit(t) })
	}
	require.Less(t, allocations(10_000), 2*allocations(60))
}
