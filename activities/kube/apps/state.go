package apps

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/contain"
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
		return p.Pod.Name
	case s.Target.Kind == StatefulSet:
		return p.Key
	case s.Target.Kind == DaemonSet:
		return fmt.Sprintf("the pod of %s on node %s", s.Target, p.Key)
	}
	return "a pod of " + s.Target.String()
}

// Terminating reports whether the place's pod is on its way out.
func (p *Place) Terminating() bool { return p.Pod != nil && p.Pod.DeletionTimestamp != nil }

// Unreachable reports whether the place's node is not ready, so that its pod neither stops nor starts.
func (p *Place) Unreachable() bool { return p.Node != nil && !kube.NodeReady(p.Node) }

// Revision returns the hash of the template from which a StatefulSet's or a DaemonSet's pod was made.
func Revision(pod *corev1.Pod) string { return pod.Labels[appsv1.ControllerRevisionHashLabelKey] }

// Inspect reads a workload's pods from the caches, and judges them at a time.
func Inspect(ctx context.Context, c *kube.Cluster, w *Workload, now time.Time) (*State, error) {
	i := inspection{cluster: c, now: now, State: &State{Workload: w, Observed: w.observedGeneration >= w.Object.GetGeneration()}}
	var err error
	switch object := w.Object.(type) {
	case *appsv1.StatefulSet:
		err = i.statefulSet(ctx, object)
	case *appsv1.Deployment:
		err = i.deployment(ctx, object)
	case *appsv1.DaemonSet:
		err = i.daemonSet(ctx, object)
	}
	if err == nil {
		err = i.findNodes(ctx)
	}
	return i.State, err
}

type inspection struct {
	*State
	cluster *kube.Cluster
	now     time.Time
}

func (i inspection) place(key string, pod *corev1.Pod, updated bool) Place {
	return Place{Key: key, Pod: pod, Updated: updated || pod == nil, Health: kube.Judge(pod, i.MinReadySeconds, i.now)}
}

func (i inspection) findNodes(ctx context.Context) error {
	nodes, err := i.cluster.Nodes().ByName(ctx)
	for _, places := range [][]Place{i.Places, i.Leaving} {
		for n := range places {
			if p := &places[n]; p.Node == nil && p.Pod != nil {
				p.Node = nodes[p.Pod.Spec.NodeName]
			}
		}
	}
	return err
}

// WaitsFor says what keeps the workload from having all its pods updated and available, or "" if nothing does. It reads
// well after "waits for". A DaemonSet need not be available on nodes that joined after a time, unless that is zero.
func (s *State) WaitsFor(joinedAfter time.Time) string {
	if !s.Observed {
		return "the controller to observe " + s.Target.String()
	}
	ready, outdated := 0, 0
	var slow *Place
	for i := range s.Places {
		switch p := &s.Places[i]; {
		case !p.Updated:
			outdated++
		case p.Available || s.Newcomer(p, joinedAfter):
			ready++
		case slow == nil || slow.Pod == nil && p.Pod != nil:
			slow = p
		}
	}
	switch {
	case ready >= s.Desired && outdated == 0:
		return s.waitForLeaving()
	case s.Trouble != "":
		return fmt.Sprintf("pods of %s to be created: %s", s.Target, s.Trouble)
	case slow != nil:
		return fmt.Sprintf("%s to be available; it %s", s.Name(slow), slow.Why)
	}
	return fmt.Sprintf("%s of %s to be replaced", rollout.Count(outdated, "pod"), s.Target)
}

// waitForLeaving waits until the old program has stopped, except on a node that may never say so.
func (s *State) waitForLeaving() string {
	i := slices.IndexFunc(s.Leaving, func(p Place) bool {
		return (!p.Updated || s.Desired == 0 || s.Target.Kind == StatefulSet) && (!p.Unreachable() || s.Strategy == Recreate)
	})
	if i < 0 {
		return ""
	}
	return s.Leaving[i].Pod.Name + " to stop"
}

// Newcomer reports whether a place is a DaemonSet's on a node that joined after a time. An autoscaler can add such
// nodes for ever, so their pods are not waited for.
func (s *State) Newcomer(p *Place, joinedAfter time.Time) bool {
	return s.Target.Kind == DaemonSet && p.Updated && !joinedAfter.IsZero() && p.Node.CreationTimestamp.After(joinedAfter.Truncate(time.Second))
}

// Needs returns the permissions with which workloads of some kinds are inspected.
func Needs(namespace string, kinds ...string) []kube.Need {
	needs := []kube.Need{{Verbs: "get list watch", Resource: "pods", Namespace: namespace}, {Verbs: "list watch", Resource: "nodes"}}
	for _, kind := range kinds {
		needs = append(needs, kube.Need{Verbs: "get list watch", Resource: Target(kind, "", "").Resource + ".apps", Namespace: namespace})
		if helper := map[string]string{Deployment: "replicasets.apps", DaemonSet: "controllerrevisions.apps"}[kind]; helper != "" {
			needs = append(needs, kube.Need{Verbs: "list watch", Resource: helper, Namespace: namespace})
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
