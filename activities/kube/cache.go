package kube

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// Object is a pointer to a Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Cache reads one resource in one namespace, or with the namespace "" in all. It is a cheap handle: the watch behind it
// is shared, starts at the first read and stops after some minutes without one. It needs `list` and `watch`.
//
// A read shows every write that succeeded through the same Cluster before it, and fails while the watch is broken. Lists
// are sorted by namespace and name. The objects are shared, so never change one. Pods, nodes and ReplicaSets are trimmed,
// so never send one back in an update: patch it.
type Cache[T Object] struct {
	cluster *Cluster
	scope   scope
}

// Builtin returns the cache of a resource whose objects client-go decodes into T.
func Builtin[T Object](c *Cluster, resource schema.GroupVersionResource, namespace string) Cache[T] {
	return Cache[T]{c, scope{resource: resource, namespace: namespace}}
}

// Custom returns the cache of any resource, through the dynamic client. If the cluster doesn't serve the resource, a read
// fails permanently, with an error of which apierrors.IsNotFound holds.
func (c *Cluster) Custom(resource schema.GroupVersionResource, namespace string) Cache[*unstructured.Unstructured] {
	return Cache[*unstructured.Unstructured]{c, scope{resource: resource, namespace: namespace, dynamic: true}}
}

// Pods returns a cache of pods. They lack managedFields, spread constraints and, once scheduled, affinity. Their
// containers have only a name, image, command, args, ports and restart policy, and their statuses no IDs. Their
// volumes are only those that hold data.
func (c *Cluster) Pods(namespace string) Cache[*corev1.Pod] {
	return Builtin[*corev1.Pod](c, corev1.SchemeGroupVersion.WithResource("pods"), namespace)
}

// Nodes returns the cache of nodes. They lack managedFields and the list of images.
func (c *Cluster) Nodes() Cache[*corev1.Node] {
	return Builtin[*corev1.Node](c, corev1.SchemeGroupVersion.WithResource("nodes"), "")
}

// StatefulSets returns a cache of StatefulSets.
func (c *Cluster) StatefulSets(namespace string) Cache[*appsv1.StatefulSet] {
	return Builtin[*appsv1.StatefulSet](c, appsv1.SchemeGroupVersion.WithResource("statefulsets"), namespace)
}

// Deployments returns a cache of Deployments.
func (c *Cluster) Deployments(namespace string) Cache[*appsv1.Deployment] {
	return Builtin[*appsv1.Deployment](c, appsv1.SchemeGroupVersion.WithResource("deployments"), namespace)
}

// ReplicaSets returns a cache of ReplicaSets. They lack managedFields.
func (c *Cluster) ReplicaSets(namespace string) Cache[*appsv1.ReplicaSet] {
	return Builtin[*appsv1.ReplicaSet](c, appsv1.SchemeGroupVersion.WithResource("replicasets"), namespace)
}

// DaemonSets returns a cache of DaemonSets.
func (c *Cluster) DaemonSets(namespace string) Cache[*appsv1.DaemonSet] {
	return Builtin[*appsv1.DaemonSet](c, appsv1.SchemeGroupVersion.WithResource("daemonsets"), namespace)
}

// DisruptionBudgets returns a cache of PodDisruptionBudgets. Budgets says what they allow.
func (c *Cluster) DisruptionBudgets(namespace string) Cache[*policyv1.PodDisruptionBudget] {
	return Builtin[*policyv1.PodDisruptionBudget](c, policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"), namespace)
}

// Leases returns a cache of Leases.
func (c *Cluster) Leases(namespace string) Cache[*coordinationv1.Lease] {
	return Builtin[*coordinationv1.Lease](c, coordinationv1.SchemeGroupVersion.WithResource("leases"), namespace)
}

// Only returns a cache with a watch of its own, for the objects that match a label selector. Use it where the others are
// many, large or restless; Select shares the watch.
func (c Cache[T]) Only(selector string) Cache[T] {
	c.scope.selector = selector
	return c
}

// Get returns the object of that name, or nil. In a cache of all namespaces the name is "NAMESPACE/NAME".
func (c Cache[T]) Get(ctx context.Context, name string) (T, error) {
	var object T
	err := c.read(ctx, func(store cache.Indexer) {
		if item, found, _ := store.GetByKey(cache.NewObjectName(c.scope.namespace, name).String()); found {
			object = item.(T)
		}
	})
	return object, err
}

// List returns every object.
func (c Cache[T]) List(ctx context.Context) ([]T, error) {
	objects, err := derive(ctx, c, extract{index: everything}, func(store cache.Indexer) []T { return sorted[T](store.List()) })
	return slices.Clone(objects), err
}

// ByName returns every object, under the name that Get takes. The map is shared, so never change it.
func (c Cache[T]) ByName(ctx context.Context) (map[string]T, error) {
	return derive(ctx, c, extract{index: byName}, func(store cache.Indexer) map[string]T {
		items := store.List()
		named := make(map[string]T, len(items))
		for _, item := range items {
			object := item.(T)
			name := cache.MetaObjectToName(object)
			if c.scope.namespace != "" {
				name.Namespace = ""
			}
			named[name.String()] = object
		}
		return named
	})
}

// Select returns the objects whose labels match.
func (c Cache[T]) Select(ctx context.Context, selector labels.Selector) ([]T, error) {
	var items []any
	err := c.read(ctx, func(store cache.Indexer) { items = store.List() })
	return sorted[T](slices.DeleteFunc(items, func(item any) bool { return !selector.Matches(labels.Set(item.(T).GetLabels())) })), err
}

// OwnedBy returns the objects whose controller has the UID.
func (c Cache[T]) OwnedBy(ctx context.Context, controller types.UID) ([]T, error) {
	return c.indexed(ctx, byController, string(controller))
}

// OnNode returns the pods or the volume attachments of a node. For any other resource it returns nothing.
func (c Cache[T]) OnNode(ctx context.Context, node string) ([]T, error) {
	return c.indexed(ctx, byNode, node)
}

// awaitVersion returns once the cache shows an object of its own at a resourceVersion, or later. It is for a write that
// another worker may have made, or an object that was read live.
func (c Cache[T]) awaitVersion(ctx context.Context, resourceVersion string) error {
	m, err := c.cluster.mirrors.open(c.cluster, c.scope)
	if err != nil {
		return err
	}
	m.raiseFloor(parseVersion(resourceVersion))
	return m.read(ctx, func(cache.Indexer) {})
}

// Refresh returns once the cache is as fresh as the API server was at the call. It lists the resource again, so keep it
// for rare verdicts, such as that a tier is done or that an unconfirmed move never began.
func (c Cache[T]) Refresh(ctx context.Context) error {
	m, err := c.cluster.mirrors.open(c.cluster, c.scope)
	if err != nil {
		return err
	}
	m.askForList()
	return m.read(ctx, func(cache.Indexer) {})
}

func (c Cache[T]) indexed(ctx context.Context, index, value string) ([]T, error) {
	objects, err := derive(ctx, c, extract{index, value}, func(store cache.Indexer) []T {
		items, _ := store.ByIndex(index, value)
		return sorted[T](items)
	})
	return slices.Clone(objects), err
}

func (c Cache[T]) read(ctx context.Context, view func(cache.Indexer)) error {
	m, err := c.cluster.mirrors.open(c.cluster, c.scope)
	if err != nil {
		return err
	}
	return m.read(ctx, view)
}

func sorted[T Object](items []any) []T {
	objects := make([]T, len(items))
	for i, item := range items {
		objects[i] = item.(T)
	}
	slices.SortFunc(objects, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects
}
