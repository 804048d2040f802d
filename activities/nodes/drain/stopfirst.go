package drain

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
)

// stopper is the guard for drain.stopFirst. A ReplicaSet replaces an evicted pod while that is still running, so the
// stopper scales the Deployment down by one instead, and Restart scales it back once the pod is gone.
type stopper struct {
	guard.NoOpinion
	cluster *kube.Cluster
	policy  policy
	// markedBy is the value of stoppedByLabel.
	markedBy string
}

// Judge implements guard.Guard.
func (s stopper) Judge(ctx context.Context, stop guard.Stop) (guard.Ruling, error) {
	_, ruling, err := s.judge(ctx, stop.Pod)
	return ruling, err
}

// judge returns the Deployment that has to be scaled down to stop a pod, and whether it may be now. The Deployment is nil
// for a pod that needs no scaling.
func (s stopper) judge(ctx context.Context, pod *corev1.Pod) (*appsv1.Deployment, guard.Ruling, error) {
	if !s.policy.stopsFirst(pod) {
		return nil, guard.Ruling{}, nil
	}
	controller, err := ownerOf(ctx, s.cluster, pod)
	if err != nil {
		return nil, guard.Ruling{}, err
	}
	if needed, err := needsScaling(pod, controller); !needed {
		return nil, guard.Ruling{}, err
	}
	pods, err := controller.pods(ctx, s.cluster)
	if err != nil {
		return nil, guard.Ruling{}, err
	}
	return controller.deployment, judgeScaleDown(pod, controller, pods, time.Now()), nil
}

// Clear implements guard.Guard. It never lets a Deployment's pod be evicted. The marks and the new size are one write, on
// the resourceVersion that was judged, so a repeated call can't scale down twice.
func (s stopper) Clear(ctx context.Context, stop guard.Stop) (string, error) {
	pod := stop.Pod
	deployment, ruling, err := s.judge(ctx, pod)
	if deployment == nil || ruling.WaitsFor != "" {
		return ruling.WaitsFor, err
	}
	if waitsFor, err := s.askBudget(ctx, pod); err != nil || waitsFor != "" {
		return waitsFor, err
	}
	stopping := fmt.Sprintf("pod %s to stop before its replacement starts", key(pod))
	if *deployment.Spec.Replicas > 1 && !costLowered(pod) {
		// The scale-down is left to the next call, which sees the lowered cost.
		return stopping, s.editCost(ctx, pod, lowerCost)
	}
	return stopping, s.scale(ctx, deployment, func(edited *appsv1.Deployment) { scaleDown(edited, s.markedBy, pod.Spec.NodeName) })
}

// askBudget tries the eviction as a dry run, since a scale-down asks no disruption budget.
func (s stopper) askBudget(ctx context.Context, pod *corev1.Pod) (waitsFor string, err error) {
	if s.policy.IgnoreDisruptionBudgets {
		return "", nil
	}
	return s.cluster.TryEviction(ctx, pod)
}

// scale applies scaleDown or scaleBack to the very version of a Deployment that was judged.
func (s stopper) scale(ctx context.Context, judged *appsv1.Deployment, edit func(*appsv1.Deployment)) error {
	var size int32
	err := kube.PatchIfUnchanged(ctx, s.cluster.Typed.AppsV1().Deployments(judged.Namespace), judged, func(edited *appsv1.Deployment) {
		edit(edited)
		size = *edited.Spec.Replicas
	})
	if err != nil {
		return fmt.Errorf("scale %s to %d: %w", deploymentOwner(judged), size, err)
	}
	return nil
}

// editCost applies lowerCost or restoreCost to the very version of a pod that was judged.
func (s stopper) editCost(ctx context.Context, pod *corev1.Pod, edit func(*corev1.Pod)) error {
	err := kube.PatchIfUnchanged(ctx, s.cluster.Typed.CoreV1().Pods(pod.Namespace), pod, edit)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("set the deletion cost of pod %s: %w", key(pod), err)
	}
	return nil
}

// Stopped lists the Deployments that this tier has scaled down. They carry all that is needed to scale them back.
func (d *Drain) Stopped(ctx context.Context) ([]Stopped, error) {
	deployments, err := d.cluster.Deployments("").Select(ctx, labels.SelectorFromSet(labels.Set{stoppedByLabel: d.stopper.markedBy}))
	if err != nil {
		return nil, err
	}
	var all []Stopped
	for _, deployment := range deployments {
		pods, err := deploymentOwner(deployment).pods(ctx, d.cluster)
		if err != nil {
			return nil, err
		}
		all = append(all, judgeStopped(deployment, pods, time.Now()))
	}
	return all, nil
}

// Restart scales a Deployment back, unless somebody has given it another size meanwhile.
func (d *Drain) Restart(ctx context.Context, stopped Stopped) error {
	return d.stopper.scale(ctx, stopped.Deployment, scaleBack)
}

// RestoreCosts gives their own deletion cost back to the pods that were about to be stopped first.
func (d *Drain) RestoreCosts(ctx context.Context) error {
	pods, err := d.cluster.Pods("").Select(ctx, d.policy.stopFirst)
	for _, pod := range pods {
		if costLowered(pod) && !terminating(pod) {
			err = errors.Join(err, d.stopper.editCost(ctx, pod, restoreCost))
		}
	}
	return err
}
