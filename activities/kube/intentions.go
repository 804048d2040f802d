package kube

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file tells what others mean to do with an object.

// AwaitsDrain reports whether a node is cordoned, or has the taint of a node rollout.
func AwaitsDrain(node *corev1.Node) bool {
	if node == nil {
		return false
	}
	ofStagger := func(taint corev1.Taint) bool { return strings.HasPrefix(taint.Key, "stagger.dev/") }
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, ofStagger)
}

// OperatorOf names the operator's object that a workload belongs to, or returns "". Zalando's operator sets no owner by
// default, and is known by its label.
func OperatorOf(workload metav1.Object) string {
	if owner := metav1.GetControllerOfNoCopy(workload); owner != nil {
		return owner.Kind + " " + owner.Name
	}
	if labels := workload.GetLabels(); labels["application"] == "spilo" && labels["cluster-name"] != "" {
		return "postgresql " + labels["cluster-name"]
	}
	return ""
}
