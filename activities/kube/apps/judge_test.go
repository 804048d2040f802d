package apps_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube/apps"
)

var (
	now     = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	longAgo = metav1.NewTime(now.Add(-time.Hour))
)

// pod returns a pod that has been ready for an hour. Its revision is "old" or "new".
func pod(name, revision string, options ...func(*corev1.Pod)) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: name, CreationTimestamp: longAgo, Labels: map[string]string{appsv1.ControllerRevisionHashLabelKey: revision},
	}}
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: longAgo}}
	for _, option := range options {
		option(p)
	}
	return p
}

func unready(p *corev1.Pod)     { p.Status.Conditions = nil }
func terminating(p *corev1.Pod) { p.DeletionTimestamp = &longAgo }
func evicted(p *corev1.Pod)     { p.Status.Phase = corev1.PodFailed }

func on(node string) func(*corev1.Pod) { return func(p *corev1.Pod) { p.Spec.NodeName = node } }

func node(name string, options ...func(*corev1.Node)) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: longAgo}}
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: longAgo}}
	for _, option := range options {
		option(n)
	}
	return n
}

func notReadySince(since time.Time) func(*corev1.Node) {
	return func(n *corev1.Node) {
		n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, LastTransitionTime: metav1.NewTime(since)}}
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})
	}
}

// places words each place as its key and its pod's revision, with a ! if it has to be replaced.
func places(all []apps.Place) string {
	var words []string
	for _, p := range all {
		word := p.Key + ":missing"
		if p.Pod != nil {
			word = p.Key + ":" + apps.Revision(p.Pod)
		}
		if !p.Updated {
			word += "!"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestHowAStatefulSetIsJudged(t *testing.T) {
	fromFive := func(set *appsv1.StatefulSet) { set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 5} }
	partitioned := func(strategy appsv1.StatefulSetUpdateStrategyType) func(*appsv1.StatefulSet) {
		return func(set *appsv1.StatefulSet) {
			fromFive(set)
			set.Spec.UpdateStrategy.Type = strategy
			set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}
		}
	}
	const onePod = "1 pod of statefulset/db to be replaced"
	updated := []*corev1.Pod{pod("db-0", "new"), pod("db-1", "new")}
	for behaviour, c := range map[string]struct {
		change           func(*appsv1.StatefulSet)
		pods             []*corev1.Pod
		places, waitsFor string
	}{
		"it is done when each pod is updated and available": {pods: updated, places: "db-0:new db-1:new"},
		"currentRevision and the counters mean nothing": {
			change: func(set *appsv1.StatefulSet) {
				set.Status.CurrentRevision = "new"
				set.Status.UpdatedReplicas = 2
			},
			pods: []*corev1.Pod{pod("db-0", "new"), pod("db-1", "old")}, places: "db-0:new db-1:old!", waitsFor: onePod,
		},
		"a missing pod has its place": {
			pods: updated[:1], places: "db-0:new db-1:missing", waitsFor: "db-1 to be available; it is missing",
		},
		"a pod that exists is named before one that is missing": {
			pods: []*corev1.Pod{pod("db-1", "new", unready)}, places: "db-0:missing db-1:new", waitsFor: "db-1 to be available; it is not ready",
		},
		"a terminating pod is down though it is Ready": {
			pods: []*corev1.Pod{updated[0], pod("db-1", "new", terminating)}, places: "db-0:new db-1:new",
			waitsFor: "db-1 to be available; it is terminating",
		},
		"minReadySeconds count": {
			change: func(set *appsv1.StatefulSet) { set.Spec.MinReadySeconds = 3601 }, pods: updated, places: "db-0:new db-1:new",
			waitsFor: "db-0 to be available; it has not been ready for minReadySeconds",
		},
		"nothing counts until the spec is observed": {
			change: func(set *appsv1.StatefulSet) { set.Generation = 1 }, pods: updated, places: "db-0:new db-1:new",
			waitsFor: "the controller to observe statefulset/db",
		},
		"a pod beyond the replicas has to stop": {
			pods: []*corev1.Pod{updated[0], updated[1], pod("db-2", "new")}, places: "db-0:new db-1:new", waitsFor: "db-2 to stop",
		},
		"places go by number from the first ordinal": {
			change: func(set *appsv1.StatefulSet) { set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 9} },
			pods:   []*corev1.Pod{pod("db-10", "old"), pod("db-9", "new")}, places: "db-9:new db-10:old!", waitsFor: onePod,
		},
		"a partition counts from the first ordinal": {
			change: partitioned(apps.RollingUpdate), pods: []*corev1.Pod{pod("db-5", "old"), pod("db-6", "old")},
			places: "db-5:old db-6:old!", waitsFor: onePod,
		},
		"but not under OnDelete": {
			change: partitioned(apps.OnDelete), pods: []*corev1.Pod{pod("db-5", "old"), pod("db-6", "new")},
			places: "db-5:old! db-6:new", waitsFor: onePod,
		},
	} {
		set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "db", UID: "db"}}
		set.Spec.Replicas = new(int32(2))
		set.Status.UpdateRevision = "new"
		if c.change != nil {
			c.change(set)
		}
		state := apps.Judge(apps.Of(set), apps.Objects{Pods: map[types.UID][]*corev1.Pod{"db": c.pods}}, now)
		require.Equal(t, c.places, places(state.Places), behaviour)
		require.Equal(t, c.waitsFor, state.WaitsFor(time.Time{}), behaviour)
	}
}

