package drain

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
)

// stopper is the guard for drain.stopFirst and for Recreate Deployments. A ReplicaSet replaces an evicted pod while that is
// still running, so the stopper scales the Deployment down instead, and Restart scales it back once the pod is gone.
type stopper struct {
	guard.NoOpinion
	cluster *kube.Cluster
	policy  policy
	// markedBy is the value of stoppedByLabel.
	markedBy string
}

// Judge implements guard.Guard.
func (s stopper) Judge(ctx context.Context, stop guard.Stop) (guard.Ruling, error) {
	scaling, err := s.judge(ctx, stop.Pod)
	return scaling.ruling, err
}

// judge returns the scale-down that would stop a pod. It has no Deployment for a pod that needs none.
func (s stopper) judge(ctx context.Context, pod *corev1.Pod) (scaling, error) {
	controller, err := ownerOf(ctx, s.cluster, pod)
	if err != nil || !s.policy.stopsFirst(pod, controller) {
		return scaling{}, err
	}
	if needed, err := needsScaling(pod, controller); !needed {
		return scaling{}, err
	}
	pods, err := controller.pods(ctx, s.cluster)
	if err != nil {
		return scaling{}, err
	}
	return judgeScaleDown(pod, controller, pods, time.Now()), nil
}

// endsWithNode reports whether a pod is left on its node, which is down, because no scale-down can take it now. What that
// waits for may be a pod of the same node, which only the end of the machine can end.
func (s stopper) endsWithNode(ctx context.Context, pod *corev1.Pod, o owner) (bool, error) {
	if o.deployment == nil || terminating(pod) || !s.policy.stopsFirst(pod, o) {
		return false, nil
	}
	if down, err := onNodeThatIsDown(ctx, s.cluster, pod); !down {
		return false, err
	}
	scaling, err := s.judge(ctx, pod)
	return scaling.ruling.WaitsFor != "", err
}

// Clear implements guard.Guard. It never lets a Deployment's pod be evicted. The marks and the new size are one write, on
// the resourceVersion that was judged, so a repeated call can't scale down twice.
func (s stopper) Clear(ctx context.Context, stop guard.Stop) (string, error) {
	pod := stop.Pod
	scaling, err := s.judge(ctx, pod)
	if scaling.deployment == nil || scaling.ruling.WaitsFor != "" {
		return scaling.ruling.WaitsFor, err
	}
	if waitsFor, err := s.askBudget(ctx, pod); err != nil || waitsFor != "" {
		return waitsFor, err
	}
	stopping := fmt.Sprintf("pod %s to stop before its replacement starts", key(pod))
	if othersStay := *scaling.deployment.Spec.Replicas > scaling.by; othersStay && !costLowered(pod) {
		// The scale-down is left to the next call, which sees the lowered cost.
		return stopping, editPod(ctx, s.cluster, pod, func(edited *corev1.Pod) { lowerCost(edited, s.markedBy) })
	}
	return stopping, s.scale(ctx, scaling.deployment, func(edited *appsv1.Deployment) {
		scaleDown(edited, scaling.by, s.markedBy, pod.Spec.NodeName)
	})
}

// askBudget tries the eviction as a dry run, since a scale-down asks no disruption budget.
func (s stopper) askBudget(ctx context.Context, pod *corev1.Pod) (waitsFor string, err error) {
	if s.policy.allows(pod).IgnoreDisruptionBudgets {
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
