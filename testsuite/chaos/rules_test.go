package chaos

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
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

func TestASeedAlwaysDrawsTheSameValidPlan(t *testing.T) {
	for seed := range uint64(200) {
		scenario := Draw(seed)
		require.Equal(t, scenario.String(), Draw(seed).String())
		if w, ok := scenario.subject.(*workloads); ok {
			_, err := plan.Decode([]byte("apiVersion: stagger/v1\nname: drawn\n" + strings.ReplaceAll(w.plan(), "$NAMESPACE", "default")))
			require.NoError(t, err, scenario.String())
		}
	}
}
