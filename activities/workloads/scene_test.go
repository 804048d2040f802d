package workloads

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// fixture is a workload as the caches might show it, at a moment that no end-to-end test can hold still.
type fixture struct{ workloadFacts }

// driven returns an OnDelete set whose template the tier has changed, and whose ordinals go to the zones a, b and c in
// turn. It takes a letter for each pod:
//
//	          healthy  starting  crash-looping  terminating
//	outdated  o        s         x              t
//	updated   n        u         h
//
// b is outdated and has just stopped being ready, and _ is missing.
func driven(name, pods string) *fixture {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
	set.Spec.UpdateStrategy.Type = apps.OnDelete
	set.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	return newFixture(set, pods)
}

// rolled is driven for a Deployment, which Kubernetes rolls.
func rolled(name, strategy, pods string) *fixture {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
	deployment.Spec.Strategy.Type = appsv1.DeploymentStrategyType(strategy)
	return newFixture(deployment, pods)
}

func newFixture(workload cache.Object, pods string) *fixture {
	f := &fixture{}
	f.state = &apps.State{Workload: apps.Of(workload), Observed: true}
	f.Target = f.state.Target
	f.history.Target = f.Target
	return f.with(pods).did(changes.Change)
}

// with replaces all pods. One that turns from outdated to updated gets another UID.
func (f *fixture) with(pods string) *fixture {
	f.state.Desired = len(pods)
	f.state.Places = nil
	for ordinal, letter := range pods {
		f.state.Places = append(f.state.Places, placeOf(f.Target.Name, ordinal, letter))
	}
	return f
}

func placeOf(workload string, ordinal int, letter rune) apps.Place {
	name := fmt.Sprint(workload, "-", ordinal)
	place := apps.Place{Key: name, Updated: strings.ContainsRune("nuh_", letter)}
	if letter == '_' {
		place.Why = "is missing"
		return place
	}
	revision := map[bool]string{false: "old", true: "new"}[place.Updated]
	place.Pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: name, UID: types.UID(name + revision), CreationTimestamp: metav1.NewTime(now),
		Labels: map[string]string{appsv1.ControllerRevisionHashLabelKey: revision},
	}}
	place.Node = nodeIn(zoneOf(ordinal))
	switch letter {
	case 'o', 'n':
		place.Health = kube.Health{Serving: true, Available: true}
	case 'x', 'h':
		place.Health = kube.Health{Why: "is crash-looping", Hopeless: "is crash-looping"}
	case 't':
		place.Pod.DeletionTimestamp = new(metav1.NewTime(now))
		place.Why = "is terminating"
	case 'b':
		place.Why = "is not ready"
		place.Pod.CreationTimestamp = metav1.NewTime(now.Add(-time.Hour))
		place.Pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, LastTransitionTime: metav1.NewTime(now)}}
		place.Pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	default:
		place.Why = "is not ready"
	}
	return place
}

func zoneOf(ordinal int) string { return string(rune('a' + ordinal%3)) }

func nodeIn(zone string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "node-" + zone, Labels: map[string]string{plan.DefaultZoneLabel: zone}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
}

func (f *fixture) in(zone string) *fixture {
	for i := range f.state.Places {
		if f.state.Places[i].Node != nil {
			f.state.Places[i].Node = nodeIn(zone)
		}
	}
	return f
}

func (f *fixture) ordered() *fixture {
	f.state.Object.(*appsv1.StatefulSet).Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
	return f
}

// fresh takes the workload's history away, and says what the plan's edit would do.
func (f *fixture) fresh(effect changes.Effect) *fixture {
	f.history.Entries = nil
	f.effect = effect
	return f
}

var rolls = changes.Effect{Differs: true, Rolls: true}

// did adds a finished entry to the history. An undo takes back what is next.
func (f *fixture) did(purpose changes.Purpose) *fixture {
	operation := f.history.Next(purpose)
	if purpose == changes.Undo {
		operation, _ = f.history.NextUndo()
	}
	receipt := &changes.Receipt{UID: f.state.Object.GetUID(), Fingerprint: changes.Fingerprint(f.state.Object), At: now}
	f.history.Entries = append(f.history.Entries, changes.Entry{Operation: operation, Rolls: purpose == changes.Change, Receipt: receipt})
	return f
}

// edited gives the workload another template, as somebody else would.
func (f *fixture) edited() *fixture {
	f.state.Object.SetGeneration(f.state.Object.GetGeneration() + 1)
	f.state.Template.Spec.Hostname += "edited"
	return f
}

func (f *fixture) and(change func(*fixture)) *fixture {
	change(f)
	return f
}

// scene is a tier with the engine's cursor. It stands in for the cluster and the guards.
type scene struct {
	spec      plan.Workloads
	goal      rollout.Goal
	now       time.Time
	cursor    rollout.Cursor
	workloads []*fixture
	supports  []support
	budgets   []*policyv1.PodDisruptionBudget

	// The guards' answers, and the pods that Judge was asked about, go by the pod's name.
	leaders     []string
	leadersErr  error
	rulings     map[string]guard.Ruling
	errs        map[string]error
	rejoins     map[string]guard.Ruling
	judged      []string
	otherPods   []*corev1.Pod
	differing   []string
	liveObjects map[string]*unstructured.Unstructured
	jobEvents   []corev1.Event
	unrestored  *rollout.Failure
}

func newScene(budget int, workloads ...*fixture) *scene {
	return &scene{
		spec: plan.Workloads{MaxUnavailable: &plan.Amount{Value: budget}}, now: now, workloads: workloads,
		cursor:  rollout.Cursor{Recorded: 1},
		rulings: map[string]guard.Ruling{}, errs: map[string]error{}, rejoins: map[string]guard.Ruling{},
		liveObjects: map[string]*unstructured.Unstructured{},
	}
}

