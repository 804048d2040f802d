package room

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"stagger.dev/stagger/activities/nodes/pool"
)

// nodesFor says where a tenant's placeholder may run: on the up-to-date nodes of the destination that the tenant could run on.
// It must be in the tenant's zone if the tenant could go nowhere else. Otherwise it only prefers that zone: the pods of earlier
// zones may have filled it, and left their own room free.
func nodesFor(tenant *corev1.Pod, demand Demand, anchored bool) *corev1.NodeAffinity {
	nodes := upToDateNodes(demand.Destination.Selector)
	zone := demand.Node.Labels[corev1.LabelTopologyZone]
	inZone := []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}}
	served := demand.Destination.Serves(zone)
	confined := anchored || placedByOtherPods(tenant)
	switch {
	case zone == "", !served && !confined:
		return narrowedAffinity(tenant, nodes)
	case confined, tenant.UID == witness:
		return narrowedAffinity(tenant, slices.Concat(nodes, inZone))
	}
	affinity := narrowedAffinity(tenant, nodes)
	affinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.PreferredSchedulingTerm{
		{Weight: 100, Preference: corev1.NodeSelectorTerm{MatchExpressions: inZone}},
	}
	return affinity
}

// placedByOtherPods reports whether a pod's zone may follow from where other pods are. A placeholder is not counted among
// those, so it can't follow the same rule, and stays in the zone that the rule has allowed so far.
func placedByOtherPods(pod *corev1.Pod) bool {
	spreads := slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule && c.TopologyKey != corev1.LabelHostname
	})
	affinity := pod.Spec.Affinity
	if spreads || affinity == nil {
		return spreads
	}
	var terms []corev1.PodAffinityTerm
	if affinity.PodAffinity != nil {
		terms = append(terms, affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution...)
	}
	if affinity.PodAntiAffinity != nil {
		terms = append(terms, affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution...)
	}
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool { return term.TopologyKey != corev1.LabelHostname })
}

// narrowedAffinity adds requirements to each of the alternatives in a pod's node affinity.
func narrowedAffinity(pod *corev1.Pod, more []corev1.NodeSelectorRequirement) *corev1.NodeAffinity {
	required := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		if own := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; own != nil {
			required = own.DeepCopy()
		}
	}
	for i, term := range required.NodeSelectorTerms {
		required.NodeSelectorTerms[i].MatchExpressions = slices.Concat(term.MatchExpressions, more)
	}
	return &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}
}

// hostAntiAffinity keeps a placeholder off the nodes that a pod would not share. Rules for wider domains are left out,
// since the pod itself, which is still in the zone, would break them.
func hostAntiAffinity(pod *corev1.Pod) *corev1.PodAntiAffinity {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	var terms []corev1.PodAffinityTerm
	for _, term := range pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if term.TopologyKey != corev1.LabelHostname {
			continue
		}
		if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
			term.Namespaces = []string{pod.Namespace}
		}
		// The API server has merged these into the selector already.
		term.MatchLabelKeys, term.MismatchLabelKeys = nil, nil
		terms = append(terms, term)
	}
	if len(terms) > 0 {
		// The pods that it avoids are usually its own kind, whose placeholders must then avoid each other as well.
		family := metav1.SetAsLabelSelector(labels.Set{familyLabel: familyOf(pod)})
		terms = append(terms, corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: family})
	}
	return &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
}

// familyOf is the UID of a pod's controller, or else its own.
func familyOf(pod *corev1.Pod) string {
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
		return string(controller.UID)
	}
	return string(pod.UID)
}

// upToDateNodes spells the nodes of a destination that are not outdated as node affinity.
func upToDateNodes(selector labels.Selector) []corev1.NodeSelectorRequirement {
	operators := map[selection.Operator]corev1.NodeSelectorOperator{
		selection.Equals: corev1.NodeSelectorOpIn, selection.DoubleEquals: corev1.NodeSelectorOpIn, selection.In: corev1.NodeSelectorOpIn,
		selection.NotEquals: corev1.NodeSelectorOpNotIn, selection.NotIn: corev1.NodeSelectorOpNotIn,
		selection.Exists: corev1.NodeSelectorOpExists, selection.DoesNotExist: corev1.NodeSelectorOpDoesNotExist,
		selection.GreaterThan: corev1.NodeSelectorOpGt, selection.LessThan: corev1.NodeSelectorOpLt,
	}
	spelled := []corev1.NodeSelectorRequirement{{Key: pool.OutdatedKey, Operator: corev1.NodeSelectorOpDoesNotExist}}
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		spelled = append(spelled, corev1.NodeSelectorRequirement{Key: r.Key(), Operator: operators[r.Operator()], Values: r.ValuesUnsorted()})
	}
	return spelled
}
