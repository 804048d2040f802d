package drain

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// recreateWithin is how long a controller of an unknown kind gets to create a successor. Some never do.
const recreateWithin = time.Minute

// A Recovery is how far the workloads of a drained node are from where they were. With no WaitsFor they are there.
type Recovery struct {
	WaitsFor string
	// Hopeless is a pod that keeps its workload from recovering, and that waiting won't help.
	Hopeless *corev1.Pod
	Recheck  time.Duration
}

// and waits for both of two recoveries that are not hopeless.
func (r Recovery) and(other Recovery) Recovery {
	return Recovery{WaitsFor: cmp.Or(r.WaitsFor, other.WaitsFor), Recheck: rollout.Sooner(r.Recheck, other.Recheck)}
}

// recovery compares the pods of the workload's owner with what it had before a drain that ended at the time since. A
// workload that has been scaled down meanwhile needs only its new size.
func (w Workload) recovery(o owner, pods []*corev1.Pod, since, now time.Time) Recovery {
	census := o.count(pods, now)
	wanted := min(w.Available, o.replicas)
	if census.available >= wanted {
		return Recovery{}
	}
	recovery := Recovery{WaitsFor: fmt.Sprintf("%s to be available again", o), Recheck: census.recheck}
	switch {
	case census.starting != "":
		recovery.WaitsFor += ": " + census.starting
	case census.hopeless != nil && census.pods >= wanted:
		// With fewer pods, one that is yet to be created might make up the number.
		recovery.Hopeless = census.hopeless
	case !o.isBuiltIn():
		recovery.Recheck = since.Add(recreateWithin).Sub(now)
		if recovery.Recheck <= 0 {
			return Recovery{}
		}
	}
	return recovery
}

// successors returns the available pods that have taken the names of those which the workload had on the node.
func (w Workload) successors(o owner, pods []*corev1.Pod, now time.Time) (found []*corev1.Pod) {
	for _, pod := range pods {
		earlier, wasOnNode := w.Pods[pod.Name]
		if wasOnNode && pod.UID != earlier && kube.Judge(pod, o.minReadySeconds, now).Available {
			found = append(found, pod)
		}
	}
	return found
}

// A census counts the pods of an owner that are not terminating.
type census struct {
	pods, available int
	// starting describes a pod that may yet become available, and hopeless is one that won't.
	starting string
	hopeless *corev1.Pod
	recheck  time.Duration
}

func (o owner) count(pods []*corev1.Pod, now time.Time) census {
	var counted census
	for _, pod := range pods {
		if terminating(pod) {
			continue
		}
		counted.pods++
		switch health := kube.Judge(pod, o.minReadySeconds, now); {
		case health.Available:
			counted.available++
		case health.Hopeless != "":
			counted.hopeless = pod
		default:
			counted.starting = cmp.Or(counted.starting, pod.Name+" "+health.Why)
			counted.recheck = rollout.Sooner(counted.recheck, health.In)
		}
	}
	return counted
}
