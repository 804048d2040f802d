package cache

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
)

// Object is a pointer to a Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Cache reads one resource in one namespace, or with the namespace "" in all. It is a cheap handle: the watch behind it
// is shared, starts at the first read and stops after some minutes without one. It needs `list` and `watch`.
//
// A read shows every write that succeeded through the same connection before it, and fails while the watch is broken. Lists
// are sorted by namespace and name. The objects are shared, so never change one. Pods, nodes and ReplicaSets are trimmed,
// so never send one back in an update: patch it.
type Cache[T Object] struct {
	mirrors *Mirrors
	scope   Scope
}

// Of returns the cache of a scope. T is the type that the source decodes its objects into.
func Of[T Object](mirrors *Mirrors, scope Scope) Cache[T] { return Cache[T]{mirrors, scope} }

// Only returns a cache with a watch of its own, for the objects that match a label selector. Use it where the others are
// many, large or restless; Select shares the watch.
func (c Cache[T]) Only(selector string) Cache[T] {
	c.scope.Selector = selector
	return c
}

// Get returns the object of that name, or nil. In a cache of all namespaces the name is "NAMESPACE/NAME".
func (c Cache[T]) Get(ctx context.Context, name string) (T, error) {
	var object T
	err := c.read(ctx, func(store toolscache.Indexer) {
		if item, found, _ := store.GetByKey(toolscache.NewObjectName(c.scope.Namespace, name).String()); found {
			object = item.(T)
		}
	})
	return object, err
}

// List returns every object.
func (c Cache[T]) List(ctx context.Context) ([]T, error) {
	objects, err := derive(ctx, c, extract{index: everything}, func(store toolscache.Indexer) []T { return sorted[T](store.List()) })
	return slices.Clone(objects), err
}

// ByName returns every object, under the name that Get takes. The map is shared, so never change it.
func (c Cache[T]) ByName(ctx context.Context) (map[string]T, error) {
	return derive(ctx, c, extract{index: byName}, func(store toolscache.Indexer) map[string]T {
		items := store.List()
		named := make(map[string]T, len(items))
		for _, item := range items {
			object := item.(T)
			name := toolscache.MetaObjectToName(object)
			if c.scope.Namespace != "" {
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
	err := c.read(ctx, func(store toolscache.Indexer) { items = store.List() })
	items = slices.DeleteFunc(items, func(item any) bool { return !selector.Matches(labels.Set(item.(T).GetLabels())) })
	return sorted[T](items), err
}

// OwnedBy returns the objects whose controller has the UID.
func (c Cache[T]) OwnedBy(ctx context.Context, controller types.UID) ([]T, error) {
	return c.indexed(ctx, byController, string(controller))
}

// Terminating returns the objects that have been deleted and are still there.
func (c Cache[T]) Terminating(ctx context.Context) ([]T, error) {
	return c.indexed(ctx, byTermination, byTermination)
}

// OnNode returns the pods or the volume attachments of a node. For any other resource it returns nothing.
func (c Cache[T]) OnNode(ctx context.Context, node string) ([]T, error) {
	return c.indexed(ctx, byNode, node)
}

// AwaitVersion returns once the cache shows an object of its own at a resourceVersion, or later. It is for a write that
// another worker may have made, or an object that was read live.
func (c Cache[T]) AwaitVersion(ctx context.Context, resourceVersion string) error {
	m, err := c.mirrors.open(c.scope)
	if err != nil {
		return err
	}
	m.raiseFloor(ParseVersion(resourceVersion))
	return m.read(ctx, func(toolscache.Indexer) {})
}

// Refresh returns once the cache is as fresh as the API server was at the call. It lists the resource again, so keep it
// for rare verdicts, such as that a tier is done or that an unconfirmed move never began.
func (c Cache[T]) Refresh(ctx context.Context) error {
	m, err := c.mirrors.open(c.scope)
	if err != nil {
		return err
	}
	m.askForList()
	return m.read(ctx, func(toolscache.Indexer) {})
}

func (c Cache[T]) indexed(ctx context.Context, index, value string) ([]T, error) {
	objects, err := derive(ctx, c, extract{index, value}, func(store toolscache.Indexer) []T {
		items, _ := store.ByIndex(index, value)
		return sorted[T](items)
	})
	return slices.Clone(objects), err
}

func (c Cache[T]) read(ctx context.Context, view func(toolscache.Indexer)) error {
	m, err := c.mirrors.open(c.scope)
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