func template(image string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: image}}},
	}
}

func replicaSet(image string, revision int) *appsv1.ReplicaSet {
	set := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{
		UID: types.UID(image), Annotations: map[string]string{"deployment.kubernetes.io/revision": fmt.Sprint(revision)},
	}}
	set.Spec.Template = template(image)
	set.Spec.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = image
	return set
}

func TestHowADeploymentIsJudged(t *testing.T) {
	const onePod = "1 pod of deployment/web to be replaced"
	good := pod("good", "new")
	recreate := func(d *appsv1.Deployment) { d.Spec.Strategy.Type = apps.Recreate }
	runs := func(image string) func(*appsv1.Deployment) {
		return func(d *appsv1.Deployment) { d.Spec.Template = template(image) }
	}
	for behaviour, c := range map[string]struct {
		change   func(*appsv1.Deployment)
		pods     []*corev1.Pod
		waitsFor string
	}{
		"it is done with the pods of its newest ReplicaSet":  {pods: []*corev1.Pod{good}},
		"not while an old pod is left":                       {pods: []*corev1.Pod{good, pod("stale", "old")}, waitsFor: onePod},
		"nor while one is stopping":                          {pods: []*corev1.Pod{good, pod("stale", "old", terminating)}, waitsFor: "stale to stop"},
		"unless its node may never say so":                   {pods: []*corev1.Pod{good, pod("stale", "old", terminating, on("dead"))}},
		"which Recreate can't accept":                        {recreate, []*corev1.Pod{good, pod("stale", "old", terminating, on("dead"))}, "stale to stop"},
		"a new pod that is scaled away is not waited for":    {pods: []*corev1.Pod{good, pod("extra", "new", terminating)}},
		"a finished pod doesn't count":                       {pods: []*corev1.Pod{good, pod("stale", "old", evicted)}},
		"a missing pod does":                                 {waitsFor: "a pod of deployment/web to be available; it is missing"},
		"a template with no ReplicaSet yet outdates all":     {runs("newer"), []*corev1.Pod{good}, onePod},
		"so does a revert that the controller has not taken": {runs("old"), []*corev1.Pod{pod("stale", "old")}, onePod},
		"scaled to zero, it is done when no pod remains": {
			func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) }, []*corev1.Pod{pod("last", "new", terminating)}, "last to stop",
		},
		"a quota is named without the pod that it refused": {
			change: func(d *appsv1.Deployment) {
				d.Status.Conditions = []appsv1.DeploymentCondition{{
					Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Message: `pods "web-x" is forbidden: exceeded quota`,
				}}
			},
			waitsFor: "pods of deployment/web to be created: exceeded quota",
		},
	} {
		deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{Template: template("new")}}
		if c.change != nil {
			c.change(deployment)
		}
		objects := apps.Objects{
			ReplicaSets: []*appsv1.ReplicaSet{replicaSet("new", 10), replicaSet("old", 9)},
			Pods:        map[types.UID][]*corev1.Pod{},
			NodesByName: map[string]*corev1.Node{"dead": node("dead", notReadySince(now))},
		}
		for _, p := range c.pods {
			owner := types.UID(apps.Revision(p))
			objects.Pods[owner] = append(objects.Pods[owner], p)
		}
		require.Equal(t, c.waitsFor, apps.Judge(apps.Of(deployment), objects, now).WaitsFor(time.Time{}), behaviour)
		require.Equal(t, replicaSet("new", 10), objects.ReplicaSets[0], "what the cache shares must not be changed")
	}
}

func TestAnOldPodIsWaitedForAfterItsReplicaSetHasGone(t *testing.T) {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{Template: template("new")}}
	for set, waitsFor := range map[string]string{"web-1a2b": "stale to stop", "web-admin-1a2b": ""} {
		stale := pod("stale", "old", terminating)
		stale.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "1a2b"
		stale.OwnerReferences = []metav1.OwnerReference{{Name: set, UID: "gone", Controller: new(true)}}
		objects := apps.Objects{
			ReplicaSets: []*appsv1.ReplicaSet{replicaSet("new", 10)},
			Pods:        map[types.UID][]*corev1.Pod{"new": {pod("good", "new")}}, Terminating: []*corev1.Pod{stale},
		}
		require.Equal(t, waitsFor, apps.Judge(apps.Of(deployment), objects, now).WaitsFor(time.Time{}), set)
	}
}

func TestAProgressDeadlineFromBeforeTheRolloutDoesNotCount(t *testing.T) {
	deployment := &appsv1.Deployment{Status: appsv1.DeploymentStatus{Conditions: []appsv1.DeploymentCondition{{
		Type: appsv1.DeploymentProgressing, Reason: "ProgressDeadlineExceeded", LastUpdateTime: metav1.NewTime(now),
	}}}}
	state := apps.Judge(apps.Of(deployment), apps.Objects{}, now)

	require.True(t, state.PastDeadline(now.Add(-time.Second)))
	require.False(t, state.PastDeadline(now.Add(time.Second)))
}
