package nodes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/nodes/pool"
)

// hints are the marks that steer the scheduler and the autoscalers. The zero value is to have none.
type hints struct {
	// tainted asks for a taint that keeps evicted pods from landing on a node which is yet to be drained.
	tainted bool
	// labelled asks for the label that keeps placeholders from doing so.
	labelled bool
	// kept asks for protection from the node's autoscaler.
	kept bool
}

// hintsFor marks the nodes that are due. It protects those that are being replaced, and the new ones that are still idle.
func (v *view) hintsFor(g *group, u *unit) hints {
	addedBySurge := g.Autoscaled && g.Surplus > 0 && !u.original && !u.due
	// The room that a placeholder has left stays empty until its pod has stopped and a successor is scheduled.
	awaitsPods := g.Mode.FollowsDemand() && len(g.flights) > 0 && !u.due && u.Node.Annotations[pool.KeptAnnotation] == v.owner
	return hints{
		tainted: u.due,
		// A migration needs no label, and the cluster autoscaler would copy one into its idea of the pool's next node.
		labelled: u.due && g.Mode == pool.Elastic,
		kept:     u.mark != nil || addedBySurge || v.hostsPlaceholder(u) || awaitsPods,
	}
}

// wouldChange reports whether apply would change the node. A hint that somebody else has set will do, and stays.
func (h hints) wouldChange(node *corev1.Node, owner string) bool {
	return h.taintDiffers(node, owner) || h.labelDiffers(node, owner) || h.keepDiffers(node, owner)
}

func (h hints) taintDiffers(node *corev1.Node, owner string) bool {
	if h.tainted {
		return !hasTaint(node, pool.OutdatedKey)
	}
	return slices.ContainsFunc(node.Spec.Taints, taintOf(owner))
}

func (h hints) labelDiffers(node *corev1.Node, owner string) bool {
	if h.labelled {
		return node.Labels[pool.OutdatedKey] == ""
	}
	return node.Labels[pool.OutdatedKey] == owner
}

func (h hints) keepDiffers(node *corev1.Node, owner string) bool {
	if h.kept {
		return node.Annotations[pool.ProtectionOf(node)] == ""
	}
	return node.Annotations[pool.KeptAnnotation] == owner
}

// apply gives the node the hints that it lacks, and takes the owner's others away.
func (h hints) apply(node *corev1.Node, owner string) {
	switch {
	case !h.taintDiffers(node, owner):
	case h.tainted:
		taint := corev1.Taint{Key: pool.OutdatedKey, Value: owner, Effect: corev1.TaintEffectPreferNoSchedule}
		node.Spec.Taints = append(node.Spec.Taints, taint)
	default:
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, taintOf(owner))
	}
	switch {
	case !h.labelDiffers(node, owner):
	case h.labelled:
		metav1.SetMetaDataLabel(&node.ObjectMeta, pool.OutdatedKey, owner)
	default:
		delete(node.Labels, pool.OutdatedKey)
	}
	h.applyKeep(node, owner)
}

// applyKeep is apply for the node's protection alone.
func (h hints) applyKeep(node *corev1.Node, owner string) {
	switch {
	case !h.keepDiffers(node, owner):
	case h.kept:
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, pool.KeptAnnotation, owner)
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, pool.ProtectionOf(node), "true")
	default:
		delete(node.Annotations, pool.KeptAnnotation)
		delete(node.Annotations, pool.ProtectionOf(node))
	}
}

// taintOf matches an owner's taint.
func taintOf(owner string) func(corev1.Taint) bool {
	return func(taint corev1.Taint) bool { return taint.Key == pool.OutdatedKey && taint.Value == owner }
}

func hasTaint(node *corev1.Node, key string) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}
