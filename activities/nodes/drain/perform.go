package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/kube"
)

// Perform carries out a round. If it achieved nothing, it says what it waits for. Running it twice is safe, because
// each request names the pod's UID.
func (d *Drain) Perform(ctx context.Context, round Round) (waitsFor string, err error) {
	const atOnce = 10
	waits, errs := make([]string, len(round.Evict)), make([]error, len(round.Evict))
	var group contain.Group
	group.SetLimit(atOnce)
	for i, pod := range round.Evict {
		group.Go(func() error {
			waits[i], errs[i] = d.evict(ctx, pod)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	for _, pod := range round.Force {
		errs = append(errs, d.force(ctx, pod))
	}
	if len(round.Force) > 0 || slices.Contains(waits, "") {
		return "", errors.Join(errs...)
	}
	return cmp.Or(waits...), errors.Join(errs...)
}

// Finish evicts a step's Last, right before the node goes. Unless it says what it waits for, all of them are evicted.
func (d *Drain) Finish(ctx context.Context, last Round) (waitsFor string, err error) {
	for _, pod := range last.Evict {
		if waitsFor, err := d.evict(ctx, pod); waitsFor != "" || err != nil {
			return waitsFor, err
		}
	}
	return "", nil
}

func (d *Drain) evict(ctx context.Context, wanted Pod) (string, error) {
	pod, err := d.cluster.Pods("").Get(ctx, wanted.Key)
	if err != nil || pod == nil || pod.UID != wanted.UID || pod.DeletionTimestamp != nil {
		return "", err
	}
	if waitsFor, err := d.guards.Clear(ctx, d.stop(pod)); err != nil || waitsFor != "" {
		return waitsFor, err
	}
	removal, err := d.cluster.StopPod(ctx, pod, kube.BudgetRule(d.policy.IgnoreDisruptionBudgets))
	return removal.WaitsFor, err
}

func (d *Drain) force(ctx context.Context, wanted Pod) error {
	pod, err := d.cluster.Pods("").Get(ctx, wanted.Key)
	if err != nil || pod == nil {
		return err
	}
	options := metav1.NewPreconditionDeleteOptions(string(wanted.UID))
	options.GracePeriodSeconds = new(int64(0))
	err = d.cluster.Typed.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options)
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("force-delete pod %s: %w", wanted.Key, err)
	}
	return nil
}

// Confirm reads the node's pods live, and names one that has yet to leave. It closes the race with a scheduler that
// bound a pod just before the cordon, which the cache may not show yet.
func (d *Drain) Confirm(ctx context.Context, target Target) (waitsFor string, err error) {
	pods, err := d.cluster.Typed.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + target.Node.Name})
	if err != nil {
		return "", fmt.Errorf("list the pods of node %s: %w", target.Node.Name, err)
	}
	for i := range pods.Items {
		pod := &pods.Items[i]
		leaves, err := d.leaves(ctx, target, pod)
		if err != nil {
			return "", err
		}
		if leaves && (pod.DeletionTimestamp == nil || d.awaitEnd(target, pod, &Step{}) != "") {
			return fmt.Sprintf("pod %s to leave %s", key(pod), target.Node.Name), nil
		}
	}
	return "", nil
}
