package drain

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/rollout"
)

// The marks on a Deployment that is scaled down. They are labels because the Deployment controller copies
// annotations to a ReplicaSet, and never removes them from there.
const (
	stoppedByLabel   = "stagger.dev/stopped-by"
	stoppedOnLabel   = "stagger.dev/stopped-on"
	stoppedFromLabel = "stagger.dev/stopped-from"
	// stoppedCountLabel is set only if more than one replica was taken.
	stoppedCountLabel = "stagger.dev/stopped-count"
)

// earlierCostAnnotation is on a pod whose deletion cost has been lowered. It is empty if the pod had none.
const earlierCostAnnotation = "stagger.dev/earlier-deletion-cost"

// Stopped is a Deployment that has been scaled down to stop a pod first.
type Stopped struct {
	Deployment *appsv1.Deployment
	// Due says that its pod is gone, so that it may be scaled back.
	Due bool
	// Overdue says that its pod has outlasted its grace period by far.
	Overdue bool
}

func judgeStopped(deployment *appsv1.Deployment, pods []*corev1.Pod, now time.Time) Stopped {
	const slack = 30 * time.Second
	overdue := func(pod *corev1.Pod) bool { return terminating(pod) && now.Sub(pod.DeletionTimestamp.Time) > slack }
	return Stopped{
		Deployment: deployment,
		Due:        len(pods) <= int(*deployment.Spec.Replicas) && !slices.ContainsFunc(pods, terminating),
		Overdue:    slices.ContainsFunc(pods, overdue),
	}
}

// On reports whether the pod that was stopped ran on the node.
func (s Stopped) On(node string) bool { return s.Deployment.Labels[stoppedOnLabel] == nodeLabel(node) }

// WaitsFor is worded like the field of rollout.Progress.
func (s Stopped) WaitsFor() string {
	return fmt.Sprintf("a pod of %s to stop before its replacement starts", deploymentOwner(s.Deployment))
}

// Advice tells a person how to do what Restart would.
func (s Stopped) Advice() string {
	return fmt.Sprintf("%s is still scaled down, because a pod of it may still be running; once that is gone, run "+
		"`kubectl -n %s scale deployment/%s --replicas=%d` and remove its stagger.dev/stopped-* labels",
		deploymentOwner(s.Deployment), s.Deployment.Namespace, s.Deployment.Name, earlierSize(s.Deployment))
}

// needsScaling reports whether a pod that must stop first is stopped by scaling its owner down. It fails for an owner
// that would start a successor early and can't be scaled.
func needsScaling(pod *corev1.Pod, o owner) (bool, error) {
	switch {
	case o.deployment != nil:
		return true, nil
	case !o.exists(), o.kind == apps.StatefulSet:
		// A StatefulSet creates no successor while the pod exists.
		return false, nil
	}
	return false, rollout.Fail("pod "+key(pod),
		"matches drain.stopFirst, but belongs to %s, and only Deployments and StatefulSets can be stopped first; narrow the selector", o)
}

// A scaling is the scale-down that would stop a pod, and whether it may be made now.
type scaling struct {
	deployment *appsv1.Deployment
	// by is how many replicas it takes.
	by     int32
	ruling guard.Ruling
}

