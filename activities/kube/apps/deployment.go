package apps

import (
	"context"
	"maps"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"stagger.dev/stagger/activities/kube"
)

func (i inspection) deployment(ctx context.Context, deployment *appsv1.Deployment) error {
	sets, err := i.cluster.ReplicaSets(deployment.Namespace).OwnedBy(ctx, deployment.UID)
	if err != nil {
		return err
	}
	i.Desired = int(ptr.Deref(deployment.Spec.Replicas, 1))
	i.Places = make([]Place, 0, i.Desired)
	current := currentReplicaSet(deployment, sets)
	for _, set := range sets {
		pods, err := i.cluster.Pods(deployment.Namespace).OwnedBy(ctx, set.UID)
		if err != nil {
			return err
		}
		for _, pod := range pods {
			switch place := i.place(pod.Name, pod, set == current); {
			case kube.Finished(pod):
			case pod.DeletionTimestamp != nil:
				i.Leaving = append(i.Leaving, place)
			default:
				i.Places = append(i.Places, place)
			}
		}
	}
	for len(i.Places) < i.Desired {
		i.Places = append(i.Places, i.place("", nil, true))
	}
	if failure := deploymentCondition(deployment, appsv1.DeploymentReplicaFailure); failure != nil && failure.Status == corev1.ConditionTrue {
		i.Trouble = withoutPodName(failure.Message)
	}
	return nil
}

// currentReplicaSet goes by the template. Under Recreate the Deployment's revision annotation still names the old
// ReplicaSet while the controller, having observed the change, stops its pods.
func currentReplicaSet(deployment *appsv1.Deployment, sets []*appsv1.ReplicaSet) *appsv1.ReplicaSet {
	var newest *appsv1.ReplicaSet
	highest := -1
	for _, set := range sets {
		if revision, _ := strconv.Atoi(set.Annotations["deployment.kubernetes.io/revision"]); revision > highest {
			newest, highest = set, revision
		}
	}
	if newest == nil {
		return nil
	}
	have, want := newest.Spec.Template, deployment.Spec.Template
	have.Labels, want.Labels = maps.Clone(have.Labels), maps.Clone(want.Labels)
	delete(have.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	delete(want.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	if !equality.Semantic.DeepEqual(&have, &want) {
		return nil
	}
	return newest
}

// Paused reports whether the workload is a Deployment whose controller rolls nothing.
func (w *Workload) Paused() bool {
	deployment, ok := w.Object.(*appsv1.Deployment)
	return ok && deployment.Spec.Paused
}

// PastDeadline reports whether a Deployment has exceeded its progressDeadlineSeconds in a rollout that began at a time.
// Going back to an old ReplicaSet doesn't reset the condition, so one that can't be this rollout's doesn't count.
func (s *State) PastDeadline(began time.Time) bool {
	deployment, ok := s.Object.(*appsv1.Deployment)
	if !ok || !s.Observed {
		return false
	}
	progress := deploymentCondition(deployment, appsv1.DeploymentProgressing)
	return progress != nil && progress.Reason == "ProgressDeadlineExceeded" && progress.LastUpdateTime.After(began)
}

func deploymentCondition(deployment *appsv1.Deployment, kind appsv1.DeploymentConditionType) *appsv1.DeploymentCondition {
	for i := range deployment.Status.Conditions {
		if deployment.Status.Conditions[i].Type == kind {
			return &deployment.Status.Conditions[i]
		}
	}
	return nil
}

// withoutPodName drops the name of the refused pod from a message, since each try has another.
func withoutPodName(message string) string {
	if _, reason, found := strings.Cut(message, " is forbidden: "); found {
		return reason
	}
	return message
}
