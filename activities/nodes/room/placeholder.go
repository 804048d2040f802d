package room

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/resource"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/pool"
)

const (
	// ownerLabel is on every placeholder. Its value is that of the tier's other marks.
	ownerLabel = "stagger.dev/room-for"
	// nodeAnnotation names the node that is to be drained, and podAnnotation the UID of the pod that needs the room.
	nodeAnnotation = "stagger.dev/node"
	podAnnotation  = "stagger.dev/pod"
	// aimAnnotation is Demand.aim as it was when the placeholder was made.
	aimAnnotation = "stagger.dev/aim"
	// familyLabel is the same on the placeholders of one controller's pods.
	familyLabel = "stagger.dev/family"
	// lifetime ends a placeholder that a terminated rollout has left, which would otherwise keep a machine for ever.
	lifetime = 6 * time.Hour
)

// A Placeholder is a pod that does nothing, and holds room for another.
type Placeholder struct{ *corev1.Pod }

// From names the node whose drain it is for.
func (p Placeholder) From() string { return p.Annotations[nodeAnnotation] }

// witness is the tenant of the placeholder that stands for no pod. See Demand.Witness.
const witness types.UID = "none"

// tenant is the UID of the pod that it stands for.
func (p Placeholder) tenant() types.UID { return types.UID(p.Annotations[podAnnotation]) }

// Taken reports whether a kubelet has accepted the placeholder and given it a network. Its image comes after that, and
// need not be had: a cluster may have no way to it.
func (p Placeholder) Taken() bool {
	lacksOnlyImage := func(status corev1.ContainerStatus) bool {
		waiting := status.State.Waiting
		return waiting != nil && slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull"}, waiting.Reason)
	}
	return p.Status.Phase == corev1.PodRunning || slices.ContainsFunc(p.Status.ContainerStatuses, lacksOnlyImage)
}

// placeholderFor returns a pod that asks the scheduler for what a tenant needs. It has none of the tenant's labels, so that
// nothing takes it for one of the workload's. The tenant must be whole, as cached pods are not. anchored says that it has a
// volume which only some nodes can reach.
func (r *Room) placeholderFor(tenant *corev1.Pod, demand Demand, anchored bool) *corev1.Pod {
	const nobody = 65535
	from := demand.Node.Name
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: kube.ObjectName("stagger-room", from+"/"+string(tenant.UID)+"/"+r.owner),
			Labels: map[string]string{
				ownerLabel: r.owner, familyLabel: familyOf(tenant), kube.ManagedByLabel: kube.FieldManager,
				drain.ActionLabel: drain.PlaceholderComponent,
			},
			Annotations: map[string]string{
				nodeAnnotation: from, podAnnotation: string(tenant.UID), aimAnnotation: demand.aim(), kube.RolloutAnnotation: r.rollout,
				// These keep an autoscaler from removing a node that has nothing else to do yet.
				pool.DoNotDisruptAnnotation:                      "true",
				"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
			},
		},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{
				Name: "placeholder", Image: r.settings.Image, Resources: needsOf(tenant),
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
			NodeSelector: tenant.Spec.NodeSelector,
			Tolerations:  tolerationsFor(tenant, demand),
			Affinity:     &corev1.Affinity{NodeAffinity: nodesFor(tenant, demand, anchored), PodAntiAffinity: hostAntiAffinity(tenant)},
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), RunAsUser: new(int64(nobody)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			TerminationGracePeriodSeconds: new(int64(0)),
			ActiveDeadlineSeconds:         new(int64(lifetime.Seconds())),
		},
	}
}

// anyPodOf returns the tenant of a demand's witness. It needs nothing.
func anyPodOf(demand Demand) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: witness}, Spec: corev1.PodSpec{Tolerations: usualTolerations(demand)}}
}

// usualTolerations put up with the taints of the old node, and with those that a new one may have.
func usualTolerations(demand Demand) (tolerations []corev1.Toleration) {
	keys := slices.Clone(demand.Taints)
	for _, taint := range demand.Node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && taint.Key != corev1.TaintNodeUnschedulable {
			keys = append(keys, taint.Key)
		}
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		tolerations = append(tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
	return tolerations
}

// tolerationsFor returns a tenant's tolerations, less any that would let a placeholder onto a cordoned node.
func tolerationsFor(tenant *corev1.Pod, demand Demand) (tolerations []corev1.Toleration) {
	for _, toleration := range tenant.Spec.Tolerations {
		switch toleration.Key {
		case "":
			tolerations = append(tolerations, usualTolerations(demand)...)
		case corev1.TaintNodeUnschedulable:
		default:
			tolerations = append(tolerations, toleration)
		}
	}
	return tolerations
}

// needsOf sums up a pod's requests. Kubernetes wants an equal limit for all that can't be overcommitted, such as a GPU.
func needsOf(pod *corev1.Pod) corev1.ResourceRequirements {
	requests := resource.PodRequests(pod, resource.PodResourcesOptions{})
	limits := maps.Clone(requests)
	delete(limits, corev1.ResourceCPU)
	delete(limits, corev1.ResourceMemory)
	delete(limits, corev1.ResourceEphemeralStorage)
	return corev1.ResourceRequirements{Requests: requests, Limits: limits}
}