// judgeScaleDown says whether a scale-down would now stop this pod and no other that works or may soon. pods are all of
// the Deployment's.
//
// A scale-down takes pods that are not ready before it looks at their cost, and spreads over ReplicaSets. So it waits
// for the others that are starting, and takes along those that are stuck.
func judgeScaleDown(pod *corev1.Pod, o owner, pods []*corev1.Pod, now time.Time) scaling {
	found := scaling{deployment: o.deployment, by: 1, ruling: guard.Ruling{Claims: []rollout.Claim{{Of: o.String(), Count: 1, Limit: 1}}}}
	others := slices.DeleteFunc(slices.Clone(pods), func(other *corev1.Pod) bool { return other.UID == pod.UID })
	stopping := slices.IndexFunc(others, terminating)
	switch {
	case o.deployment.Labels[stoppedByLabel] != "", o.replicas == 0:
		found.ruling.WaitsFor = fmt.Sprintf("a pod of %s to stop before its replacement starts", o)
		return found
	case stopping >= 0:
		// The Deployment is scaled back only once none of its pods is terminating, and this one may never end.
		found.ruling.WaitsFor = fmt.Sprintf("pod %s to be gone before %s is scaled down", key(others[stopping]), o)
		return found
	case o.replicas == 1:
		return found
	}
	takesThisPod := len(pods) == o.replicas
	for _, other := range others {
		health := kube.Judge(other, 0, now)
		isStuck, in := stuck(other, health, now)
		if isStuck {
			found.by++
		}
		settled := health.Available || isStuck
		sameSet := metav1.GetControllerOfNoCopy(other).UID == metav1.GetControllerOfNoCopy(pod).UID
		takesThisPod = takesThisPod && settled && sameSet
		found.ruling.Recheck = rollout.Sooner(found.ruling.Recheck, in)
	}
	if !takesThisPod {
		found.ruling.WaitsFor = fmt.Sprintf("the other pods of %s to be ready, so that a scale-down takes %s", o, pod.Name)
	}
	return found
}

// stuck reports whether a pod is hopeless, or has found no node for long. If time alone may change that, or make the pod
// available, it says in how long.
func stuck(pod *corev1.Pod, health kube.Health, now time.Time) (isStuck bool, in time.Duration) {
	// An autoscaler needs some minutes to add a node.
	const toFindNode = 5 * time.Minute
	if pod.Spec.NodeName != "" {
		return health.Hopeless != "", health.In
	}
	left := pod.CreationTimestamp.Add(toFindNode).Sub(now)
	return left <= 0, max(0, left)
}

// scaleDown takes replicas from a Deployment, and marks it with all that scaleBack needs.
func scaleDown(deployment *appsv1.Deployment, by int32, markedBy, node string) {
	size := *deployment.Spec.Replicas
	metav1.SetMetaDataLabel(&deployment.ObjectMeta, stoppedByLabel, markedBy)
	metav1.SetMetaDataLabel(&deployment.ObjectMeta, stoppedOnLabel, nodeLabel(node))
	metav1.SetMetaDataLabel(&deployment.ObjectMeta, stoppedFromLabel, strconv.Itoa(int(size)))
	if by > 1 {
		metav1.SetMetaDataLabel(&deployment.ObjectMeta, stoppedCountLabel, strconv.Itoa(int(by)))
	}
	deployment.Spec.Replicas = new(size - by)
}

// scaleBack undoes scaleDown. It leaves the size if somebody has given the Deployment another meanwhile.
func scaleBack(deployment *appsv1.Deployment) {
	taken, _ := strconv.ParseInt(deployment.Labels[stoppedCountLabel], 10, 32)
	if size := earlierSize(deployment); *deployment.Spec.Replicas == size-max(1, int32(taken)) {
		deployment.Spec.Replicas = &size
	}
	delete(deployment.Labels, stoppedByLabel)
	delete(deployment.Labels, stoppedOnLabel)
	delete(deployment.Labels, stoppedFromLabel)
	delete(deployment.Labels, stoppedCountLabel)
}

func earlierSize(deployment *appsv1.Deployment) int32 {
	size, _ := strconv.ParseInt(deployment.Labels[stoppedFromLabel], 10, 32)
	return int32(size)
}

func costLowered(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, earlierCostAnnotation)
}

// lowerCost makes a pod the first that a scale-down takes.
func lowerCost(pod *corev1.Pod, markedBy string) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, markedByAnnotation, markedBy)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, earlierCostAnnotation, pod.Annotations[corev1.PodDeletionCost])
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, corev1.PodDeletionCost, strconv.Itoa(math.MinInt32))
}

// restoreCost gives a pod the deletion cost that it had before lowerCost.
func restoreCost(pod *corev1.Pod) {
	if earlier := pod.Annotations[earlierCostAnnotation]; earlier != "" {
		pod.Annotations[corev1.PodDeletionCost] = earlier
	} else {
		delete(pod.Annotations, corev1.PodDeletionCost)
	}
	delete(pod.Annotations, earlierCostAnnotation)
}

// nodeLabel fits a node's name, which may be longer, into a label value.
func nodeLabel(node string) string { return kube.ObjectName("node", node) }