func (sc *scene) and(change func(*scene)) *scene {
	change(sc)
	return sc
}

func (sc *scene) rollingBack() *scene {
	sc.goal.Undo = true
	sc.cursor.Redirect()
	return sc
}

// underBudget puts all pods under a disruption budget that has so much left.
func (sc *scene) underBudget(left int32) *scene {
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: "all"}}
	budget.Spec.Selector = &metav1.LabelSelector{}
	budget.Status.DisruptionsAllowed = left
	sc.budgets = []*policyv1.PodDisruptionBudget{budget}
	return sc
}

func (sc *scene) judge(pod *corev1.Pod) answer {
	sc.judged = append(sc.judged, pod.Name)
	return answerOf(sc.rulings[pod.Name], sc.errs[pod.Name])
}

func (sc *scene) rejoined(pod *corev1.Pod) answer {
	return answerOf(sc.rejoins[pod.Name], sc.errs[pod.Name])
}

func (sc *scene) selectPods(string, labels.Selector) []*corev1.Pod { return sc.otherPods }

func (sc *scene) effectOnSupport(o object) changes.Effect {
	return changes.Effect{Differs: slices.Contains(sc.differing, o.Target.Name)}
}

func (sc *scene) readSupport(target changes.Target) *unstructured.Unstructured {
	return sc.liveObjects[target.Name]
}

func (sc *scene) supportsStillChanged() *rollout.Failure { return sc.unrestored }

func (sc *scene) task() *task {
	return new(newTask(rollout.Request{
		Tier: plan.Tier{Workloads: &sc.spec}, Goal: sc.goal, Flights: sc.cursor.Flights, Skip: sc.cursor.Skip, Recorded: sc.cursor.Recorded,
	}, sc.now))
}

// decide gathers the facts as readFacts does, and so leaves out what that would not read.
func (sc *scene) decide() *survey {
	t := sc.task()
	read := facts{task: *t, supports: sc.supports, hasSupports: len(sc.supports) > 0, budgets: map[string]kube.Budgets{}}
	// The histories' entries are of a plan that began at the zero time, which an empty memo would be true of.
	read.memo = memo{Supported: now, Restored: now}
	histories := map[changes.Target]changes.History{}
	for _, o := range sc.supports {
		histories[o.Target] = o.history
	}
	for rank, f := range sc.workloads {
		seen := f.workloadFacts
		seen.rank = rank
		if seen.state != nil {
			seen.state = new(*seen.state)
		}
		if seen.state == nil || !t.needsDryRun(seen) {
			seen.effect = changes.Effect{}
		}
		m := t.compare(seen)
		t.findLeaders(m, func(pod *corev1.Pod) (bool, error) { return slices.Contains(sc.leaders, pod.Name), sc.leadersErr })
		if t.needsBudgets(m) {
			read.budgets[""] = kube.NewBudgets(sc.budgets...)
		}
		read.members = append(read.members, m)
		histories[f.Target] = f.history
	}
	followed, _ := rollout.Follow[detail](sc.cursor.Flights)
	for _, f := range followed {
		read.flights = append(read.flights, flight{Followed: f, history: histories[f.Own.Target]})
	}
	return decide(read, sc)
}

func (sc *scene) survey() rollout.Survey {
	return sc.decide().report(func(f *finding) *rollout.Failure {
		failure := f.Failure
		if f.pod != nil {
			failure.Object = "pod/" + f.pod.Name
		}
		return &failure
	})
}

// turn surveys, and starts what the engine admits. It changes no pod, so the caches don't show what was started.
func (sc *scene) turn() []rollout.Move {
	sighting := rollout.Turn{Wave: sc.cursor.Wave}.Sight(sc.survey(), sc.cursor.Flights)
	sc.cursor.Absorb(sighting)
	moves := sighting.Survey.Moves
	sc.cursor.Launch(moves, rollout.Started{Outcomes: make([]rollout.Outcome, len(moves))})
	return moves
}

// starts is turn, and names each move by its unit or else its summary.
func (sc *scene) starts() (names []string) {
	for _, move := range sc.turn() {
		names = append(names, cmp.Or(move.Unit, move.Summary))
	}
	return names
}

// place finds the place of a pod.
func (sc *scene) place(pod string) *apps.Place {
	for _, f := range sc.workloads {
		if at := slices.IndexFunc(f.state.Places, func(p apps.Place) bool { return p.Key == pod }); at >= 0 {
			return &f.state.Places[at]
		}
	}
	return nil
}

// land has a move take its effect: a pod's successor is healthy, and a leader has handed over to a pod outside the tier.
func (sc *scene) land(move rollout.Move) {
	own, _ := rollout.Unpack[detail](move.Detail)
	if own.Act == prepare {
		sc.leaders = slices.DeleteFunc(sc.leaders, func(pod string) bool { return pod == own.Pod })
		delete(sc.rulings, own.Pod)
		return
	}
	place := sc.place(own.Pod)
	successor := placeOf("", 0, 'n')
	successor.Key, successor.Pod.Name, successor.Node = place.Key, place.Key, place.Node
	*place = successor
}

// playOut runs the tier until it starts nothing more, and returns what each turn has started.
func (sc *scene) playOut() (turns []string) {
	for moves := sc.turn(); len(moves) > 0 && len(turns) < 100; moves = sc.turn() {
		var names []string
		for _, move := range moves {
			sc.land(move)
			names = append(names, cmp.Or(move.Unit, move.Summary))
		}
		turns = append(turns, strings.Join(names, " "))
	}
	return turns
}
