package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Stopped is a Deployment that stopFirst has scaled down.
type Stopped struct {
	// Due says that its pod is gone, so that it may be scaled back.
	Due bool
	// Overdue says that its pod has outlasted its grace period by far.
	Overdue bool

	owner owner
	from  int
}

// On reports whether the pod that was stopped ran on the node.
func (s Stopped) On(node string) bool {
	return s.owner.deployment.Labels[stoppedOnLabel] == nodeLabel(node)
}

// WaitsFor is worded like the field of rollout.Progress.
func (s Stopped) WaitsFor() string {
	return fmt.Sprintf("a pod of %s to stop before its replacement starts", s.owner)
}

// Advice tells a person how to do what Restart would.
func (s Stopped) Advice() string {
	return fmt.Sprintf("%s is one replica short, because a pod of it may still be running; once that is gone, run "+
		"`kubectl -n %s scale deployment/%s --replicas=%d` and remove its stagger.dev/stopped-* labels", s.owner, s.owner.namespace, s.owner.name, s.from)
}

// Stopped lists the Deployments that this tier has scaled down. They carry all that is needed to scale them back.
func (d *Drain) Stopped(ctx context.Context) ([]Stopped, error) {
	const slack = 30 * time.Second
	deployments, err := d.cluster.Deployments("").Select(ctx, labels.SelectorFromSet(labels.Set{stoppedByLabel: d.stopper.owner}))
	if err != nil {
		return nil, err
	}
	var all []Stopped
	for _, deployment := range deployments {
		s := Stopped{owner: deploymentOwner(deployment)}
		s.from, _ = strconv.Atoi(deployment.Labels[stoppedFromLabel])
		pods, err := s.owner.pods(ctx, d.cluster)
		if err != nil {
			return nil, err
		}
		s.Due = len(pods) <= s.owner.replicas && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
		s.Overdue = slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			return pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) > slack
		})
		all = append(all, s)
	}
	return all, nil
}

// Restart scales a Deployment back, unless somebody has given it another size meanwhile.
func (d *Drain) Restart(ctx context.Context, s Stopped) error {
	replicas := s.owner.replicas
	if replicas == s.from-1 {
		replicas = s.from
	}
	return d.stopper.scale(ctx, s.owner, replicas, map[string]*string{stoppedByLabel: nil, stoppedOnLabel: nil, stoppedFromLabel: nil})
}

// RestoreCosts gives their own deletion cost back to the pods that were about to be stopped first.
func (d *Drain) RestoreCosts(ctx context.Context) error {
	pods, err := d.cluster.Pods("").Select(ctx, d.stopper.selector)
	for _, pod := range pods {
		if earlier, lowered := pod.Annotations[earlierCostAnnotation]; lowered && pod.DeletionTimestamp == nil {
			cost := &earlier
			if earlier == "" {
				cost = nil
			}
			err = errors.Join(err, d.stopper.annotate(ctx, pod, cost, nil))
		}
	}
	return err
}
