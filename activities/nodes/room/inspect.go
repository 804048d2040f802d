package room

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/rollout"
)

// Inspect adds to a preview the pods of some demands, at least one, for which their destination could never have room. It also tries the
// placeholders of one node as dry runs.
func (r *Room) Inspect(ctx context.Context, poolName string, demands []Demand, preview *rollout.Preview) error {
	for _, demand := range demands {
		for _, tenant := range demand.Tenants {
			volumes, err := drain.AnchoredVolumes(ctx, r.cluster, tenant)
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
		volumes, err := drain.AnchoredVolumes(ctx, r.cluster, tenant)
		if err != nil || slices.ContainsFunc(volumes, func(v *corev1.PersistentVolume) bool { return drain.IsLocal(v, node) }) {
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
	local := slices.IndexFunc(volumes, func(v *corev1.PersistentVolume) bool { return drain.IsLocal(v, node) })
	switch key := contradiction(tenant, destination.Selector); {
	case key != "":
		preview.Refuse("%s: %s selects nodes with %s=%s, so it can't run on those with %s; change its nodeSelector first",
			poolName, pod, key, tenant.Spec.NodeSelector[key], destination.Selector)
	case local >= 0 && destination.OldNodesStay:
		preview.Refuse("%s: %s has the volume %s, which only node %s can reach; move its data first, or narrow the selector",
			poolName, pod, volumes[local].Name, node.Name)
	case local >= 0:
		// It goes with its node, which the drain's own inspection judges.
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
