package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/kube"
)

// Perform carries out a round. If it achieved nothing, it says what it waits for. Running it twice is safe, because
// each request names the pod's UID or its version.
//
// A round that only asks operators waits for nothing, so that the move notes its time, by which Target.askIn goes.
func (d *Drain) Perform(ctx context.Context, round Round) (waitsFor string, err error) {
	const atOnce = 10
	waits := make([]string, len(round.Evict))
	errs := make([]error, len(round.Evict))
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
	for _, pod := range round.Ask {
		errs = append(errs, d.ask(ctx, pod))
	}
	if achieved := len(round.Force) > 0 || slices.Contains(waits, ""); achieved {
		return "", errors.Join(errs...)
	}
	return cmp.Or(waits...), errors.Join(errs...)
}

// Finish evicts the Last of a status, right before the node goes. Unless it says what it waits for, all of them are evicted.
func (d *Drain) Finish(ctx context.Context, last Round) (waitsFor string, err error) {
	for _, pod := range last.Evict {
		if waitsFor, err := d.evict(ctx, pod); waitsFor != "" || err != nil {
			return waitsFor, err
		}
	}
	return "", nil
}

// evict stops a pod once the guards have cleared it.
func (d *Drain) evict(ctx context.Context, wanted Pod) (waitsFor string, err error) {
	pod, waitsFor, err := d.cleared(ctx, wanted)
	if pod == nil {
		return waitsFor, err
	}
	removal, err := d.cluster.StopPod(ctx, pod, kube.BudgetRule(d.policy.allows(pod).IgnoreDisruptionBudgets))
	return removal.WaitsFor, err
}

// cleared returns a pod if the guards let it be stopped now. One that is gone or going is nil, with nothing to wait for.
func (d *Drain) cleared(ctx context.Context, wanted Pod) (pod *corev1.Pod, waitsFor string, err error) {
	pod, err = d.cluster.Pods("").Get(ctx, wanted.Key)
	if err != nil || pod == nil || pod.UID != wanted.UID || terminating(pod) {
		return nil, "", err
	}
	if waitsFor, err := d.guards.Clear(ctx, d.stop(pod)); err != nil || waitsFor != "" {
		return nil, waitsFor, err
	}
	return pod, "", nil
}

// force deletes a terminating pod with no grace period. The guards had their say when it was stopped.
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
