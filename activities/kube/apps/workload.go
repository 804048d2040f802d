// Package apps judges StatefulSets, Deployments and DaemonSets from their pods, and words changes to their templates.
// Status counters are never trusted: they lag, they count terminating pods, and under OnDelete some never move.
package apps

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/activities/kube/changes"
)

// The kinds of workload.
const (
	StatefulSet = "StatefulSet"
	Deployment  = "Deployment"
	DaemonSet   = "DaemonSet"
)

// The strategies of workloads.
const (
	RollingUpdate = "RollingUpdate"
	OnDelete      = "OnDelete"
	Recreate      = "Recreate"
)

// Workload is what the three kinds have in common. It points into a shared cache, so never change it.
type Workload struct {
	// Object is a *appsv1.StatefulSet, a *appsv1.Deployment or a *appsv1.DaemonSet.
	Object          cache.Object
	Target          changes.Target
	Template        *corev1.PodTemplateSpec
	Strategy        string
	MinReadySeconds int32

	observedGeneration int64
}

// Target names a workload of one of the three kinds.
func Target(kind, namespace, name string) changes.Target {
	return changes.Target{Group: appsv1.GroupName, Version: "v1", Resource: strings.ToLower(kind) + "s", Kind: kind, Namespace: namespace, Name: name}
}

// Named returns the target of a name as a decoded plan spells it: "statefulset/ingester".
func Named(namespace, name string) changes.Target {
	kind, name, _ := strings.Cut(name, "/")
	for _, known := range []string{StatefulSet, Deployment, DaemonSet} {
		if strings.EqualFold(kind, known) {
			kind = known
		}
	}
	return Target(kind, namespace, name)
}

// IsWorkload reports whether a target is of one of the three kinds.
func IsWorkload(target changes.Target) bool {
	return target.Group == appsv1.GroupName && (target.Kind == StatefulSet || target.Kind == Deployment || target.Kind == DaemonSet)
}

// Of wraps a typed object. It returns nil for one that is nil or no workload.
func Of(object cache.Object) *Workload {
	var w Workload
	var kind string
	switch o := object.(type) {
	case *appsv1.StatefulSet:
		if o != nil {
			kind, w = StatefulSet, Workload{o, w.Target, &o.Spec.Template, string(o.Spec.UpdateStrategy.Type), o.Spec.MinReadySeconds, o.Status.ObservedGeneration}
		}
	case *appsv1.Deployment:
		if o != nil {
			kind, w = Deployment, Workload{o, w.Target, &o.Spec.Template, string(o.Spec.Strategy.Type), o.Spec.MinReadySeconds, o.Status.ObservedGeneration}
		}
	case *appsv1.DaemonSet:
		if o != nil {
			kind, w = DaemonSet, Workload{o, w.Target, &o.Spec.Template, string(o.Spec.UpdateStrategy.Type), o.Spec.MinReadySeconds, o.Status.ObservedGeneration}
		}
	}
	if kind == "" {
		return nil
	}
	w.Target = Target(kind, object.GetNamespace(), object.GetName())
	return &w
}

// Decode is Of for an unstructured workload, such as the result of a dry run.
func Decode(object *unstructured.Unstructured) (*Workload, error) {
	typed := map[string]cache.Object{StatefulSet: &appsv1.StatefulSet{}, Deployment: &appsv1.Deployment{}, DaemonSet: &appsv1.DaemonSet{}}[object.GetKind()]
	if typed == nil {
		return nil, fmt.Errorf("%s %s is no workload", object.GetKind(), object.GetName())
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed)
	return Of(typed), err
}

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

func get[T cache.Object](ctx context.Context, cache cache.Cache[T], name string) (*Workload, error) {
	object, err := cache.Get(ctx, name)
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

func appendSelected[T cache.Object](ctx context.Context, found []*Workload, cache cache.Cache[T], selector labels.Selector) ([]*Workload, error) {
	objects, err := cache.Select(ctx, selector)
	for _, object := range objects {
		found = append(found, Of(object))
	}
	return found, err
}

// Ordered reports whether the workload is a StatefulSet that creates no pod while one of a lower ordinal is not ready.
func (w *Workload) Ordered() bool {
	set, ok := w.Object.(*appsv1.StatefulSet)
	return ok && set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
}

// PinnedZone returns the one value of a node label to which the template confines its pods, or "".
func (w *Workload) PinnedZone(label string) string {
	if zone := w.Template.Spec.NodeSelector[label]; zone != "" {
		return zone
	}
	var zone string
	for _, term := range requiredTerms(&w.Template.Spec) {
		only := soleValue(term.MatchExpressions, label)
		if only == "" || (zone != "" && only != zone) {
			return ""
		}
		zone = only
	}
	return zone
}

func requiredTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	return nil
}

func soleValue(requirements []corev1.NodeSelectorRequirement, key string) string {
	for _, r := range requirements {
		if r.Key == key && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
			return r.Values[0]
		}
	}
	return ""
}
