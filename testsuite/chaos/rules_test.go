package chaos

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess/fake"
)

// A tale writes a timeline by hand. It begins with the sets t0-a and t0-b of tier t0 and the set t1, of three pods each.
type tale struct {
	timeline referee.Timeline
	latest   map[string]metav1.Object
	removed  removals
}

func newTale() *tale {
	s := &tale{latest: map[string]metav1.Object{}}
	for _, set := range []string{"t0-a", "t0-b", "t1"} {
		s.give(set, oldImage).replace(set, oldImage)
	}
	s.timeline = s.timeline.Since(referee.Moment(len(s.timeline)))
	return s
}

func (s *tale) add(resource string, object metav1.Object) *tale {
	s.timeline = append(s.timeline, referee.Event{
		Moment: referee.Moment(len(s.timeline) + 1), Resource: resource, Object: object, Previous: s.latest[object.GetName()],
	})
	s.latest[object.GetName()] = object
	return s
}

func (s *tale) give(set, image string) *tale {
	return s.add("statefulsets", sandbox.StatefulSet(set, 3, sandbox.Label("app", set[:2]), sandbox.Image(image)))
}

func (s *tale) replace(set, image string) *tale {
	for ordinal := range 3 {
		s.start(fmt.Sprint(set, "-", ordinal), image)
	}
	return s
}

func (s *tale) start(name, image string) *tale {
	set := name[:len(name)-2]
	pod := sandbox.Pod(name, sandbox.Label("app", set[:2]), sandbox.Label("name", set), sandbox.Image(image))
	pod.UID, pod.OwnerReferences = types.UID(name+image), []metav1.OwnerReference{{Kind: "StatefulSet", Name: set, Controller: new(true)}}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	if old, ok := s.latest[name].(*corev1.Pod); ok && !sandbox.IsTerminating(old) {
		s.die(name)
	}
	delete(s.latest, name)
	return s.add("pods", pod)
}

func (s *tale) die(name string) *tale {
	pod := s.latest[name].(*corev1.Pod).DeepCopy()
	pod.DeletionTimestamp = new(metav1.Now())
	return s.add("pods", pod)
}

func (s *tale) evict(name string) *tale {
	now := referee.Moment(len(s.timeline))
	s.removed = append(s.removed, removal{name, true, span{now, now + 1}})
	return s.die(name)
}

func (s *tale) roll(name string) *tale { return s.evict(name).start(name, newImage) }

func (s *tale) breaks(rule referee.Rule) error { return s.timeline.Judge(rule)[0].Broken }

func TestAnUnaskedDeathExcusesOneBatchOfEvictionsAndNoMore(t *testing.T) {
	judge := func(s *tale) error { return s.breaks(withinBudget(tier{name: "t0", order: sequential}, 1, s.removed)) }
	require.NoError(t, judge(newTale().roll("t0-a-2").roll("t0-a-1")))
	require.NoError(t, judge(newTale().die("t0-b-0").roll("t0-a-2")))
	require.ErrorContains(t, judge(newTale().die("t0-b-0").roll("t0-a-2").roll("t0-a-1")), "t0-b-0 was down in another wave")
	require.ErrorContains(t, judge(newTale().die("t0-a-0").roll("t0-a-2").roll("t0-a-1")), "left [t0-a-0 t0-a-1] down")
	require.ErrorContains(t, judge(newTale().evict("t0-b-0").evict("t0-a-2")), "t0-b-0 was down in another wave")
	require.ErrorContains(t, judge(newTale().evict("t0-a-2").evict("t0-a-1")), "left [t0-a-2 t0-a-1] down")
}

func TestATierMustHaveBeenCompleteBeforeTheNextChanges(t *testing.T) {
	rule := tiersInOrder([]tier{{name: "t0", shape: setPerZone, zones: []string{"a", "b"}}, {name: "t1", shape: setOverZones}}, harm{})
	half := func() *tale { return newTale().give("t0-a", newImage).replace("t0-a", newImage) }
	whole := func() *tale { return half().give("t0-b", newImage).replace("t0-b", newImage) }
	require.NoError(t, whole().die("t0-a-0").give("t1", newImage).breaks(rule))
	require.ErrorContains(t, half().give("t1", newImage).breaks(rule), "before t0-b was complete")
	require.ErrorContains(t, half().give("t0-b", newImage).give("t1", newImage).breaks(rule), "before t0-b was complete")
	require.ErrorContains(t, whole().give("t1", newImage).give("t0-a", oldImage).breaks(rule), "before t1 was complete")
}

