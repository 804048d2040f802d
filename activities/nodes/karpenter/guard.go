package karpenter

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/rollout"
)

// Judge implements drain.Guard. On Karpenter's nodes it honours do-not-disrupt, which the Eviction API knows nothing
// of. The value is "true", or how long after its start the pod is protected.
func (p *Provider) Judge(ctx context.Context, request rollout.Request, pod *corev1.Pod) (drain.Ruling, error) {
	value := pod.Annotations[doNotDisruptAnnotation]
	var ruling drain.Ruling
	if value != "true" {
		protection, err := time.ParseDuration(value)
		if err != nil || pod.Status.StartTime == nil {
			return drain.Ruling{}, nil
		}
		if ruling.Recheck = time.Until(pod.Status.StartTime.Add(protection)); ruling.Recheck <= 0 {
			return drain.Ruling{}, nil
		}
	}
	cluster, err := p.fleet.Connect(ctx, request.Cluster)
	if err != nil {
		return drain.Ruling{}, err
	}
	node, err := cluster.Nodes().Get(ctx, pod.Spec.NodeName)
	if node == nil || node.Labels[nodePoolLabel] == "" {
		return drain.Ruling{}, err
	}
	ruling.WaitsFor = fmt.Sprintf("pod %s/%s to finish, or to lose the protection of %s", pod.Namespace, pod.Name, doNotDisruptAnnotation)
	return ruling, nil
}

// Clear implements drain.Guard.
func (p *Provider) Clear(ctx context.Context, request rollout.Request, pod *corev1.Pod) (string, error) {
	ruling, err := p.Judge(ctx, request, pod)
	return ruling.WaitsFor, err
}
