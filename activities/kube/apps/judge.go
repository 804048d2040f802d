package apps

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
)

// Objects is all that a workload is judged from, beside itself.
type Objects struct {
	// Pods holds its pods by the UID of their controller: the workload, or one of its ReplicaSets.
	Pods map[types.UID][]*corev1.Pod
	// ReplicaSets are those of a Deployment.
	ReplicaSets []*appsv1.ReplicaSet
	// Terminating has the terminating pods of a Deployment's namespace.
	Terminating []*corev1.Pod
	// Revisions are those of a DaemonSet.
	Revisions []*appsv1.ControllerRevision
	// Nodes lists the cluster's nodes in the order of a DaemonSet's places. The other kinds need only NodesByName.
	Nodes       []*corev1.Node
	NodesByName map[string]*corev1.Node
}

// Judge works out the state of a workload at a time. It changes none of the objects.
func Judge(w *Workload, objects Objects, now time.Time) *State {
	state := &State{Workload: w, Observed: w.observedGeneration >= w.Object.GetGeneration()}
	j := judgement{State: state, objects: objects, now: now}
	switch object := w.Object.(type) {
	case *appsv1.StatefulSet:
		j.statefulSet(object)
	case *appsv1.Deployment:
		j.deployment(object)
	case *appsv1.DaemonSet:
		j.daemonSet(object)
	}
	j.findNodes(state.Places)
	j.findNodes(state.Leaving)
	return state
}

// judgement is a State while it is being filled in.
type judgement struct {
	*State
	objects Objects
	now     time.Time
}

// place judges one pod, which is nil if it is missing.
func (j judgement) place(key string, pod *corev1.Pod, updated bool) Place {
	return Place{Key: key, Pod: pod, Updated: updated || pod == nil, Health: kube.Judge(pod, j.MinReadySeconds, j.now)}
}

func (j judgement) findNodes(places []Place) {
	for i := range places {
		if p := &places[i]; p.Node == nil && p.Pod != nil {
			p.Node = j.objects.NodesByName[p.Pod.Spec.NodeName]
		}
	}
}
