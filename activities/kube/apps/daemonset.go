package apps

import (
	"cmp"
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

func ofDaemonSet(set *appsv1.DaemonSet) *Workload {
	if set == nil {
		return nil
	}
	return &Workload{
		Object: set, Target: Target(DaemonSet, set.Namespace, set.Name),
		Template: &set.Spec.Template, Strategy: ownStrategy(set, set.Spec.UpdateStrategy.Type), MinReadySeconds: set.Spec.MinReadySeconds,
		observedGeneration: set.Status.ObservedGeneration,
	}
}

// daemonSet gives a place to each ready node on which the controller would create a pod. Elsewhere a deleted pod would
// not come back.
func (j judgement) daemonSet(set *appsv1.DaemonSet) {
	revision := daemonRevision(set, j.objects.Revisions)
	j.Observed = j.Observed && revision != ""
	byNode := j.daemonPodsByNode(j.objects.Pods[set.UID], revision)
	runsOn := daemonRule(&set.Spec.Template.Spec)
	j.Places = make([]Place, 0, len(j.objects.Nodes))
	for _, node := range j.objects.Nodes {
		place, found := byNode[node.Name]
		if !found {
			place = j.place(node.Name, nil, true)
		}
		place.Node = node
		j.sortDaemonPlace(place, runsOn)
	}
	j.Desired = len(j.Places)
}

// daemonPodsByNode judges a DaemonSet's pods. A node has two during a surge: the one that stays has the place, and the
// other is leaving.
func (j judgement) daemonPodsByNode(pods []*corev1.Pod, revision string) map[string]Place {
	byNode := make(map[string]Place, len(pods))
	for _, pod := range pods {
		place := j.place(daemonNode(pod), pod, Revision(pod) == revision)
		if other, taken := byNode[place.Key]; taken {
			otherStays := other.Updated && !other.Terminating()
			if place.Terminating() || otherStays {
				place, other = other, place
			}
			j.Leaving = append(j.Leaving, other)
		}
		byNode[place.Key] = place
	}
	return byNode
}

// sortDaemonPlace counts a node as a place, as stranded, as fallen, or not at all.
func (j judgement) sortDaemonPlace(place Place, runsOn nodeRule) {
	fits, tolerated := runsOn(place.Node)
	ready := kube.NodeReady(place.Node)
	stays := place.Pod != nil && !place.Terminating()
	// An updated pod needs no successor, so a taint that would keep one away doesn't matter.
	upToDate := stays && place.Updated
	switch {
	case fits && ready && tolerated, fits && ready && upToDate:
		j.Places = append(j.Places, place)
	case stays && !place.Updated:
		j.Stranded = append(j.Stranded, place.Node.Name)
	case !fits, ready:
	case place.Pod != nil, toleratedIfReady(runsOn, place.Node):
		place.Health = kube.Health{Why: "is on a node that has stopped being ready"}
		j.fallen = append(j.fallen, place)
	}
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

// toleratedIfReady reports whether the pod tolerates all taints of a node but those that come from not being ready.
func toleratedIfReady(runsOn nodeRule, node *corev1.Node) bool {
	ready := *node
	ready.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
	})
	_, tolerated := runsOn(&ready)
	return tolerated
}

// daemonRevision returns the hash of the newest revision with the present template, or "" while the cache has none.
// That need not be the newest of all: a controller whose own cache lags misnumbers a revision, until something else wakes it.
func daemonRevision(set *appsv1.DaemonSet, revisions []*appsv1.ControllerRevision) string {
	newestFirst := func(a, b *appsv1.ControllerRevision) int { return cmp.Compare(b.Revision, a.Revision) }
	for _, revision := range slices.SortedFunc(slices.Values(revisions), newestFirst) {
		var stored appsv1.DaemonSet
		if json.Unmarshal(revision.Data.Raw, &stored) == nil && equality.Semantic.DeepEqual(&stored.Spec.Template, &set.Spec.Template) {
			return revision.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
		}
	}
	return ""
}

// daemonNode names the node of a DaemonSet's pod. Until the pod is scheduled, only its affinity does.
func daemonNode(pod *corev1.Pod) string {
	if terms := requiredTerms(&pod.Spec); pod.Spec.NodeName == "" && len(terms) > 0 {
		return soleValue(terms[0].MatchFields, metav1.ObjectNameField)
	}
	return pod.Spec.NodeName
}

// DaemonRunsOn returns a function that reports whether a DaemonSet wants a pod on a node.
func DaemonRunsOn(set *appsv1.DaemonSet) func(*corev1.Node) bool {
	rule := daemonRule(&set.Spec.Template.Spec)
	return func(node *corev1.Node) bool {
		fits, tolerated := rule(node)
		return fits && tolerated
	}
}

// nodeRule says whether a pod's selectors fit a node, and whether it tolerates the node's taints.
type nodeRule func(*corev1.Node) (fits, tolerated bool)

// daemonRule returns the controller's rule for the nodes on which it creates a pod, with the tolerations that it adds.
func daemonRule(spec *corev1.PodSpec) nodeRule {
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
		boundElsewhere := spec.NodeName != "" && spec.NodeName != node.Name
		return fits && !boundElsewhere, !tainted
	}
}
