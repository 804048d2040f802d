package vitess

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// originalAnnotation has what a Deployment had before Stagger paused it, resumed it or changed its strategy. Any rollout may
// act on it, since only the one that has the target's lock gets that far.
const originalAnnotation = "stagger.dev/original"

// original is the value of originalAnnotation.
type original struct {
	Paused bool `json:"paused"`
	// Strategy is set if it was changed.
	Strategy *appsv1.DeploymentStrategy `json:"strategy,omitempty"`
}

// originalOf returns a Deployment's own settings. Those of one with no mark are its present ones.
func originalOf(deployment *appsv1.Deployment) original {
	before, err := rollout.Unpack[original]([]byte(deployment.Annotations[originalAnnotation]))
	if err != nil || !has(deployment, originalAnnotation) {
		return original{Paused: deployment.Spec.Paused}
	}
	return before
}

func (o original) markOn(deployment *appsv1.Deployment) {
	metav1.SetMetaDataAnnotation(&deployment.ObjectMeta, originalAnnotation, string(rollout.Pack(o)))
}

// deploymentMarks changes how Deployments roll, in a way that can be taken back.
type deploymentMarks struct {
	client kube.Editor[*appsv1.Deployment]
}

// apply makes one of the edits below to a live Deployment.
func (m deploymentMarks) apply(ctx context.Context, name string, edit func(*appsv1.Deployment)) error {
	_, err := kube.EditLive(ctx, m.client, name, edit)
	return err
}

func pause(deployment *appsv1.Deployment) { setPaused(deployment, true) }

func resume(deployment *appsv1.Deployment) { setPaused(deployment, false) }

func setPaused(deployment *appsv1.Deployment, paused bool) {
	if deployment.Spec.Paused != paused {
		originalOf(deployment).markOn(deployment)
		deployment.Spec.Paused = paused
	}
}

// keepCapacity has a Deployment start each new pod before it stops an old one.
func keepCapacity(deployment *appsv1.Deployment) {
	if !losesCapacity(deployment.Spec.Strategy.RollingUpdate, *deployment.Spec.Replicas) {
		return
	}
	before := originalOf(deployment)
	before.Strategy = deployment.Spec.Strategy.DeepCopy()
	before.markOn(deployment)
	deployment.Spec.Strategy = surgeOnly()
}

func surgeOnly() appsv1.DeploymentStrategy {
	return appsv1.DeploymentStrategy{
		Type:          appsv1.RollingUpdateDeploymentStrategyType,
		RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0)), MaxSurge: new(intstr.FromString("25%"))},
	}
}

// restore gives a Deployment its own settings back, and removes the mark.
func restore(deployment *appsv1.Deployment) {
	before := originalOf(deployment)
	delete(deployment.Annotations, originalAnnotation)
	deployment.Spec.Paused = before.Paused
	if before.Strategy != nil {
		deployment.Spec.Strategy = *before.Strategy
	}
}

// losesCapacity reports whether a Deployment stops old pods before new ones are ready. rolling is nil under Recreate.
func losesCapacity(rolling *appsv1.RollingUpdateDeployment, replicas int32) bool {
	if rolling == nil {
		return true
	}
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, int(replicas), false)
	surge, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, int(replicas), true)
	// With neither allowed, Kubernetes takes one pod down.
	stopsFirst := unavailable > 0 || surge == 0
	return replicas > 0 && stopsFirst
}
