package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Patience bounds every wait whose context has no deadline. It is long because tests must pass on a busy machine.
const Patience = 3 * time.Minute

// Until repeats check until it returns nil. If time runs out, the error says what the check last saw.
func Until(ctx context.Context, check func(context.Context) error) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, Patience)
		defer cancel()
	}
	var last error
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting (%w): %w", ctx.Err(), last)
		case <-time.After(pause):
		}
	}
}

// IsReady reports whether a pod is Ready and not terminating.
func IsReady(pod *corev1.Pod) bool {
	return !IsTerminating(pod) && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// IsTerminating reports whether a pod has been deleted or evicted.
func IsTerminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

// HasEnded reports whether all of a pod's containers have stopped for good.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// HasNotEnded picks the pods that a finished roll answers for. A real kubelet removes an old pod only some time after its end.
func HasNotEnded(pod *corev1.Pod) bool { return !HasEnded(pod) }

// Runs returns a condition that holds for pods with a container of the image.
func Runs(image string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Image == image })
	}
}

// Pods lists, by name, the pods that match a label selector and meet every condition.
func (c *Cluster) Pods(ctx context.Context, namespace, selector string, conditions ...func(*corev1.Pod) bool) ([]corev1.Pod, error) {
	list, err := c.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return slices.ContainsFunc(conditions, func(holds func(*corev1.Pod) bool) bool { return !holds(&pod) })
	}), nil
}

// WaitPods waits until Pods returns exactly count pods, and returns them.
func (c *Cluster) WaitPods(
	ctx context.Context, namespace, selector string, count int, conditions ...func(*corev1.Pod) bool,
) ([]corev1.Pod, error) {
	var pods []corev1.Pod
	err := Until(ctx, func(ctx context.Context) (err error) {
		if pods, err = c.Pods(ctx, namespace, selector, conditions...); err == nil && len(pods) != count {
			return fmt.Errorf("%d pods of %q in %s meet the conditions, not %d", len(pods), selector, namespace, count)
		}
		return err
	})
	return pods, err
}

// WaitReady waits until every workload in a namespace has all its pods available, every pod is Ready or has
// finished, and the disruption budgets have caught up. It does not wait for an OnDelete workload to be updated.
func (c *Cluster) WaitReady(ctx context.Context, namespace string) error {
	return Until(ctx, func(ctx context.Context) error {
		if err := c.workloadsAvailable(ctx, namespace); err != nil {
			return err
		}
		waiting, err := c.Pods(ctx, namespace, "", func(pod *corev1.Pod) bool { return !IsReady(pod) && !HasEnded(pod) })
		if err != nil {
			return err
		}
		if len(waiting) > 0 {
			return fmt.Errorf("pod %s and %d others are not ready", waiting[0].Name, len(waiting)-1)
		}
		return c.budgetsCurrent(ctx, namespace)
	})
}

func (c *Cluster) workloadsAvailable(ctx context.Context, namespace string) error {
	apps, all := c.Client.AppsV1(), metav1.ListOptions{}
	sets, setsErr := apps.StatefulSets(namespace).List(ctx, all)
	deployments, deploymentsErr := apps.Deployments(namespace).List(ctx, all)
	daemons, daemonsErr := apps.DaemonSets(namespace).List(ctx, all)
	if err := errors.Join(setsErr, deploymentsErr, daemonsErr); err != nil {
		return err
	}
	var lags []error
	for _, w := range sets.Items {
		lags = append(lags, lag(&w, w.Status.ObservedGeneration, *w.Spec.Replicas, w.Status.AvailableReplicas, w.Status.Replicas))
	}
	for _, w := range deployments.Items {
		lags = append(lags, lag(&w, w.Status.ObservedGeneration, *w.Spec.Replicas,
			w.Status.AvailableReplicas, w.Status.Replicas, w.Status.UpdatedReplicas))
	}
	for _, w := range daemons.Items {
		lags = append(lags, lag(&w, w.Status.ObservedGeneration, w.Status.DesiredNumberScheduled, w.Status.NumberAvailable))
	}
	return errors.Join(lags...)
}

func (c *Cluster) budgetsCurrent(ctx context.Context, namespace string) error {
	budgets, err := c.Client.PolicyV1().PodDisruptionBudgets(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var lags []error
	for _, b := range budgets.Items {
		selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
		if err != nil {
			return err
		}
		ready, err := c.Pods(ctx, b.Namespace, "", IsReady, func(pod *corev1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) })
		lags = append(lags, err, lag(&b, b.Status.ObservedGeneration, int32(len(ready)), b.Status.CurrentHealthy))
	}
	return errors.Join(lags...)
}

func lag(object metav1.Object, observed int64, wanted int32, counts ...int32) error {
	if observed < object.GetGeneration() {
		return fmt.Errorf("the controller has not seen %s", object.GetName())
	}
	for _, count := range counts {
		if count != wanted {
			return fmt.Errorf("%s has %d of %d pods", object.GetName(), count, wanted)
		}
	}
	return nil
}
