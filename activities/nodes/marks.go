package nodes

import (
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

const (
	// outdatedTaint keeps evicted pods from landing on a node that is yet to be drained.
	outdatedTaint = "stagger.dev/outdated"
	// keptAnnotation says that scaleDownAnnotation is ours.
	keptAnnotation      = "stagger.dev/kept"
	scaleDownAnnotation = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

// A mark is the value of pool.ReplacingAnnotation. It is written with the cordon, in one request.
type mark struct {
	// By is the view's owner.
	By string `json:"by"`
	// Member is the one that the node was when it was cordoned, at the time Since.
	Member string    `json:"member"`
	Since  time.Time `json:"since"`
	// Cordoned and Excluded say that the cordon, and the label that load balancers heed, are ours to remove.
	Cordoned bool `json:"cordoned,omitempty"`
	Excluded bool `json:"excluded,omitempty"`
	drain.Before
}

// markOn returns a node's mark. That is nil for a node that has none, or one that can't be read.
func markOn(node *corev1.Node) *mark {
	if node == nil || node.Annotations[pool.ReplacingAnnotation] == "" {
		return nil
	}
	var m mark
	if json.Unmarshal([]byte(node.Annotations[pool.ReplacingAnnotation]), &m) != nil {
		return nil
	}
	return &m
}

// cordon keeps new pods and load balancers off a node, and marks it. It takes over a mark that is already there, since
// that alone knows how the node was before.
func cordon(node *corev1.Node, fresh mark) {
	m := fresh
	if earlier := markOn(node); earlier != nil {
		m = *earlier
		m.By = fresh.By
	}
	if !node.Spec.Unschedulable {
		node.Spec.Unschedulable = true
		m.Cordoned = true
	}
	if !metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers) {
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "true")
		m.Excluded = true
	}
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, pool.ReplacingAnnotation, string(rollout.Pack(m)))
}

// handBack undoes cordon.
func handBack(node *corev1.Node) {
	m := markOn(node)
	if m == nil {
		return
	}
	if m.Cordoned {
		node.Spec.Unschedulable = false
	}
	if m.Excluded {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
	forget(node)
}

// forget removes the mark, and leaves the cordon.
func forget(node *corev1.Node) {
	delete(node.Annotations, pool.ReplacingAnnotation)
	delete(node.Annotations, pool.ActionAnnotation)
}

// hints are the marks that steer the scheduler and the cluster autoscaler. The zero value is to have none.
type hints struct {
	// tainted asks for outdatedTaint.
	tainted bool
	// kept asks for scaleDownAnnotation.
	kept bool
}

// wouldChange reports whether apply would change the node. A hint that somebody else has set will do, and stays.
func (h hints) wouldChange(node *corev1.Node, owner string) bool {
	return h.taintDiffers(node, owner) || h.keepDiffers(node, owner)
}

func (h hints) taintDiffers(node *corev1.Node, owner string) bool {
	if h.tainted {
		return !hasTaint(node, outdatedTaint)
	}
	return slices.ContainsFunc(node.Spec.Taints, taintOf(owner))
}

func (h hints) keepDiffers(node *corev1.Node, owner string) bool {
	if h.kept {
		return node.Annotations[scaleDownAnnotation] == ""
	}
	return node.Annotations[keptAnnotation] == owner
}

// apply gives the node the hints that it lacks, and takes the owner's others away.
func (h hints) apply(node *corev1.Node, owner string) {
	switch {
	case !h.taintDiffers(node, owner):
	case h.tainted:
		taint := corev1.Taint{Key: outdatedTaint, Value: owner, Effect: corev1.TaintEffectPreferNoSchedule}
		node.Spec.Taints = append(node.Spec.Taints, taint)
	default:
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, taintOf(owner))
	}
	switch {
	case !h.keepDiffers(node, owner):
	case h.kept:
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, keptAnnotation, owner)
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, scaleDownAnnotation, "true")
	default:
		delete(node.Annotations, keptAnnotation)
		delete(node.Annotations, scaleDownAnnotation)
	}
}

// taintOf matches an owner's outdatedTaint.
func taintOf(owner string) func(corev1.Taint) bool {
	return func(taint corev1.Taint) bool { return taint.Key == outdatedTaint && taint.Value == owner }
}

func hasTaint(node *corev1.Node, key string) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}
