package drain

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
)

const (
	// builtIn is the API version of the controllers that Kubernetes has built in.
	builtIn    = "apps/v1"
	replicaSet = "ReplicaSet"
)

// An owner is the controller that keeps a pod's workload at its size. The zero value is none.
//
// The drain doesn't use apps.Inspect. That knows neither a bare ReplicaSet nor an operator's kinds, and would watch the
// pods of each namespace a second time, beside the drain's watch of them all. Both judge a pod by kube.Judge.
type owner struct {
	kind, namespace, name string
	uid                   types.UID

	// The rest is known only of a built-in kind.
	template        *corev1.PodTemplateSpec
	replicas        int
	minReadySeconds int32
	// deployment is set if the owner is one.
	deployment *appsv1.Deployment
}

func (o owner) exists() bool { return o.uid != "" }

func (o owner) isBuiltIn() bool { return o.template != nil }

// recreates reports whether the owner is a Deployment with the strategy Recreate.
func (o owner) recreates() bool {
	return o.deployment != nil && o.deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
}

func (o owner) String() string { return o.kind + " " + o.namespace + "/" + o.name }

// controllerOfKind returns the pod's controller if that is of a kind, in any version of an API group.
func controllerOfKind(pod *corev1.Pod, group, kind string) *metav1.OwnerReference {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil || controller.Kind != kind || !strings.HasPrefix(controller.APIVersion, group+"/") {
		return nil
	}
	return controller
}

// ownerOf reads a pod's owner. That is none for a pod with no controller, or whose controller is gone.
func ownerOf(ctx context.Context, cluster *kube.Cluster, pod *corev1.Pod) (owner, error) {
	reference := metav1.GetControllerOfNoCopy(pod)
	switch {
	case reference == nil:
		return owner{}, nil
	case reference.APIVersion != builtIn:
		return owner{kind: reference.Kind, namespace: pod.Namespace, name: reference.Name, uid: reference.UID}, nil
	case reference.Kind == replicaSet:
		set, err := cluster.ReplicaSets("").Get(ctx, pod.Namespace+"/"+reference.Name)
		if set == nil {
			return owner{}, err
		}
		if above := metav1.GetControllerOfNoCopy(set); above != nil && above.Kind == apps.Deployment {
			reference = above
		}
	}
	return findOwner(ctx, cluster, reference.Kind, pod.Namespace+"/"+reference.Name)
}

// findOwner reads an owner of a built-in kind by its namespace/name. It returns none if that is gone.
func findOwner(ctx context.Context, cluster *kube.Cluster, kind, ownerKey string) (owner, error) {
	switch kind {
	case apps.Deployment:
		deployment, err := cluster.Deployments("").Get(ctx, ownerKey)
		if deployment == nil {
			return owner{}, err
		}
		return deploymentOwner(deployment), nil
	case replicaSet:
		set, err := cluster.ReplicaSets("").Get(ctx, ownerKey)
		if set == nil {
			return owner{}, err
		}
		return builtInOwner(kind, set, &set.Spec.Template, *set.Spec.Replicas, set.Spec.MinReadySeconds), nil
	case apps.StatefulSet:
		set, err := cluster.StatefulSets("").Get(ctx, ownerKey)
		if set == nil {
			return owner{}, err
		}
		return builtInOwner(kind, set, &set.Spec.Template, *set.Spec.Replicas, set.Spec.MinReadySeconds), nil
	}
	return owner{}, nil
}

func deploymentOwner(deployment *appsv1.Deployment) owner {
	spec := &deployment.Spec
	found := builtInOwner(apps.Deployment, deployment, &spec.Template, *spec.Replicas, spec.MinReadySeconds)
	found.deployment = deployment
	return found
}

func builtInOwner(kind string, object metav1.Object, template *corev1.PodTemplateSpec, replicas, minReadySeconds int32) owner {
	return owner{
		kind:            kind,
		namespace:       object.GetNamespace(),
		name:            object.GetName(),
		uid:             object.GetUID(),
		template:        template,
		replicas:        int(replicas),
		minReadySeconds: minReadySeconds,
	}
}

// pods reads the owner's pods that have not finished.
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
