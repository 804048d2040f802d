package karpenter

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/guard"
)

// Guard honours do-not-disrupt, which the Eviction API knows nothing of, in a drain of Karpenter's nodes. As in
// Karpenter, the annotation doesn't protect a pod from an update of its own workload.
type Guard struct{ guard.NoOpinion }

// Judge implements guard.Guard.
func (Guard) Judge(ctx context.Context, stop guard.Stop) (guard.Ruling, error) {
	protected, endsIn := protection(stop.Pod, time.Now())
	if !protected || stop.Reason != guard.Drain {
		return guard.Ruling{}, nil
	}
	node, err := stop.Cluster.Nodes().Get(ctx, stop.Pod.Spec.NodeName)
	if node == nil || node.Labels[nodePoolLabel] == "" {
		return guard.Ruling{}, err
	}
	waitsFor := fmt.Sprintf("pod %s/%s to finish, or to lose the protection of %s", stop.Pod.Namespace, stop.Pod.Name, doNotDisruptAnnotation)
	return guard.Ruling{WaitsFor: waitsFor, Recheck: endsIn}, nil
}

// Clear implements guard.Guard.
func (g Guard) Clear(ctx context.Context, stop guard.Stop) (string, error) {
	ruling, err := g.Judge(ctx, stop)
	return ruling.WaitsFor, err
}

// protection reads the annotation. Its value is "true", which never ends, or how long after its start the pod is protected.
func protection(pod *corev1.Pod, now time.Time) (protected bool, endsIn time.Duration) {
	value := pod.Annotations[doNotDisruptAnnotation]
	if value == "true" {
		return true, 0
	}
	period, err := time.ParseDuration(value)
	if err != nil || pod.Status.StartTime == nil {
		return false, 0
	}
	endsIn = pod.Status.StartTime.Add(period).Sub(now)
	return endsIn > 0, endsIn
}
