package drain

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// InspectLocalVolumes refuses each pod that has a persistent volume on one of some nodes, whose machines will be given up,
// unless the plan accepts the loss.
func (d *Drain) InspectLocalVolumes(ctx context.Context, nodes []*corev1.Node, preview *rollout.Preview) error {
	claimants, err := d.claimantsOn(ctx, nodes)
	if len(claimants) == 0 || err != nil {
		return err
	}
	missing, err := d.cluster.Missing(ctx, kube.Need{Verbs: "list watch", Resource: "persistentvolumes"})
	if len(missing) > 0 || err != nil {
		preview.Problems = append(preview.Problems, missing...)
		return err
	}
	for _, c := range claimants {
		volumes, err := AnchoredVolumes(ctx, d.cluster, c.pod)
		if err != nil {
			return err
		}
		d.policy.inspectLocalVolume(c, volumes, preview)
	}
	return nil
}

// A claimant is a pod with a persistent volume claim, and its node.
type claimant struct {
	pod  *corev1.Pod
	node *corev1.Node
}

func (d *Drain) claimantsOn(ctx context.Context, nodes []*corev1.Node) (claimants []claimant, err error) {
	isClaim := func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil }
	for _, node := range nodes {
		tenants, err := d.Tenants(ctx, node.Name)
		if err != nil {
			return nil, err
		}
		for _, pod := range tenants {
			if slices.ContainsFunc(pod.Spec.Volumes, isClaim) {
				claimants = append(claimants, claimant{pod, node})
			}
		}
	}
	return claimants, nil
}

func (p policy) inspectLocalVolume(c claimant, volumes []*corev1.PersistentVolume, preview *rollout.Preview) {
	local := slices.IndexFunc(volumes, func(v *corev1.PersistentVolume) bool { return IsLocal(v, c.node) })
	if local < 0 {
		return
	}
	loss := fmt.Sprintf("pod %s would lose the data in its volume %s, which goes with node %s", key(c.pod), volumes[local].Name, c.node.Name)
	if p.allows(c.pod).DeleteLocalVolumeData {
		preview.Warn("%s, as %s accepts", loss, deleteLocalVolumeData)
		return
	}
	preview.Refuse("%s; move the data first, or %s", loss, adviseException(c.pod, deleteLocalVolumeData))
}

// IsLocal reports whether a volume is out of reach of a node that differs from this one only by its name.
func IsLocal(v *corev1.PersistentVolume, node *corev1.Node) bool {
	twin := maps.Clone(node.Labels)
	maps.DeleteFunc(twin, func(key, value string) bool { return key == corev1.LabelHostname || value == node.Name })
	return volume.CheckNodeAffinity(v, twin) != nil
}

// AnchoredVolumes returns the persistent volumes of a pod that only some nodes can reach. Those of an ephemeral volume are
// left out, since the pod's successor gets its own.
func AnchoredVolumes(ctx context.Context, cluster *kube.Cluster, pod *corev1.Pod) (anchored []*corev1.PersistentVolume, err error) {
	for _, source := range pod.Spec.Volumes {
		if source.PersistentVolumeClaim == nil {
			continue
		}
		bound, err := volumeOf(ctx, cluster, pod.Namespace+"/"+source.PersistentVolumeClaim.ClaimName)
		if err != nil {
			return nil, err
		}
		if bound != nil && bound.Spec.NodeAffinity != nil {
			anchored = append(anchored, bound)
		}
	}
	return anchored, nil
}

// volumeOf returns the volume that is bound to a claim, or nil.
func volumeOf(ctx context.Context, cluster *kube.Cluster, claimKey string) (*corev1.PersistentVolume, error) {
	resource := corev1.SchemeGroupVersion.WithResource
	claim, err := kube.Builtin[*corev1.PersistentVolumeClaim](cluster, resource("persistentvolumeclaims"), "").Get(ctx, claimKey)
	if claim == nil {
		return nil, err
	}
	return kube.Builtin[*corev1.PersistentVolume](cluster, resource("persistentvolumes"), "").Get(ctx, claim.Spec.VolumeName)
}
