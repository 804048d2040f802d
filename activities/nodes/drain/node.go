package drain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
)

// residentsOf reads the pods of a node from the cache.
func (d *Drain) residentsOf(ctx context.Context, node string) ([]resident, error) {
	pods, err := d.cluster.Pods("").OnNode(ctx, node)
	if err != nil {
		return nil, err
	}
	residents := make([]resident, len(pods))
	for i, pod := range pods {
		residents[i], err = d.readResident(ctx, pod)
		if err != nil {
			return nil, err
		}
	}
	return residents, nil
}

// evictableOn is residentsOf for only the pods that a drain would take.
func (d *Drain) evictableOn(ctx context.Context, node string) ([]resident, error) {
	residents, err := d.residentsOf(ctx, node)
	return slices.DeleteFunc(residents, func(r resident) bool { return !r.evictable() }), err
}

// readResident reads a pod's controller, as far as the drain has to know it.
func (d *Drain) readResident(ctx context.Context, pod *corev1.Pod) (resident, error) {
	found := resident{pod: pod}
	if controller := daemonSetOf(pod); controller != nil && controller.APIVersion == builtIn && !stays(pod) {
		set, err := d.cluster.DaemonSets("").Get(ctx, pod.Namespace+"/"+controller.Name)
		if err != nil {
			return resident{}, err
		}
		found.orphanedDaemon = set == nil
	}
	if !found.evictable() {
		return found, nil
	}
	var err error
	if found.wish, err = d.readWish(ctx, pod); err != nil {
		return resident{}, err
	}
	if found.owner, err = ownerOf(ctx, d.cluster, pod); err != nil {
		return resident{}, err
	}
	found.endsWithNode, err = d.stopper.endsWithNode(ctx, pod, found.owner)
	return found, err
}

// onNodeThatIsDown reports whether a pod's node is not Ready, or gone.
func onNodeThatIsDown(ctx context.Context, cluster *kube.Cluster, pod *corev1.Pod) (bool, error) {
	node, err := cluster.Nodes().Get(ctx, pod.Spec.NodeName)
	return err == nil && !kube.NodeReady(node), err
}

// Idle reports whether a node has no pod that a drain would take.
func (d *Drain) Idle(ctx context.Context, node string) (bool, error) {
	residents, err := d.evictableOn(ctx, node)
	return len(residents) == 0 && err == nil, err
}

// Confirm reads the node's pods live, and names one that has yet to leave. It closes the race with a scheduler that
// bound a pod just before the cordon, which the cache may not show yet.
func (d *Drain) Confirm(ctx context.Context, target Target) (waitsFor string, err error) {
	node := target.Node.Name
	pods, err := d.cluster.Typed.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return "", fmt.Errorf("list the pods of node %s: %w", node, err)
	}
	residents := make([]resident, len(pods.Items))
	for i := range pods.Items {
		residents[i], err = d.readResident(ctx, &pods.Items[i])
		if err != nil {
			return "", err
		}
	}
	if pod := d.policy.straggler(target, residents); pod != nil {
		return fmt.Sprintf("pod %s to leave %s", key(pod), node), nil
	}
	return "", nil
}

// awaitDetach waits for the volumes of the pods that left. One that goes down with its node can take six minutes to
// attach elsewhere.
func (d *Drain) awaitDetach(ctx context.Context, node string, staying []resident) (waitsFor string, err error) {
	resource := storagev1.SchemeGroupVersion.WithResource("volumeattachments")
	attachments, err := kube.Builtin[*storagev1.VolumeAttachment](d.cluster, resource, "").OnNode(ctx, node)
	if err != nil || len(attachments) == 0 {
		return "", err
	}
	inUse, err := d.volumesInUse(ctx, staying)
	if err != nil {
		return "", err
	}
	if volume := firstUnused(attachments, inUse); volume != "" {
		return "volume " + volume + " to detach from " + node, nil
	}
	return "", nil
}

// volumesInUse returns the names of the persistent volumes that the pods have.
func (d *Drain) volumesInUse(ctx context.Context, residents []resident) (map[string]bool, error) {
	resource := corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")
	claims := kube.Builtin[*corev1.PersistentVolumeClaim](d.cluster, resource, "")
	inUse := map[string]bool{}
	for _, r := range residents {
		for _, claimKey := range volumeClaimsOf(r.pod) {
			claim, err := claims.Get(ctx, claimKey)
			if err != nil {
				return nil, err
			}
			if claim != nil {
				inUse[claim.Spec.VolumeName] = true
			}
		}
	}
	return inUse, nil
}

// volumeClaimsOf lists the PersistentVolumeClaims that a pod uses, as namespace/name. A finished pod uses none.
func volumeClaimsOf(pod *corev1.Pod) (keys []string) {
	if kube.Finished(pod) {
		return nil
	}
	for _, volume := range pod.Spec.Volumes {
		switch {
		case volume.PersistentVolumeClaim != nil:
			keys = append(keys, pod.Namespace+"/"+volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			keys = append(keys, key(pod)+"-"+volume.Name)
		}
	}
	return keys
}

// firstUnused names a persistent volume that is attached and not in use, or returns "".
func firstUnused(attachments []*storagev1.VolumeAttachment, inUse map[string]bool) string {
	for _, attachment := range attachments {
		if volume := attachment.Spec.Source.PersistentVolumeName; volume != nil && !inUse[*volume] {
			return *volume
		}
	}
	return ""
}
