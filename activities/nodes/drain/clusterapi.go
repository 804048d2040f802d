package drain

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
)

const (
	// machineAnnotation is on each node that Cluster API manages.
	machineAnnotation = "cluster.x-k8s.io/machine"
	// drainLabel tells Cluster API's own drain not to evict a pod. Stagger drains before it, so it has to obey too.
	drainLabel = "cluster.x-k8s.io/drain"
)

// A wish is what a pod's drainLabel asks for. The zero value is to be evicted like any other.
type wish int

const (
	// toStay goes down with the node.
	toStay wish = iota + 1
	// toComplete keeps the node from being drained until the pod has finished.
	toComplete
)

// readWish reads the node only for a pod that has the label.
func (d *Drain) readWish(ctx context.Context, pod *corev1.Pod) (wish, error) {
	if pod.Labels[drainLabel] == "" {
		return 0, nil
	}
	node, err := d.cluster.Nodes().Get(ctx, pod.Spec.NodeName)
	return wishOf(pod, node), err
}

func wishOf(pod *corev1.Pod, node *corev1.Node) wish {
	if node == nil || node.Annotations[machineAnnotation] == "" {
		return 0
	}
	switch strings.ToLower(pod.Labels[drainLabel]) {
	case "skip":
		return toStay
	case "wait-completed", "waitcompleted":
		// On a node that is down, nothing completes.
		if !kube.NodeReady(node) {
			return toStay
		}
		return toComplete
	}
	return 0
}

func waitForCompletion(pod *corev1.Pod) string {
	return fmt.Sprintf("pod %s to complete, as its label %s asks", key(pod), drainLabel)
}
