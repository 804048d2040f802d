package vitess

import (
	"context"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/util/retry"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// originalAnnotation holds what a Deployment had before Stagger paused it, resumed it or changed its strategy. Any
// rollout may act on it, since only the one that holds the target's lock gets that far.
const originalAnnotation = "stagger.dev/original"

type original struct {
	Paused bool `json:"paused"`
	// Strategy is set if it was changed.
	Strategy *appsv1.DeploymentStrategy `json:"strategy,omitempty"`
}

func originalOf(deployment *appsv1.Deployment) original {
	before, err := rollout.Unpack[original]([]byte(deployment.Annotations[originalAnnotation]))
	if err != nil || !has(deployment, originalAnnotation) {
		return original{Paused: deployment.Spec.Paused}
	}
	return before
}

// held reports whether it was Stagger that last paused the Deployment.
func (s *service) held() bool { return s.Paused() && has(s.Object, originalAnnotation) }

func (t *tier) setPaused(ctx context.Context, name string, paused bool) error {
	return t.updateDeployment(ctx, name, func(deployment *appsv1.Deployment) bool {
		if deployment.Spec.Paused == paused {
			return false
		}
		metav1.SetMetaDataAnnotation(&deployment.ObjectMeta, originalAnnotation, string(rollout.Pack(originalOf(deployment))))
		deployment.Spec.Paused = paused
		return true
	})
}

// keepCapacity has a Deployment start each new pod before it stops an old one.
func (t *tier) keepCapacity(ctx context.Context, name string) error {
	return t.updateDeployment(ctx, name, func(deployment *appsv1.Deployment) bool {
		if !losesCapacity(deployment) {
			return false
		}
		before := originalOf(deployment)
		before.Strategy = deployment.Spec.Strategy.DeepCopy()
		metav1.SetMetaDataAnnotation(&deployment.ObjectMeta, originalAnnotation, string(rollout.Pack(before)))
		deployment.Spec.Strategy = appsv1.DeploymentStrategy{
			Type:          appsv1.RollingUpdateDeploymentStrategyType,
			RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0)), MaxSurge: new(intstr.FromString("25%"))},
		}
		return true
	})
}

func losesCapacity(deployment *appsv1.Deployment) bool {
	rolling, replicas := deployment.Spec.Strategy.RollingUpdate, int(*deployment.Spec.Replicas)
	if rolling == nil {
		return true
	}
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, replicas, false)
	surge, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, replicas, true)
	return replicas > 0 && (unavailable > 0 || surge == 0)
}

func (t *tier) restore(ctx context.Context, name string) error {
	return t.updateDeployment(ctx, name, func(deployment *appsv1.Deployment) bool {
		before, marked := originalOf(deployment), has(deployment, originalAnnotation)
		delete(deployment.Annotations, originalAnnotation)
		if deployment.Spec.Paused = before.Paused; before.Strategy != nil {
			deployment.Spec.Strategy = *before.Strategy
		}
		return marked
	})
}

// updateDeployment edits the live object. It patches, so that fields which this client doesn't know survive.
func (t *tier) updateDeployment(ctx context.Context, name string, edit func(*appsv1.Deployment) (changed bool)) error {
	client := t.cluster.Typed.AppsV1().Deployments(t.namespace)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := client.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edited := live.DeepCopy()
		if !edit(edited) {
			return nil
		}
		// The patch then names the version that was read, as its precondition.
		live.ResourceVersion = ""
		patch, err := jsonpatch.CreateMergePatch(rollout.Pack(live), rollout.Pack(edited))
		if err == nil {
			_, err = client.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: kube.FieldManager})
		}
		return err
	})
}
