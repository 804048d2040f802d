// Package apps judges StatefulSets, Deployments and DaemonSets from their pods, and words changes to their templates.
// Status counters are never trusted: they lag, they count terminating pods, and under OnDelete some never move.
//
// Begin with State, which is a workload with its pods. Inspect (read.go) reads the caches, and leaves the rest to Judge,
// a function of plain data and the time. The rules of each kind are in statefulset.go, deployment.go and daemonset.go.
package apps

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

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

// ContenderLabel marks the Deployment that is a canary, its pods and the Services of both sides. It has that Deployment's name.
const ContenderLabel = "stagger.dev/contender"

// Workload is what the three kinds have in common. It points into a shared cache, so never change it.
type Workload struct {
	// Object is a *appsv1.StatefulSet, a *appsv1.Deployment or a *appsv1.DaemonSet.
	Object   cache.Object
	Target   changes.Target
	Template *corev1.PodTemplateSpec
	// Strategy is the workload's own, whatever its Restraint.
	Strategy        string
	MinReadySeconds int32

	observedGeneration int64
}

// Target names a workload of one of the three kinds.
func Target(kind, namespace, name string) changes.Target {
	return changes.Target{
		Group: appsv1.GroupName, Version: "v1", Resource: strings.ToLower(kind) + "s", Kind: kind, Namespace: namespace, Name: name,
	}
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
	knownKind := target.Kind == StatefulSet || target.Kind == Deployment || target.Kind == DaemonSet
	return target.Group == appsv1.GroupName && knownKind
}

// Of wraps a typed object. It returns nil for one that is nil or no workload.
func Of(object cache.Object) *Workload {
	switch typed := object.(type) {
	case *appsv1.StatefulSet:
		return ofStatefulSet(typed)
	case *appsv1.Deployment:
		return ofDeployment(typed)
	case *appsv1.DaemonSet:
		return ofDaemonSet(typed)
	}
	return nil
}

// Decode is Of for an unstructured workload, such as the result of a dry run.
func Decode(object *unstructured.Unstructured) (*Workload, error) {
	var typed cache.Object
	switch object.GetKind() {
	case StatefulSet:
		typed = &appsv1.StatefulSet{}
	case Deployment:
		typed = &appsv1.Deployment{}
	case DaemonSet:
		typed = &appsv1.DaemonSet{}
	default:
		return nil, fmt.Errorf("%s %s is no workload", object.GetKind(), object.GetName())
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed)
	return Of(typed), err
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
		anotherZone := zone != "" && only != zone
		if only == "" || anotherZone {
			return ""
		}
		zone = only
	}
	return zone
}

// requiredTerms returns the alternatives of a required node affinity.
func requiredTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	return nil
}

// soleValue returns the one value that the requirements allow for a key, or "".
func soleValue(requirements []corev1.NodeSelectorRequirement, key string) string {
	for _, r := range requirements {
		if r.Key == key && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
			return r.Values[0]
		}
	}
	return ""
}
