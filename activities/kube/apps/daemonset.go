package apps

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"stagger.dev/stagger/activities/kube"
)

// daemonSet gives a place to each ready node on which the controller would create a pod. Elsewhere a deleted pod would
// not come back.
func (i inspection) daemonSet(ctx context.Context, set *appsv1.DaemonSet) error {
	revision, err := i.daemonRevision(ctx, set)
	if err != nil {
		return err
	}
	i.Observed = i.Observed && revision != ""
	pods, err := i.cluster.Pods(set.Namespace).OwnedBy(ctx, set.UID)
	if err != nil {
		return err
	}
	nodes, err := i.cluster.Nodes().List(ctx)
	if err != nil {
		return err
	}
	byNode := make(map[string]Place, len(pods))
	for _, pod := range pods {
		place := i.place(daemonNode(pod), pod, Revision(pod) == revision)
		// A node has two pods during a surge. The one that stays has the place.
		if other, taken := byNode[place.Key]; taken {
			if place.Terminating() || !other.Terminating() && other.Updated {
				place, other = other, place
			}
			i.Leaving = append(i.Leaving, other)
		}
		byNode[place.Key] = place
	}
	i.Places = make([]Place, 0, len(nodes))
	runsOn := daemonRule(&set.Spec.Template.Spec)
	for _, node := range nodes {
		place, found := byNode[node.Name]
		if !found {
			place = i.place(node.Name, nil, true)
		}
		fits, tolerated := runsOn(node)
		switch place.Node = node; {
		case fits && kube.NodeReady(node) && (tolerated || found && place.Updated && !place.Terminating()):
			i.Places = append(i.Places, place)
		case !place.Updated && !place.Terminating():
			i.Stranded = append(i.Stranded, node.Name)
		case fits && !kube.NodeReady(node) && (found || toleratedIfReady(runsOn, node)):
			place.Health = kube.Health{Why: "is on a node that has stopped being ready"}
			i.fallen = append(i.fallen, place)
		}
	}
	i.Desired = len(i.Places)
	return nil
}

// CountFallen gives a DaemonSet back its places on nodes that have stopped being ready since its template was set, as
// down. The new pod may be the cause, as with a network plugin.
func (s *State) CountFallen(since time.Time) {
	for _, place := range s.fallen {
		if !kube.NodeReadiness(place.Node).LastTransitionTime.Time.Before(since.Truncate(time.Second)) {
			s.Places = append(s.Places, place)
			s.Desired++
		}
	}
	s.fallen = nil
}

func toleratedIfReady(runsOn func(*corev1.Node) (fits, tolerated bool), node *corev1.Node) bool {
	ready := *node
	ready.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
	})
	_, tolerated := runsOn(&ready)
	return tolerated
}

// daemonRevision returns the hash of the present template, or "" while the cache has no revision with it.
func (i inspection) daemonRevision(ctx context.Context, set *appsv1.DaemonSet) (string, error) {
	resource := appsv1.SchemeGroupVersion.WithResource("controllerrevisions")
	revisions, err := kube.Builtin[*appsv1.ControllerRevision](i.cluster, resource, set.Namespace).OwnedBy(ctx, set.UID)
	if err != nil || len(revisions) == 0 {
		return "", err
	}
	newest := slices.MaxFunc(revisions, func(a, b *appsv1.ControllerRevision) int { return int(a.Revision - b.Revision) })
	var stored appsv1.DaemonSet
	if json.Unmarshal(newest.Data.Raw, &stored) != nil || !equality.Semantic.DeepEqual(&stored.Spec.Template, &set.Spec.Template) {
		return "", nil
	}
	return newest.Labels[appsv1.DefaultDaemonSetUniqueLabelKey], nil
}

func daemonNode(pod *corev1.Pod) string {
	if terms := requiredTerms(&pod.Spec); pod.Spec.NodeName == "" && len(terms) > 0 {
		return soleValue(terms[0].MatchFields, metav1.ObjectNameField)
	}
	return pod.Spec.NodeName
}

// daemonRule returns the controller's rule for the nodes on which it creates a pod.
func daemonRule(spec *corev1.PodSpec) func(*corev1.Node) (fits, tolerated bool) {
	tolerations := slices.Clone(spec.Tolerations)
	tolerate := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			tolerations = append(tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect})
		}
	}
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(corev1.TaintEffectNoSchedule,
		corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if spec.HostNetwork {
		tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	affinity := nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity)
	binding := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	return func(node *corev1.Node) (bool, bool) {
		fits, _ := affinity.Match(node)
		_, tainted := scheduling.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, tolerations, binding, true)
		return fits && (spec.NodeName == "" || spec.NodeName == node.Name), !tainted
	}
}
