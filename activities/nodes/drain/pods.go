package drain

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// ActionLabel has the value ActionComponent on the pod of a node action, which a drain leaves where it is.
const (
	ActionLabel     = "app.kubernetes.io/component"
	ActionComponent = "stagger-node-action"
)

// A resident is a pod on a node, with what has been read of its controller.
type resident struct {
	pod *corev1.Pod
	// orphanedDaemon says that the pod is of a built-in DaemonSet that is gone.
	orphanedDaemon bool
	// owner is read only for a pod that is evictable.
	owner owner
}

// stays reports whether a pod belongs to its node, or has nothing left to stop.
func stays(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror || kube.Finished(pod) || pod.Labels[ActionLabel] == ActionComponent
}

// daemonSetOf returns the pod's controller if that is a DaemonSet, of whatever API group.
func daemonSetOf(pod *corev1.Pod) *metav1.OwnerReference {
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil && controller.Kind == apps.DaemonSet {
		return controller
	}
	return nil
}

// evictable reports whether a drain takes the pod off its node.
func (r resident) evictable() bool {
	daemon := daemonSetOf(r.pod) != nil && !r.orphanedDaemon
	return !daemon && !stays(r.pod)
}

// clings reports whether a cordon can't keep the pod's successor off the node.
func (r resident) clings() bool {
	namesItsNode := r.owner.template != nil && r.owner.template.Spec.NodeName != ""
	return namesItsNode || slices.ContainsFunc(r.pod.Spec.Tolerations, toleratesCordon)
}

func toleratesCordon(toleration corev1.Toleration) bool {
	coversKey := toleration.Key == "" || toleration.Key == corev1.TaintNodeUnschedulable
	coversEffect := toleration.Effect == "" || toleration.Effect == corev1.TaintEffectNoSchedule
	return coversKey && coversEffect
}

// leavers returns the pods that must be gone before the node is drained. Those are the evictable ones, less any that
// came back after an eviction: evicting them again would never end.
func (t Target) leavers(residents []resident) (pods []*corev1.Pod) {
	for _, r := range residents {
		cameBack := r.clings() && !slices.Contains(t.Clinging, r.pod.UID)
		if r.evictable() && !cameBack {
			pods = append(pods, r.pod)
		}
	}
	return pods
}

// policy is what the plan says about pods.
type policy struct {
	plan.Drain
	// stopFirst is Drain.StopFirst, parsed.
	stopFirst labels.Selector
}

func (p policy) stopsFirst(pod *corev1.Pod) bool { return p.stopFirst.Matches(labels.Set(pod.Labels)) }

// latecomers returns the pods of a drained node that are evicted once more, right before the node goes. One that is to
// be stopped first is left out, since its eviction would start its successor beside it.
func (p policy) latecomers(residents []resident) (pods []*corev1.Pod) {
	for _, r := range residents {
		if r.evictable() && !terminating(r.pod) && !p.stopsFirst(r.pod) {
			pods = append(pods, r.pod)
		}
	}
	return pods
}

// obstacle says why the plan doesn't allow the eviction of an evictable pod, or returns nil.
func (p policy) obstacle(pod *corev1.Pod) *rollout.Failure {
	// The pod of a DaemonSet is evictable only if the DaemonSet is gone.
	unmanaged := metav1.GetControllerOfNoCopy(pod) == nil || daemonSetOf(pod) != nil
	if unmanaged && !p.DeleteUnmanagedPods {
		return rollout.Fail("pod "+key(pod),
			"has no controller, so nothing would replace it; remove it from node %s, or set drain.deleteUnmanagedPods", pod.Spec.NodeName)
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.EmptyDir != nil && !p.DeleteEmptyDirData {
			return rollout.Fail("pod "+key(pod),
				"would lose the data in its emptyDir volume %s; move it off node %s, or set drain.deleteEmptyDirData",
				volume.Name, pod.Spec.NodeName)
		}
	}
	return nil
}

// awaitsEnd reports whether the drain waits for a terminating pod to be gone.
func (p policy) awaitsEnd(node *corev1.Node, pod *corev1.Pod) bool {
	// On a node that is down, only the end of the machine can end the pod.
	if !kube.NodeReady(node) {
		return false
	}
	// A pod whose grace period is already zero is kept by finalizers alone, and has nothing left running.
	grace := pod.DeletionGracePeriodSeconds
	alreadyForced := p.ForceDeleteAfter > 0 && grace != nil && *grace == 0
	return !alreadyForced
}

// forceDue reports whether a terminating pod is to be force-deleted now. If that is yet to come, it says in how long.
// A pod that is stopped first never is, since its successor would start while it may still run.
func (p policy) forceDue(pod *corev1.Pod, now time.Time) (due bool, in time.Duration) {
	if p.ForceDeleteAfter <= 0 || p.stopsFirst(pod) {
		return false, 0
	}
	left := pod.DeletionTimestamp.Add(time.Duration(p.ForceDeleteAfter)).Sub(now)
	return left <= 0, max(0, left)
}

// straggler returns a pod that keeps a node from being drained, or nil.
func (p policy) straggler(target Target, residents []resident) *corev1.Pod {
	for _, pod := range target.leavers(residents) {
		if !terminating(pod) || p.awaitsEnd(target.Node, pod) {
			return pod
		}
	}
	return nil
}

func terminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

func key(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func refer(pod *corev1.Pod) Pod { return Pod{Key: key(pod), UID: pod.UID} }
