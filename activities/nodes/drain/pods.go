package drain

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// ActionLabel has the value ActionComponent on the pod of a node action, which a drain leaves where it is.
const (
	ActionLabel     = "app.kubernetes.io/component"
	ActionComponent = "stagger-node-action"
)

// stays reports whether a pod belongs to its node, or has nothing left to stop.
func stays(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror || kube.Finished(pod) || pod.Labels[ActionLabel] == ActionComponent
}

// evictable reports whether a drain takes the pod off its node.
func (d *Drain) evictable(ctx context.Context, pod *corev1.Pod) (bool, error) {
	owner := metav1.GetControllerOf(pod)
	if stays(pod) || owner == nil || owner.Kind != "DaemonSet" {
		return !stays(pod), nil
	}
	if owner.APIVersion != "apps/v1" {
		return false, nil
	}
	set, err := d.cluster.DaemonSets("").Get(ctx, pod.Namespace+"/"+owner.Name)
	return set == nil && err == nil, err
}

// leaves is evictable, less the pods that came back after their eviction. Evicting those again would never end.
func (d *Drain) leaves(ctx context.Context, target Target, pod *corev1.Pod) (bool, error) {
	if evictable, err := d.evictable(ctx, pod); !evictable {
		return false, err
	}
	clings, err := d.clings(ctx, pod)
	return !clings || slices.Contains(target.Clinging, pod.UID), err
}

// clings reports whether a cordon can't keep the pod's successor off the node.
func (d *Drain) clings(ctx context.Context, pod *corev1.Pod) (bool, error) {
	if slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	}) {
		return true, nil
	}
	owner, err := ownerOf(ctx, d.cluster, pod)
	return owner.template != nil && owner.template.Spec.NodeName != "", err
}

// obstacle says why the plan doesn't allow a pod's eviction.
func (d *Drain) obstacle(pod *corev1.Pod) *rollout.Failure {
	owner := metav1.GetControllerOf(pod)
	// The pod of a DaemonSet comes this far only if the DaemonSet is gone.
	if (owner == nil || owner.Kind == "DaemonSet") && !d.policy.DeleteUnmanagedPods {
		return rollout.Fail("pod "+key(pod),
			"has no controller, so nothing would replace it; remove it from node %s, or set drain.deleteUnmanagedPods", pod.Spec.NodeName)
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.EmptyDir != nil && !d.policy.DeleteEmptyDirData {
			return rollout.Fail("pod "+key(pod),
				"would lose the data in its emptyDir volume %s; move it off node %s, or set drain.deleteEmptyDirData", volume.Name, pod.Spec.NodeName)
		}
	}
	return nil
}

// Before is what to remember of a node before it is cordoned.
type Before struct {
	// Clinging lists the pods whose successors may come back to the node. Each is evicted, and its successor is not.
	Clinging []types.UID `json:"clinging,omitempty"`
	// Workloads are those that the drain disturbs.
	Workloads []Workload `json:"workloads,omitempty"`
}

// Remember looks at a node that is about to be cordoned.
func (d *Drain) Remember(ctx context.Context, node string) (Before, error) {
	var before Before
	pods, err := d.evictablePods(ctx, node)
	if err != nil {
		return before, err
	}
	for _, pod := range pods {
		if clings, err := d.clings(ctx, pod); err != nil {
			return before, err
		} else if clings {
			before.Clinging = append(before.Clinging, pod.UID)
		}
	}
	before.Workloads, err = d.workloadsOf(ctx, pods)
	return before, err
}

// Idle reports whether a node has no pod that a drain would take.
func (d *Drain) Idle(ctx context.Context, node string) (bool, error) {
	pods, err := d.evictablePods(ctx, node)
	return len(pods) == 0 && err == nil, err
}

func (d *Drain) evictablePods(ctx context.Context, node string) ([]*corev1.Pod, error) {
	all, err := d.cluster.Pods("").OnNode(ctx, node)
	var pods []*corev1.Pod
	for _, pod := range all {
		if evictable, err := d.evictable(ctx, pod); err != nil {
			return nil, err
		} else if evictable {
			pods = append(pods, pod)
		}
	}
	return pods, err
}

// awaitDetach waits for the volumes of the pods that left. One that goes down with its node can take six minutes to
// attach elsewhere.
func (d *Drain) awaitDetach(ctx context.Context, node string, staying []*corev1.Pod) (string, error) {
	attachments, err := kube.Builtin[*storagev1.VolumeAttachment](d.cluster, storagev1.SchemeGroupVersion.WithResource("volumeattachments"), "").OnNode(ctx, node)
	if err != nil {
		return "", err
	}
	for _, attachment := range attachments {
		volume := attachment.Spec.Source.PersistentVolumeName
		if volume == nil {
			continue
		}
		if used, err := d.uses(ctx, staying, *volume); err != nil || !used {
			return "volume " + *volume + " to detach from " + node, err
		}
	}
	return "", nil
}

func (d *Drain) uses(ctx context.Context, pods []*corev1.Pod, persistentVolume string) (bool, error) {
	claims := kube.Builtin[*corev1.PersistentVolumeClaim](d.cluster, corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), "")
	for _, pod := range pods {
		for _, volume := range pod.Spec.Volumes {
			name := pod.Name + "-" + volume.Name
			if volume.PersistentVolumeClaim != nil {
				name = volume.PersistentVolumeClaim.ClaimName
			} else if volume.Ephemeral == nil {
				continue
			}
			claim, err := claims.Get(ctx, pod.Namespace+"/"+name)
			if err != nil || claim != nil && claim.Spec.VolumeName == persistentVolume && !kube.Finished(pod) {
				return err == nil, err
			}
		}
	}
	return false, nil
}
