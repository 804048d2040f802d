package apps

import (
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"
)

func ofStatefulSet(set *appsv1.StatefulSet) *Workload {
	if set == nil {
		return nil
	}
	return &Workload{
		Object: set, Target: Target(StatefulSet, set.Namespace, set.Name),
		Template: &set.Spec.Template, Strategy: ownStrategy(set, set.Spec.UpdateStrategy.Type), MinReadySeconds: set.Spec.MinReadySeconds,
		observedGeneration: set.Status.ObservedGeneration,
	}
}

// statefulSet gives a place to each ordinal. It compares pods with updateRevision alone: currentRevision never moves
// under OnDelete before Kubernetes 1.37, and after a revert it equals updateRevision while bad pods remain.
func (j judgement) statefulSet(set *appsv1.StatefulSet) {
	firstOrdinal := 0
	if set.Spec.Ordinals != nil {
		firstOrdinal = int(set.Spec.Ordinals.Start)
	}
	partition := j.Partition()
	j.Desired = int(ptr.Deref(set.Spec.Replicas, 1))
	j.Places = make([]Place, j.Desired)
	for _, pod := range j.objects.Pods[set.UID] {
		ordinal, err := strconv.Atoi(pod.Name[strings.LastIndexByte(pod.Name, '-')+1:])
		updated := Revision(pod) == set.Status.UpdateRevision
		if at := ordinal - firstOrdinal; err == nil && at >= 0 && at < j.Desired {
			j.Places[at] = j.place(pod.Name, pod, updated || at < partition)
		} else {
			j.Leaving = append(j.Leaving, j.place(pod.Name, pod, updated))
		}
	}
	for at := range j.Places {
		if j.Places[at].Pod == nil {
			j.Places[at] = j.place(set.Name+"-"+strconv.Itoa(firstOrdinal+at), nil, true)
		}
	}
}

// Partition is how many of a StatefulSet's first pods Kubernetes leaves as they are.
func (w *Workload) Partition() int {
	set, ok := w.Object.(*appsv1.StatefulSet)
	if !ok || w.Strategy != RollingUpdate {
		return 0
	}
	return int(partitionOf(w.ownRollingUpdate(set)))
}
