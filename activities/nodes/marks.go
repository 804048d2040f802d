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
	By     string    `json:"by"`
	Member string    `json:"member"`
	Since  time.Time `json:"since"`
	// Cordoned and Excluded say that the cordon, and the label that load balancers heed, are ours to remove.
	Cordoned bool `json:"cordoned,omitempty"`
	Excluded bool `json:"excluded,omitempty"`
	drain.Before
}

// markOn returns nil for a node that has no mark, or one that can't be read.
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

// cordon takes over a mark that is already there, since that alone knows how the node was before.
func cordon(node *corev1.Node, fresh mark) {
	m := fresh
	if earlier := markOn(node); earlier != nil {
		m, m.By = *earlier, fresh.By
	}
	if !node.Spec.Unschedulable {
		node.Spec.Unschedulable, m.Cordoned = true, true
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

// hints are the marks that steer the scheduler and the cluster autoscaler.
type hints struct{ tainted, kept bool }

// lackedBy reports whether apply would change the node. A hint that somebody else has set will do, and stays.
func (h hints) lackedBy(node *corev1.Node, owner string) bool {
	taint := slices.IndexFunc(node.Spec.Taints, isOutdatedTaint)
	return h.tainted && taint < 0 || !h.tainted && taint >= 0 && node.Spec.Taints[taint].Value == owner ||
		h.kept && node.Annotations[scaleDownAnnotation] == "" || !h.kept && node.Annotations[keptAnnotation] == owner
}

func (h hints) apply(node *corev1.Node, owner string) {
	if !h.tainted {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return isOutdatedTaint(t) && t.Value == owner })
	} else if !slices.ContainsFunc(node.Spec.Taints, isOutdatedTaint) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: outdatedTaint, Value: owner, Effect: corev1.TaintEffectPreferNoSchedule})
	}
	if !h.kept && node.Annotations[keptAnnotation] == owner {
		delete(node.Annotations, keptAnnotation)
		delete(node.Annotations, scaleDownAnnotation)
	} else if h.kept && node.Annotations[scaleDownAnnotation] == "" {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, keptAnnotation, owner)
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, scaleDownAnnotation, "true")
	}
}

func isOutdatedTaint(taint corev1.Taint) bool { return taint.Key == outdatedTaint }

func hasTaint(node *corev1.Node, key string) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}
