package karpenter

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/pool"
)

// Guard honours do-not-disrupt, which the Eviction API knows nothing of, in a drain of Karpenter's nodes. As in
// Karpenter, the annotation doesn't protect a pod from an update of its own workload.
type Guard struct{ guard.NoOpinion }

// Judge implements guard.Guard.
func (Guard) Judge(ctx context.Context, stop guard.Stop) (guard.Ruling, error) {
	ruling := rule(stop.Pod, time.Now())
	if ruling.WaitsFor == "" {
		return guard.Ruling{}, nil
	}
	if own, err := drainsOwnNode(ctx, stop); !own {
		return guard.Ruling{}, err
	}
	return ruling, nil
}

// Clear implements guard.Guard. It reads the pod live, since the cache may not show an annotation that has just been set.
func (Guard) Clear(ctx context.Context, stop guard.Stop) (waitsFor string, err error) {
	if own, err := drainsOwnNode(ctx, stop); !own {
		return "", err
	}
	live, err := stop.Cluster.LivePod(ctx, stop.Pod)
	if live == nil {
		return "", err
	}
	return rule(live, time.Now()).WaitsFor, nil
}

// drainsOwnNode reports whether the stop is for the drain of one of Karpenter's nodes.
func drainsOwnNode(ctx context.Context, stop guard.Stop) (bool, error) {
	if stop.Reason != guard.Drain {
		return false, nil
	}
	node, err := stop.Cluster.Nodes().Get(ctx, stop.Pod.Spec.NodeName)
	return node != nil && node.Labels[pool.NodePoolLabel] != "", err
}

// ruleAll returns the ruling on the first of a node's pods that is protected, be it a DaemonSet's. Placeholders don't count.
func ruleAll(pods []*corev1.Pod, now time.Time) guard.Ruling {
	for _, pod := range pods {
		active := pod.DeletionTimestamp == nil && !kube.Finished(pod)
		ruling := rule(pod, now)
		if active && ruling.WaitsFor != "" && pod.Labels[drain.ActionLabel] != drain.PlaceholderComponent {
			return ruling
		}
	}
	return guard.Ruling{}
}

// rule makes a pod wait for as long as it is protected.
func rule(pod *corev1.Pod, now time.Time) guard.Ruling {
	protected, endsIn := protection(pod, now)
	if !protected {
		return guard.Ruling{}
	}
	waitsFor := fmt.Sprintf("pod %s/%s to finish, or to lose the protection of %s",
		pod.Namespace, pod.Name, pool.DoNotDisruptAnnotation)
	return guard.Ruling{WaitsFor: waitsFor, Recheck: endsIn}
}

// protection reads the annotation. Its value is "true", which never ends, or how long after its start the pod is protected.
func protection(pod *corev1.Pod, now time.Time) (protected bool, endsIn time.Duration) {
	value := pod.Annotations[pool.DoNotDisruptAnnotation]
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
