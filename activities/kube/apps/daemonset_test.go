package apps_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/rollout"
)

// daemons returns a DaemonSet for nodes that lack the label "other", with its objects on one node.
func daemons(only *corev1.Node, pods ...*corev1.Pod) (*appsv1.DaemonSet, apps.Objects) {
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "agent", UID: "agent"}}
	set.Spec.Template = template("new")
	set.Spec.Template.Spec.Affinity = requiring(corev1.NodeSelectorTerm{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "other", Operator: corev1.NodeSelectorOpDoesNotExist}},
	})
	revision := &appsv1.ControllerRevision{Revision: 2}
	revision.Labels = map[string]string{appsv1.DefaultDaemonSetUniqueLabelKey: "new"}
	revision.Data.Raw = rollout.Pack(set)
	return set, apps.Objects{
		Pods:      map[types.UID][]*corev1.Pod{"agent": pods},
		Revisions: []*appsv1.ControllerRevision{revision, {Revision: 1}},
		Nodes:     []*corev1.Node{only},
	}
}

func judgeDaemons(only *corev1.Node, pods ...*corev1.Pod) *apps.State {
	set, objects := daemons(only, pods...)
	return apps.Judge(apps.Of(set), objects, now)
}

func requiring(terms ...corev1.NodeSelectorTerm) *corev1.Affinity {
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms},
	}}
}

func oneOf(key string, values ...string) []corev1.NodeSelectorRequirement {
	return []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}}
}

func tainted(key string, effect corev1.TaintEffect) func(*corev1.Node) {
	return func(n *corev1.Node) { n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Effect: effect}) }
}

func TestWhichNodesAreADaemonSetsPlaces(t *testing.T) {
	old, updated := pod("old", "old", on("n")), pod("new", "new", on("n"))
	unscheduled := pod("new", "new", unready, func(p *corev1.Pod) {
		p.Spec.Affinity = requiring(corev1.NodeSelectorTerm{MatchFields: oneOf(metav1.ObjectNameField, "n")})
	})
	dedicated := tainted("dedicated", corev1.TaintEffectNoSchedule)
	unfit := func(n *corev1.Node) { n.Labels = map[string]string{"other": ""} }
	changed := now.Add(-time.Minute)
	for behaviour, c := range map[string]struct {
		state           *apps.State
		places, leaving string
		stranded        bool
	}{
		"a ready node":                           {state: judgeDaemons(node("n"), old), places: "n:old!"},
		"also with no pod yet":                   {state: judgeDaemons(node("n")), places: "n:missing"},
		"a pod is its node's before it is bound": {state: judgeDaemons(node("n"), unscheduled), places: "n:new"},
		"a cordoned node":                        {state: judgeDaemons(node("n", tainted(corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule))), places: "n:missing"},
		"one that only prefers no pods":          {state: judgeDaemons(node("n", tainted("busy", corev1.TaintEffectPreferNoSchedule))), places: "n:missing"},
		"not one that the pod doesn't fit":       {state: judgeDaemons(node("n", unfit))},
		"not one with a taint":                   {state: judgeDaemons(node("n", dedicated))},
		"unless it has an updated pod":           {state: judgeDaemons(node("n", dedicated), updated), places: "n:new"},
		"an old pod there would not come back":   {state: judgeDaemons(node("n", dedicated), old), stranded: true},
		"nor on a node that is not ready":        {state: judgeDaemons(node("n", notReadySince(now)), old), stranded: true},
		"a node that fell since the change":      {state: judgeDaemons(node("n", notReadySince(now)), updated), places: "n:new"},
		"also before its new pod was made":       {state: judgeDaemons(node("n", notReadySince(now))), places: "n:missing"},
		"but not one that would get no pod":      {state: judgeDaemons(node("n", notReadySince(now), dedicated))},
		"nor one that fell before the change":    {state: judgeDaemons(node("n", notReadySince(longAgo.Time)), updated)},
		"in a surge the new pod has the place":   {state: judgeDaemons(node("n"), old, updated), places: "n:new", leaving: "n:old!"},
		"whichever is listed first":              {state: judgeDaemons(node("n"), updated, old), places: "n:new", leaving: "n:old!"},
		"unless it is the one that is terminating": {
			state: judgeDaemons(node("n"), old, pod("new", "new", on("n"), terminating)), places: "n:old!", leaving: "n:new",
		},
	} {
		c.state.CountFallen(changed)
		require.Equal(t, c.places, places(c.state.Places), behaviour)
		require.Len(t, c.state.Places, c.state.Desired, behaviour)
		require.Equal(t, c.leaving, places(c.state.Leaving), behaviour)
		require.Equal(t, c.stranded, len(c.state.Stranded) > 0, behaviour)
	}
}

func TestAReadyPodOnANodeThatFellIsDown(t *testing.T) {
	state := judgeDaemons(node("n", notReadySince(now)), pod("new", "new", on("n")))
	state.CountFallen(now)
	require.Equal(t, "new to be available; it is on a node that has stopped being ready", state.WaitsFor(now))
}

func TestADaemonSetIsNotObservedUntilItsTemplateHasARevision(t *testing.T) {
	set, objects := daemons(node("n"))
	require.True(t, apps.Judge(apps.Of(set), objects, now).Observed)
	set.Spec.Template.Spec.Containers[0].Image = "newer"
	require.False(t, apps.Judge(apps.Of(set), objects, now).Observed)
}

func TestADaemonSetsRevisionIsFoundByItsTemplateWhateverItsNumber(t *testing.T) {
	for name, number := range map[string]int64{"the other is older": 1, "the two have one number": 2, "the other is newer": 3} {
		set, objects := daemons(node("n"), pod("new", "new", on("n")))
		other := &appsv1.ControllerRevision{Revision: number}
		other.Labels = map[string]string{appsv1.DefaultDaemonSetUniqueLabelKey: "old"}
		other.Data.Raw = rollout.Pack(appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{Template: template("old")}})
		objects.Revisions = append([]*appsv1.ControllerRevision{other}, objects.Revisions...)

		state := apps.Judge(apps.Of(set), objects, now)
		require.True(t, state.Observed, name)
		require.Equal(t, "n:new", places(state.Places), name)
	}
}

func TestANodeThatJoinedAfterTheChangeIsNotWaitedFor(t *testing.T) {
	const missing = "the pod of daemonset/agent on node n to be available; it is missing"
	state := judgeDaemons(node("n"))

	require.Empty(t, state.WaitsFor(longAgo.Add(-time.Second)))
	require.Equal(t, missing, state.WaitsFor(longAgo.Add(time.Second/2)), "creation times are in whole seconds")
	require.Equal(t, missing, state.WaitsFor(time.Time{}))
}
