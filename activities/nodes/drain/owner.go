package drain

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
)

const (
	kindDeployment  = "Deployment"
	kindReplicaSet  = "ReplicaSet"
	kindStatefulSet = "StatefulSet"
)

// An owner is the controller that keeps a pod's workload at its size. Of a kind that Kubernetes doesn't have built
// in, only the name is known.
type owner struct {
	kind, namespace, name string
	uid                   types.UID

	template        *corev1.PodTemplateSpec
	replicas        int
	minReadySeconds int32
	deployment      *appsv1.Deployment
}

// ownerOf returns the zero value for a pod with no controller, or whose controller is gone.
func ownerOf(ctx context.Context, cluster *kube.Cluster, pod *corev1.Pod) (owner, error) {
	reference := metav1.GetControllerOf(pod)
	switch {
	case reference == nil:
		return owner{}, nil
	case reference.APIVersion != "apps/v1":
		return owner{kind: reference.Kind, namespace: pod.Namespace, name: reference.Name, uid: reference.UID}, nil
	case reference.Kind == kindReplicaSet:
		set, err := cluster.ReplicaSets("").Get(ctx, pod.Namespace+"/"+reference.Name)
		if set == nil {
			return owner{}, err
		}
		if above := metav1.GetControllerOf(set); above != nil && above.Kind == kindDeployment {
			reference = above
		}
	}
	return findOwner(ctx, cluster, reference.Kind, pod.Namespace, reference.Name)
}

func findOwner(ctx context.Context, cluster *kube.Cluster, kind, namespace, name string) (owner, error) {
	o, key := owner{kind: kind, namespace: namespace, name: name}, namespace+"/"+name
	switch kind {
	case kindDeployment:
		w, err := cluster.Deployments("").Get(ctx, key)
		if w == nil {
			return owner{}, err
		}
		return deploymentOwner(w), nil
	case kindReplicaSet:
		w, err := cluster.ReplicaSets("").Get(ctx, key)
		if w == nil {
			return owner{}, err
		}
		o.uid, o.template, o.replicas, o.minReadySeconds = w.UID, &w.Spec.Template, int(*w.Spec.Replicas), w.Spec.MinReadySeconds
	case kindStatefulSet:
		w, err := cluster.StatefulSets("").Get(ctx, key)
		if w == nil {
			return owner{}, err
		}
		o.uid, o.template, o.replicas, o.minReadySeconds = w.UID, &w.Spec.Template, int(*w.Spec.Replicas), w.Spec.MinReadySeconds
	default:
		return owner{}, nil
	}
	return o, nil
}

func deploymentOwner(d *appsv1.Deployment) owner {
	return owner{
		kind: kindDeployment, namespace: d.Namespace, name: d.Name, uid: d.UID,
		template: &d.Spec.Template, replicas: int(*d.Spec.Replicas), minReadySeconds: d.Spec.MinReadySeconds, deployment: d,
	}
}

// pods returns the owner's pods that have not finished.
func (o owner) pods(ctx context.Context, cluster *kube.Cluster) ([]*corev1.Pod, error) {
	controllers := []types.UID{o.uid}
	if o.deployment != nil {
		sets, err := cluster.ReplicaSets("").OwnedBy(ctx, o.uid)
		if err != nil {
			return nil, err
		}
		for _, set := range sets {
			controllers = append(controllers, set.UID)
		}
	}
	var pods []*corev1.Pod
	for _, controller := range controllers {
		owned, err := cluster.Pods("").OwnedBy(ctx, controller)
		if err != nil {
			return nil, err
		}
		for _, pod := range owned {
			if !kube.Finished(pod) {
				pods = append(pods, pod)
			}
		}
	}
	return pods, nil
}

func (o owner) String() string { return o.kind + " " + o.namespace + "/" + o.name }