func TestRemovingAReplacementIsDisruptingTwice(t *testing.T) {
	s := newTale().give("t1", newImage).roll("t1-2")
	require.NoError(t, s.breaks(nothingTwice(s.removed)))
	s.evict("t1-2")
	require.ErrorContains(t, s.breaks(nothingTwice(s.removed)), "t1-2 was removed")
}

func TestOnlyAnOldPodThatHasCrashedMayBeDeleted(t *testing.T) {
	s := newTale().give("t1", newImage).evict("t1-2").evict("t1-1")
	s.removed[1].evicted = false
	require.NoError(t, s.breaks(onlyBrokenPodsDeleted(nil, s.removed, harm{crashed: []string{"t1-1"}})))
	require.ErrorContains(t, s.breaks(onlyBrokenPodsDeleted(nil, s.removed, harm{})), "t1-1 was deleted")
}

func TestAWithheldTierMayNotRollBeforeThoseAheadOfItHaveBeenComplete(t *testing.T) {
	tiers := []tier{{name: "t0", shape: setPerZone}, {name: "t1", shape: setOverZones}}
	judge := func(s *tale) error { return s.breaks(rollsInTurn(tiers, s.removed)) }
	half := func() *tale {
		return newTale().give("t1", newImage).give("t0-a", newImage).give("t0-b", newImage).replace("t0-a", newImage)
	}
	require.NoError(t, judge(half().replace("t0-b", newImage).roll("t1-2")))
	require.NoError(t, judge(half().start("t1-2", oldImage)))
	require.ErrorContains(t, judge(half().evict("t1-2")), "t1-2 was rolled before t0 was complete")
	require.ErrorContains(t, judge(half().start("t1-2", newImage)), "t1-2 was rolled before t0 was complete")
}

func TestAPodOfASetThatNeitherStaggerNorAFaultStoppedWasRolledByKubernetes(t *testing.T) {
	s := newTale().roll("t1-2").start("t1-1", newImage)
	require.ErrorContains(t, s.breaks(onlyStaggerStops(s.removed, harm{})), "t1-1 was stopped, and not by Stagger")
	rule := onlyStaggerStops(s.removed, harm{deleted: []string{"t1-1"}})
	require.NoError(t, s.breaks(rule))
	require.ErrorContains(t, s.die("t1-1").breaks(rule), "t1-1 was stopped")
}

func TestAWorkloadEndsAsItBeganUnlessItIsWithheldAndListed(t *testing.T) {
	listing := func(state rollout.State, workload string) rollout.Status {
		return rollout.Status{State: state, Left: []string{"still withheld, since something is pending: " + workload + ". Run it"}}
	}
	held := newTale().add("statefulsets", sandbox.StatefulSet("t1", 3, sandbox.OnDelete()))
	require.NoError(t, newTale().give("t1", newImage).breaks(putBack(rollout.Status{})))
	require.NoError(t, held.breaks(putBack(listing(rollout.Aborted, "statefulset/t1"))))
	require.ErrorContains(t, held.breaks(putBack(listing(rollout.Aborted, "statefulset/t1-a"))), "t1 had")
	require.ErrorContains(t, held.breaks(putBack(listing(rollout.Completed, "statefulset/t1"))), "t1 had")
	require.ErrorContains(t, newTale().breaks(putBack(listing(rollout.Aborted, "statefulset/t1"))), "listed as withheld, and is not")
	require.ErrorContains(t, newTale().add("statefulsets", sandbox.StatefulSet("t1", 2)).breaks(putBack(rollout.Status{})), "t1 had")
}

func TestOnlyARestartOfTheAPIServerExcusesAPodThatCameToAnEmptiedNode(t *testing.T) {
	node := func(cordoned bool, boot string) func(*tale) {
		return func(s *tale) {
			s.add("nodes", &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: "n"}, Spec: corev1.NodeSpec{Unschedulable: cordoned},
				Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{BootID: boot}},
			})
		}
	}
	serving, cordoned, rebooted := node(false, "1"), node(true, "1"), node(true, "2")
	podComes := func(s *tale) {
		pod := s.latest["t1-0"].(*corev1.Pod).DeepCopy()
		pod.Spec.NodeName = "n"
		s.add("pods", pod)
	}
	judge := func(struck faultKind, steps ...func(*tale)) error {
		s := newTale()
		for _, step := range steps {
			step(s)
		}
		return s.breaks(drainedUnder([]faultKind{struck}))
	}
	const never = "had never been both cordoned and empty"
	require.NoError(t, judge(killWorker, serving, cordoned, rebooted))
	require.ErrorContains(t, judge(killWorker, serving, cordoned, podComes, rebooted), "n went with t1-0 on it")
	require.NoError(t, judge(restartAPI, serving, cordoned, podComes, rebooted))
	require.ErrorContains(t, judge(restartAPI, serving, podComes, cordoned, rebooted), never)
	require.ErrorContains(t, judge(restartAPI, cordoned, serving, podComes, cordoned, rebooted), never)
	require.ErrorContains(t, judge(restartAPI, serving, rebooted), never)
}

