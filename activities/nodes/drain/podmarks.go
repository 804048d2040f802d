package drain

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"stagger.dev/stagger/activities/kube"
)

// markedByAnnotation says which tier has lowered a pod's deletion cost, or has asked Strimzi to restart it.
const markedByAnnotation = "stagger.dev/marked-by"

// UnmarkPods removes this tier's marks from the pods that were about to leave, and now stay.
func (d *Drain) UnmarkPods(ctx context.Context) error {
	pods, err := d.cluster.Pods("").List(ctx)
	for _, pod := range pods {
		if d.policy.marked(pod, d.stopper.markedBy) && !terminating(pod) {
			err = errors.Join(err, editPod(ctx, d.cluster, pod, unmark))
		}
	}
	return err
}

// marked reports whether a tier has marked a pod. The first release didn't sign a lowered cost, and went by the selector.
func (p policy) marked(pod *corev1.Pod, markedBy string) bool {
	if by, signed := pod.Annotations[markedByAnnotation]; signed {
		return by == markedBy
	}
	return costLowered(pod) && p.selectsToStopFirst(pod)
}

// unmark undoes lowerCost and askRestart.
func unmark(pod *corev1.Pod) {
	if costLowered(pod) {
		restoreCost(pod)
	}
	if isStrimziNode(pod) {
		delete(pod.Annotations, restartAnnotation)
	}
	delete(pod.Annotations, markedByAnnotation)
}

// editPod changes the annotations of the very version of a pod that was judged.
func editPod(ctx context.Context, cluster *kube.Cluster, pod *corev1.Pod, edit func(*corev1.Pod)) error {
	err := kube.PatchIfUnchanged(ctx, cluster.Typed.CoreV1().Pods(pod.Namespace), pod, edit)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("annotate pod %s: %w", key(pod), err)
	}
	return nil
}
