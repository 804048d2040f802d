package room

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/volume"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// Inspect adds to a preview the pods of some demands, at least one, for which their destination could never have room. It also tries the
// placeholders of one node as dry runs.
func (r *Room) Inspect(ctx context.Context, poolName string, demands []Demand, preview *rollout.Preview) error {
	for _, demand := range demands {
		for _, tenant := range demand.Tenants {
			volumes, err := r.anchoredVolumes(ctx, tenant)
			if err != nil {
				return err
			}
			inspectTenant(poolName, demand, tenant, volumes, preview)
		}
	}
	fullest := slices.MaxFunc(demands, func(a, b Demand) int { return len(a.Tenants) - len(b.Tenants) })
	return kube.RefuseIfPermanent(preview, r.try(ctx, fullest))
}

// try makes a demand's placeholders as dry runs, up to the first that is refused.
func (r *Room) try(ctx context.Context, demand Demand) error {
	tenants, err := r.wholeTenants(ctx, demand.Node.Name, demand.wanted())
	for _, tenant := range append(tenants, anyPodOf(demand)) {
		if err == nil {
			err = r.create(ctx, demand, tenant, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		}
	}
	return err
}

// HasLocalVolume reports whether one of a node's tenants has a volume that no other node can reach.
func (r *Room) HasLocalVolume(ctx context.Context, node *corev1.Node, tenants []*corev1.Pod) (bool, error) {
	for _, tenant := range tenants {
		volumes, err := r.anchoredVolumes(ctx, tenant)
		if err != nil || slices.ContainsFunc(volumes, func(v *corev1.PersistentVolume) bool { return isLocal(v, node) }) {
			return err == nil, err
		}
	}
	return false, nil
}

// inspectTenant judges one pod. volumes are those of its own that only some nodes can reach.
func inspectTenant(poolName string, demand Demand, tenant *corev1.Pod, volumes []*corev1.PersistentVolume, preview *rollout.Preview) {
	node, destination := demand.Node, demand.Destination
	pod := "pod " + tenant.Namespace + "/" + tenant.Name
	zone := node.Labels[corev1.LabelTopologyZone]
	local := slices.IndexFunc(volumes, func(v *corev1.PersistentVolume) bool { return isLocal(v, node) })
	switch key := contradiction(tenant, destination.Selector); {
	case key != "":
		preview.Refuse("%s: %s selects nodes with %s=%s, so it can't run on those with %s; change its nodeSelector first",
			poolName, pod, key, tenant.Spec.NodeSelector[key], destination.Selector)
	case local >= 0 && destination.OldNodesStay:
		preview.Refuse("%s: %s has the volume %s, which only node %s can reach; move its data first, or narrow the selector",
			poolName, pod, volumes[local].Name, node.Name)
	case local >= 0:
		preview.Warn("%s: %s has the volume %s, which goes with node %s", poolName, pod, volumes[local].Name, node.Name)
	case destination.Serves(zone):
	case len(volumes) > 0:
		preview.Refuse("%s: the volume %s of %s is bound to zone %s, which the new nodes don't serve; %s",
			poolName, volumes[0].Name, pod, zone, destination.Advice)
	default:
		preview.Warn("%s: the new nodes don't serve zone %s, so its pods go to other zones; %s", poolName, zone, destination.Advice)
	}
}

// contradiction returns a key of a pod's nodeSelector whose value a selector rules out, or "".
func contradiction(pod *corev1.Pod, selector labels.Selector) string {
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		_, named := pod.Spec.NodeSelector[requirement.Key()]
		if named && !requirement.Matches(labels.Set(pod.Spec.NodeSelector)) {
			return requirement.Key()
		}
	}
	return ""
}

// isLocal reports whether a volume is out of reach of a node that differs from this one only by its name.
func isLocal(v *corev1.PersistentVolume, node *corev1.Node) bool {
	twin := maps.Clone(node.Labels)
	maps.DeleteFunc(twin, func(key, value string) bool { return key == corev1.LabelHostname || value == node.Name })
	return volume.CheckNodeAffinity(v, twin) != nil
}

// anchoredVolumes returns the persistent volumes of a pod that only some nodes can reach. Those of an ephemeral volume are
// left out, since the pod's successor gets its own.
func (r *Room) anchoredVolumes(ctx context.Context, pod *corev1.Pod) (anchored []*corev1.PersistentVolume, err error) {
	for _, source := range pod.Spec.Volumes {
		if source.PersistentVolumeClaim == nil {
			continue
		}
		bound, err := r.volumeOf(ctx, pod.Namespace+"/"+source.PersistentVolumeClaim.ClaimName)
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
func (r *Room) volumeOf(ctx context.Context, claimKey string) (*corev1.PersistentVolume, error) {
	resource := corev1.SchemeGroupVersion.WithResource
	claim, err := kube.Builtin[*corev1.PersistentVolumeClaim](r.cluster, resource("persistentvolumeclaims"), "").Get(ctx, claimKey)
	if claim == nil {
		return nil, err
	}
	return kube.Builtin[*corev1.PersistentVolume](r.cluster, resource("persistentvolumes"), "").Get(ctx, claim.Spec.VolumeName)
}
