package apps

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// State is a workload with its pods.
type State struct {
	*Workload
	// Observed says that the controller has seen the present spec. Until then, a deleted pod may come back as it was,
	// and Updated may refer to an earlier template.
	Observed bool
	// Desired is how many pods there should be.
	Desired int
	// Places has an entry for each pod that there should be: by ordinal, or for a DaemonSet by node. While a Deployment
	// surges it has more.
	Places []Place
	// Leaving holds the pods that have no place: terminating ones of a Deployment, and those beyond the replicas.
	Leaving []Place
	// Stranded names the nodes on which a DaemonSet's outdated pod can't be replaced now. They have no place.
	Stranded []string
	// Trouble is why the controller can't create pods, where it says so.
	Trouble string
	// Prefix comes before the names of the workload and its pods in what is worded for people. See rollout.NamePrefix.
	Prefix string

	// fallen holds a DaemonSet's places on nodes that are not ready, less the stranded ones.
	fallen []Place
}

// Place is where one pod of a workload should be.
type Place struct {
	// Key stays the same when a pod is replaced: a StatefulSet's pod name, or a DaemonSet's node name.
	Key string
	// Pod is nil while it is missing.
	Pod *corev1.Pod
	// Node is nil while the pod has none.
	Node *corev1.Node
	// Updated says that the pod needs no replacing: it has the present template, is below a partition, or is missing.
	Updated bool
	kube.Health
}

// Name names the place's pod for people, also while it is missing.
func (s *State) Name(p *Place) string {
	switch {
	case p.Pod != nil:
		return s.Prefix + p.Pod.Name
	case s.Target.Kind == StatefulSet:
		return s.Prefix + p.Key
	case s.Target.Kind == DaemonSet:
		return fmt.Sprintf("the pod of %s on node %s", s.label(), p.Key)
	}
	return "a pod of " + s.label()
}

func (s *State) label() string { return s.Prefix + s.Target.String() }

// Terminating reports whether the place's pod is on its way out.
func (p *Place) Terminating() bool { return p.Pod != nil && p.Pod.DeletionTimestamp != nil }

// Unreachable reports whether the place's node is not ready, so that its pod neither stops nor starts.
func (p *Place) Unreachable() bool { return p.Node != nil && !kube.NodeReady(p.Node) }

// Revision returns the hash of the template from which a StatefulSet's or a DaemonSet's pod was made.
func Revision(pod *corev1.Pod) string { return pod.Labels[appsv1.ControllerRevisionHashLabelKey] }

// WaitsFor says what keeps the workload from having all its pods updated and available, or "" if nothing does. It reads
// well after "waits for". A DaemonSet need not be available on nodes that joined after a time, unless that is zero.
func (s *State) WaitsFor(joinedAfter time.Time) string {
	if !s.Observed {
		return "the controller to observe " + s.label()
	}
	ready, outdated := 0, 0
	var slow *Place
	for i := range s.Places {
		switch p := &s.Places[i]; {
		case !p.Updated:
			outdated++
		case p.Available || s.Newcomer(p, joinedAfter):
			ready++
		case slow == nil:
			slow = p
		case slow.Pod == nil && p.Pod != nil:
			// A pod that exists says more about the cause than one that is missing.
			slow = p
		}
	}
	switch {
	case ready >= s.Desired && outdated == 0:
		return s.waitForLeaving()
	case s.Trouble != "":
		return fmt.Sprintf("pods of %s to be created: %s", s.label(), s.Trouble)
	case slow != nil:
		return fmt.Sprintf("%s to be available; it %s", s.Name(slow), slow.Why)
	}
	return fmt.Sprintf("%s of %s to be replaced", rollout.Count(outdated, "pod"), s.label())
}

// waitForLeaving waits until the old program has stopped. A node that is not ready may never say so, and is waited for
// only under Recreate, which promises that no two pods run together.
func (s *State) waitForLeaving() string {
	for i := range s.Leaving {
		p := &s.Leaving[i]
		mustStop := !p.Updated || s.Desired == 0 || s.Target.Kind == StatefulSet
		givenUp := p.Unreachable() && s.Strategy != Recreate
		if mustStop && !givenUp {
			return s.Name(p) + " to stop"
		}
	}
	return ""
}

// Newcomer reports whether a place is a DaemonSet's on a node that joined after a time. An autoscaler can add such
// nodes for ever, so their pods are not waited for.
func (s *State) Newcomer(p *Place, joinedAfter time.Time) bool {
	if s.Target.Kind != DaemonSet || !p.Updated || joinedAfter.IsZero() {
		return false
	}
	return p.Node.CreationTimestamp.After(joinedAfter.Truncate(time.Second))
}
