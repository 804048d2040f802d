package referee

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	statefulSet = "StatefulSet"
	deployment  = "Deployment"
	daemonSet   = "DaemonSet"
)

// An Outage is a place in a workload that holds no Ready pod. Pod and Zone are empty if it never held a pod.
type Outage struct{ Workload, Pod, Zone string }

type workloadKey struct{ kind, namespace, name string }

// A workload is the pods of one controller. Pods with no controller make one workload per namespace.
type workload struct {
	workloadKey
	// spec is nil for kinds other than StatefulSet, Deployment and DaemonSet.
	spec   *workloadSpec
	labels map[string]string
	ready  map[types.UID]readyPod
	// lost lists, oldest first, the pods that stopped being Ready, or never were, and have no Ready successor.
	lost []lostPod
}

type workloadSpec struct {
	replicas, firstOrdinal int
	template               *corev1.PodTemplateSpec
	// revision is the StatefulSet controller's name for the template, once it has seen it.
	revision string
}

type readyPod struct {
	*corev1.Pod
	zone string
}

type lostPod struct {
	name, zone string
	wasReady   bool
}

func specOf(object metav1.Object) (workloadKey, workloadSpec, bool) {
	key := func(kind string) workloadKey { return workloadKey{kind, object.GetNamespace(), object.GetName()} }
	switch w := object.(type) {
	case *appsv1.StatefulSet:
		spec := workloadSpec{replicas: int(*w.Spec.Replicas), template: &w.Spec.Template}
		if w.Spec.Ordinals != nil {
			spec.firstOrdinal = int(w.Spec.Ordinals.Start)
		}
		if w.Status.ObservedGeneration == w.Generation {
			spec.revision = w.Status.UpdateRevision
		}
		return key(statefulSet), spec, true
	case *appsv1.Deployment:
		return key(deployment), workloadSpec{replicas: int(*w.Spec.Replicas), template: &w.Spec.Template}, true
	case *appsv1.DaemonSet:
		return key(daemonSet), workloadSpec{replicas: int(w.Status.DesiredNumberScheduled), template: &w.Spec.Template}, true
	}
	return workloadKey{}, workloadSpec{}, false
}

func ownerOf(pod *corev1.Pod) workloadKey {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return workloadKey{namespace: pod.Namespace, name: "unmanaged pods"}
	}
	if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok {
		return workloadKey{deployment, pod.Namespace, name}
	}
	return workloadKey{owner.Kind, pod.Namespace, owner.Name}
}

// namesPods reports whether a pod's successor has its name.
func (w *workload) namesPods() bool { return w.kind != deployment && w.kind != daemonSet }

func (w *workload) observe(pod *corev1.Pod, zone string, deleted bool) {
	if w.spec == nil {
		w.labels = pod.Labels
	}
	before, wasReady := w.ready[pod.UID]
	i := slices.IndexFunc(w.lost, func(l lostPod) bool { return l.name == pod.Name })
	switch isReady := !deleted && sandbox.IsReady(pod); {
	case isReady && wasReady:
	case isReady:
		w.ready[pod.UID] = readyPod{pod, zone}
		w.recover(i, zone)
	case wasReady:
		delete(w.ready, pod.UID)
		w.lost = append(w.lost, lostPod{pod.Name, before.zone, true})
	case i >= 0 && !w.lost[i].wasReady && zone != "":
		w.lost[i].zone = zone
	case i < 0 && !deleted && w.missesNewPod():
		w.lost = append(w.lost, lostPod{pod.Name, zone, false})
	}
}

// missesNewPod reports whether a pod that has never been Ready counts as down. It does not if it is surplus: if it has no
// fixed name, and every replica is already Ready or counted as down.
func (w *workload) missesNewPod() bool {
	hasUncountedGap := w.spec != nil && len(w.lost) < w.spec.replicas-len(w.ready)
	return w.namesPods() || hasUncountedGap
}

// recover ends the outage that a newly Ready pod makes good: its own or, where successors have new names, the oldest,
// preferably of its zone.
func (w *workload) recover(own int, zone string) {
	if own < 0 && !w.namesPods() && len(w.lost) > 0 {
		own = max(0, slices.IndexFunc(w.lost, func(l lostPod) bool { return l.zone == zone }))
	}
	if own >= 0 {
		w.lost = slices.Delete(w.lost, own, own+1)
	}
}

func (w *workload) down() []Outage {
	var down []Outage
	for _, pod := range w.lost {
		if w.wants(pod.name) {
			down = append(down, Outage{w.name, pod.name, pod.zone})
		}
	}
	if w.spec == nil {
		return down
	}
	missing := max(0, w.spec.replicas-len(w.ready))
	if !w.namesPods() {
		// After a surge or a scale-down, more pods are lost than are missed.
		down = down[max(0, len(down)-missing):]
	}
	for len(down) < missing {
		down = append(down, Outage{Workload: w.name})
	}
	return down
}

// wants is false for a pod that its StatefulSet has scaled away.
func (w *workload) wants(pod string) bool {
	if w.kind != statefulSet || w.spec == nil {
		return true
	}
	ordinal, _ := strconv.Atoi(strings.TrimPrefix(pod, w.name+"-"))
	return ordinal >= w.spec.firstOrdinal && ordinal < w.spec.firstOrdinal+w.spec.replicas
}
