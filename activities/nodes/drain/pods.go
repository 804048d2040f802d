package drain

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/rollout"
)

// ActionLabel has one of these values on Stagger's own pods, which a drain leaves where they are.
const (
	ActionLabel          = "app.kubernetes.io/component"
	ActionComponent      = "stagger-node-action"
	PlaceholderComponent = "stagger-placeholder"
)

// A resident is a pod on a node, with what has been read of its controller.
type resident struct {
	pod *corev1.Pod
	// orphanedDaemon says that the pod is of a built-in DaemonSet that is gone.
	orphanedDaemon bool
	// The rest is not read for a pod that belongs to its node or has finished.
	owner owner
	wish  wish
	// endsWithNode says that the pod must stop first and can't be made to, on a node that is down.
	endsWithNode bool
}

// stays reports whether a pod belongs to its node, or has nothing left to stop.
func stays(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	component := pod.Labels[ActionLabel]
	atRest := kube.Finished(pod) && !awaitsKubelet(pod)
	return mirror || atRest || component == ActionComponent || component == PlaceholderComponent
}

// awaitsKubelet reports whether a deleted pod has yet to be released by its kubelet, which calls it finished before that.
// If the node goes down in between, the pod stays terminating, and a StatefulSet starts no successor until the node is back.
func awaitsKubelet(pod *corev1.Pod) bool {
	grace := pod.DeletionGracePeriodSeconds
	return grace != nil && *grace > 0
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
	return !daemon && !stays(r.pod) && r.wish != toStay && !r.endsWithNode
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
func (t Target) leavers(residents []resident) (leaving []resident) {
	for _, r := range residents {
		cameBack := r.clings() && !slices.Contains(t.Clinging, r.pod.UID)
		if r.evictable() && !cameBack {
			leaving = append(leaving, r)
		}
	}
	return leaving
}

// latecomers returns the pods that are still running on a drained node.
func latecomers(residents []resident) (late []resident) {
	for _, r := range residents {
		if r.evictable() && !terminating(r.pod) {
			late = append(late, r)
		}
	}
	return late
}

// stopsFirst reports whether a pod must be gone before its successor starts.
func (p policy) stopsFirst(pod *corev1.Pod, o owner) bool {
	byDefault := o.recreates() && !p.allows(pod).AllowOverlap && !p.runsTheRollout(pod)
	return byDefault || p.selectsToStopFirst(pod)
}

func (p policy) selectsToStopFirst(pod *corev1.Pod) bool {
	return p.stopFirst.Matches(labels.Set(pod.Labels))
}

// runsTheRollout reports whether a pod is a worker or Temporal's server. Were its Deployment scaled down, nothing might be
// left to scale it back.
func (p policy) runsTheRollout(pod *corev1.Pod) bool {
	name := pod.Labels[nameLabel]
	return name == "stagger" || name == "temporal" || pod.Name == p.hostname
}

// obstacle says why the plan doesn't allow the eviction of an evictable pod, or returns nil.
func (p policy) obstacle(pod *corev1.Pod) *rollout.Failure {
	allowed := p.allows(pod)
	var losses, overrides []string
	if unmanaged(pod) && !allowed.DeleteUnmanagedPods {
		losses = append(losses, "has no controller, so nothing would replace it")
		overrides = append(overrides, deleteUnmanagedPods)
	}
	if volume := emptyDirOf(pod); volume != "" && !allowed.DeleteEmptyDirData {
		losses = append(losses, "would lose the data in its emptyDir volume "+volume)
		overrides = append(overrides, deleteEmptyDirData)
	}
	if len(losses) == 0 {
		return nil
	}
	return rollout.Fail("pod "+key(pod), "%s; take it off node %s, or %s",
		strings.Join(losses, ", and "), pod.Spec.NodeName, adviseException(pod, overrides...))
}

// unmanaged reports whether nothing would replace an evictable pod. That of a DaemonSet is evictable only if the DaemonSet is gone.
func unmanaged(pod *corev1.Pod) bool {
	return metav1.GetControllerOfNoCopy(pod) == nil || daemonSetOf(pod) != nil
}

// emptyDirOf names the pod's first emptyDir volume, or returns "".
func emptyDirOf(pod *corev1.Pod) string {
	for _, volume := range pod.Spec.Volumes {
		if volume.EmptyDir != nil {
			return volume.Name
		}
	}
	return ""
}

// awaitsEnd reports whether the drain waits for a terminating pod to be gone.
func (p policy) awaitsEnd(node *corev1.Node, pod *corev1.Pod) bool {
	// On a node that is down, only the end of the machine can end the pod.
	if !kube.NodeReady(node) {
		return false
	}
	// A pod whose grace period is already zero is kept by finalizers alone, and has nothing left running.
	grace := pod.DeletionGracePeriodSeconds
	alreadyForced := p.allows(pod).ForceDeleteAfter > 0 && grace != nil && *grace == 0
	return !alreadyForced
}

// forceDue reports whether a terminating pod is to be force-deleted now. If that is yet to come, it says in how long.
// A pod that is stopped first never is, since its successor would start while it may still run.
func (p policy) forceDue(pod *corev1.Pod, o owner, now time.Time) (due bool, in time.Duration) {
	after := time.Duration(p.allows(pod).ForceDeleteAfter)
	if after <= 0 || p.stopsFirst(pod, o) {
		return false, 0
	}
	left := pod.DeletionTimestamp.Add(after).Sub(now)
	return left <= 0, max(0, left)
}

// straggler returns a pod that keeps a node from being drained, or nil.
func (p policy) straggler(target Target, residents []resident) *corev1.Pod {
	for _, r := range target.leavers(residents) {
		if !terminating(r.pod) || p.awaitsEnd(target.Node, r.pod) {
			return r.pod
		}
	}
	return nil
}

func terminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

func key(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func refer(pod *corev1.Pod) Pod { return Pod{Key: key(pod), UID: pod.UID} }
