package kube

import (
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"stagger.dev/stagger/activities/kube/cache"
)

// Builtin returns the cache of a resource whose objects client-go decodes into T.
func Builtin[T cache.Object](c *Cluster, resource schema.GroupVersionResource, namespace string) cache.Cache[T] {
	return cache.Of[T](c.mirrors, cache.Scope{Resource: resource, Namespace: namespace})
}

// Custom returns the cache of any resource, through the dynamic client. If the cluster doesn't serve the resource, a read
// fails permanently, with an error of which apierrors.IsNotFound holds.
func (c *Cluster) Custom(resource schema.GroupVersionResource, namespace string) cache.Cache[*unstructured.Unstructured] {
	return cache.Of[*unstructured.Unstructured](c.mirrors, cache.Scope{Resource: resource, Namespace: namespace, Dynamic: true})
}

// Pods returns a cache of pods. They lack managedFields, spread constraints and, once scheduled, affinity. Their
// containers have only a name, image, command, args, ports and restart policy, and their statuses no IDs. Their
// volumes are only those that hold data.
func (c *Cluster) Pods(namespace string) cache.Cache[*corev1.Pod] {
	return Builtin[*corev1.Pod](c, corev1.SchemeGroupVersion.WithResource("pods"), namespace)
}

// Nodes returns the cache of nodes. They lack managedFields and the list of images.
func (c *Cluster) Nodes() cache.Cache[*corev1.Node] {
	return Builtin[*corev1.Node](c, corev1.SchemeGroupVersion.WithResource("nodes"), "")
}

// StatefulSets returns a cache of StatefulSets.
func (c *Cluster) StatefulSets(namespace string) cache.Cache[*appsv1.StatefulSet] {
	return Builtin[*appsv1.StatefulSet](c, appsv1.SchemeGroupVersion.WithResource("statefulsets"), namespace)
}

// Deployments returns a cache of Deployments.
func (c *Cluster) Deployments(namespace string) cache.Cache[*appsv1.Deployment] {
	return Builtin[*appsv1.Deployment](c, appsv1.SchemeGroupVersion.WithResource("deployments"), namespace)
}

// ReplicaSets returns a cache of ReplicaSets. They lack managedFields.
func (c *Cluster) ReplicaSets(namespace string) cache.Cache[*appsv1.ReplicaSet] {
	return Builtin[*appsv1.ReplicaSet](c, appsv1.SchemeGroupVersion.WithResource("replicasets"), namespace)
}

// DaemonSets returns a cache of DaemonSets.
func (c *Cluster) DaemonSets(namespace string) cache.Cache[*appsv1.DaemonSet] {
	return Builtin[*appsv1.DaemonSet](c, appsv1.SchemeGroupVersion.WithResource("daemonsets"), namespace)
}

// DisruptionBudgets returns a cache of PodDisruptionBudgets. Budgets says what they allow.
func (c *Cluster) DisruptionBudgets(namespace string) cache.Cache[*policyv1.PodDisruptionBudget] {
	return Builtin[*policyv1.PodDisruptionBudget](c, policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"), namespace)
}

// Leases returns a cache of Leases.
func (c *Cluster) Leases(namespace string) cache.Cache[*coordinationv1.Lease] {
	return Builtin[*coordinationv1.Lease](c, coordinationv1.SchemeGroupVersion.WithResource("leases"), namespace)
}