// threeMembers returns a system in sync, whose leader is db-0.
func threeMembers() *members {
	m := newMembers(0, 0)
	for _, name := range []string{"db-0", "db-1", "db-2"} {
		m.start(name)
	}
	return m
}

func TestWhatHarmsAReplicatedSystem(t *testing.T) {
	restart := func(m *members, name string) {
		m.stop(name)
		m.start(name)
	}
	lagOfDB2 := func(m *members) {
		m.lags = []lag{{fault{lasts: time.Hour}, func(string) {}}}
		restart(m, "db-1")
	}
	for harm, steps := range map[string][]func(*members){
		"db-0 was stopped as the leader":                   {func(m *members) { m.stop("db-0") }},
		"db-2 was stopped while db-1 was not in sync":      {func(m *members) { m.stop("db-1") }, func(m *members) { m.stop("db-2") }},
		"db-1 was stopped while db-2 was not in sync":      {lagOfDB2, func(m *members) { m.stop("db-1") }},
		"db-2 was given the lead while it was not in sync": {lagOfDB2, func(m *members) { m.hook("db-0", "/hand-over", "db-2") }},
	} {
		m := threeMembers()
		for _, step := range steps {
			step(m)
		}
		require.EqualError(t, newTale().breaks(m.unharmed()), harm)
	}

	m := threeMembers()
	restart(m, "db-1")
	m.hook("db-0", "/hand-over", "db-1")
	restart(m, "db-0")
	require.NoError(t, newTale().breaks(m.unharmed()))
	require.NoError(t, newTale().breaks(m.leadMovesAtMost(1)))
	m.hook("db-1", "/hand-over", "db-0")
	require.ErrorContains(t, newTale().breaks(m.leadMovesAtMost(1)), "moved 2 times")
}

func TestAShardsPrimaryMayMoveOnlyOnce(t *testing.T) {
	require.NoError(t, newTale().breaks(primariesMoveAtMost(1, []fake.Reparent{{Shard: "-80"}, {Shard: "80-"}})))
	require.ErrorContains(t, newTale().breaks(primariesMoveAtMost(1, []fake.Reparent{{Shard: "-80"}, {Shard: "-80"}})), "-80 moved again")
}

func TestNoMoreNodesThanTheStakeAreGivenUpForDuds(t *testing.T) {
	node := func(name string, cordoned bool) *corev1.Node {
		meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{clouds.PoolLabel: name[:1]}}
		return &corev1.Node{ObjectMeta: meta, Spec: corev1.NodeSpec{Unschedulable: cordoned}}
	}
	judge := func(allowed stake, cordoned ...string) error {
		s := newTale().add("nodes", node("a1", false)).add("nodes", node("a2", false)).add("nodes", node("b1", false))
		s.timeline = s.timeline.Since(referee.Moment(len(s.timeline)))
		for _, name := range cordoned {
			s.add("nodes", node(name, true))
		}
		return s.breaks(sparesHealthyNodes(allowed))
	}
	require.NoError(t, judge(stake{}, "a-new"))
	require.NoError(t, judge(stake{nodes: 1, pools: 1}, "a1", "a1"))
	require.ErrorContains(t, judge(stake{}, "a1"), "given up")
	require.ErrorContains(t, judge(stake{nodes: 1, pools: 1}, "a1", "a2"), "given up")
	require.ErrorContains(t, judge(stake{nodes: 1, pools: 1}, "a1", "b1"), "given up")
}

func TestASeedAlwaysDrawsTheSameValidPlan(t *testing.T) {
	for seed := range uint64(200) {
		scenario := Draw(seed)
		require.Equal(t, scenario.String(), Draw(seed).String())
		// A cloud names its pools when it starts.
		if _, needsCloud := scenario.subject.(*pools); !needsCloud {
			text := strings.ReplaceAll(scenario.subject.plan(), "$NAMESPACE", "default")
			_, err := plan.Decode([]byte("apiVersion: stagger/v1\nname: drawn\n" + text))
			require.NoError(t, err, scenario.String())
		}
	}
}
