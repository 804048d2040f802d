package apps

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/activities/kube/changes"
)

// Get returns a workload from the cache, or nil.
func Get(ctx context.Context, c *kube.Cluster, target changes.Target) (*Workload, error) {
	switch target.Kind {
	case StatefulSet:
		return get(ctx, c.StatefulSets(target.Namespace), target.Name)
	case Deployment:
		return get(ctx, c.Deployments(target.Namespace), target.Name)
	default:
		return get(ctx, c.DaemonSets(target.Namespace), target.Name)
	}
}

func get[T cache.Object](ctx context.Context, from cache.Cache[T], name string) (*Workload, error) {
	object, err := from.Get(ctx, name)
	return Of(object), err
}

// Select returns the workloads of the given kinds, or with none of all three, whose own labels match: kind by kind, and
// then by name.
func Select(ctx context.Context, c *kube.Cluster, namespace string, selector labels.Selector, kinds ...string) ([]*Workload, error) {
	if len(kinds) == 0 {
		kinds = []string{StatefulSet, Deployment, DaemonSet}
	}
	var found []*Workload
	for _, kind := range kinds {
		var err error
		switch kind {
		case StatefulSet:
			found, err = appendSelected(ctx, found, c.StatefulSets(namespace), selector)
		case Deployment:
			found, err = appendSelected(ctx, found, c.Deployments(namespace), selector)
		default:
			found, err = appendSelected(ctx, found, c.DaemonSets(namespace), selector)
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

func appendSelected[T cache.Object](
	ctx context.Context, found []*Workload, from cache.Cache[T], selector labels.Selector,
) ([]*Workload, error) {
	objects, err := from.Select(ctx, selector)
	for _, object := range objects {
		found = append(found, Of(object))
	}
	return found, err
}

// Inspect reads a workload's pods from the caches, and judges them at a time. With an error, the state has no pods.
func Inspect(ctx context.Context, c *kube.Cluster, w *Workload, now time.Time) (*State, error) {
	objects, err := readObjects(ctx, c, w)
	if err != nil {
		return &State{Workload: w}, err
	}
	return Judge(w, objects, now), nil
}

func readObjects(ctx context.Context, c *kube.Cluster, w *Workload) (objects Objects, err error) {
	namespace, uid := w.Target.Namespace, w.Object.GetUID()
	owners := []types.UID{uid}
	switch w.Target.Kind {
	case Deployment:
		objects.ReplicaSets, err = c.ReplicaSets(namespace).OwnedBy(ctx, uid)
		owners = nil
		for _, set := range objects.ReplicaSets {
			owners = append(owners, set.UID)
		}
		if err == nil {
			objects.Terminating, err = c.Pods(namespace).Terminating(ctx)
		}
	case DaemonSet:
		resource := appsv1.SchemeGroupVersion.WithResource("controllerrevisions")
		objects.Revisions, err = kube.Builtin[*appsv1.ControllerRevision](c, resource, namespace).OwnedBy(ctx, uid)
	}
	if err != nil {
		return objects, err
	}

	objects.Pods = make(map[types.UID][]*corev1.Pod, len(owners))
	for _, owner := range owners {
		if objects.Pods[owner], err = c.Pods(namespace).OwnedBy(ctx, owner); err != nil {
			return objects, err
		}
	}
	if w.Target.Kind == DaemonSet {
		if objects.Nodes, err = c.Nodes().List(ctx); err != nil {
			return objects, err
		}
	}
	objects.NodesByName, err = c.Nodes().ByName(ctx)
	return objects, err
}

// Needs returns the permissions with which workloads of some kinds are inspected.
func Needs(namespace string, kinds ...string) []kube.Need {
	needs := []kube.Need{
		{Verbs: "get list watch", Resource: "pods", Namespace: namespace},
		{Verbs: "list watch", Resource: "nodes"},
	}
	for _, kind := range kinds {
		needs = append(needs, kube.Need{Verbs: "get list watch", Resource: Target(kind, "", "").Resource + ".apps", Namespace: namespace})
		switch kind {
		case Deployment:
			needs = append(needs, kube.Need{Verbs: "list watch", Resource: "replicasets.apps", Namespace: namespace})
		case DaemonSet:
			needs = append(needs, kube.Need{Verbs: "list watch", Resource: "controllerrevisions.apps", Namespace: namespace})
		}
	}
	return needs
}

// Refresh makes the caches of a namespace's pods, and of workloads of some kinds, as fresh as the API server. Call it,
// and inspect again, before a verdict that can't be taken back.
func Refresh(ctx context.Context, c *kube.Cluster, namespace string, kinds ...string) error {
	var group contain.Group
	group.Go(func() error { return c.Pods(namespace).Refresh(ctx) })
	for _, kind := range kinds {
		group.Go(func() error {
			switch kind {
			case StatefulSet:
				return c.StatefulSets(namespace).Refresh(ctx)
			case Deployment:
				return c.Deployments(namespace).Refresh(ctx)
			default:
				return c.DaemonSets(namespace).Refresh(ctx)
			}
		})
	}
	return group.Wait()
}
