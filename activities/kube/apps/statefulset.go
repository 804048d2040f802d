package apps

import (
	"context"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"
)

// statefulSet compares pods with updateRevision alone. currentRevision never moves under OnDelete before Kubernetes
// 1.37, and after a revert it equals updateRevision while bad pods remain.
func (i inspection) statefulSet(ctx context.Context, set *appsv1.StatefulSet) error {
	pods, err := i.cluster.Pods(set.Namespace).OwnedBy(ctx, set.UID)
	if err != nil {
		return err
	}
	first, partition := 0, i.Partition()
	if set.Spec.Ordinals != nil {
		first = int(set.Spec.Ordinals.Start)
	}
	i.Desired = int(ptr.Deref(set.Spec.Replicas, 1))
	i.Places = make([]Place, i.Desired)
	for _, pod := range pods {
		ordinal, err := strconv.Atoi(pod.Name[strings.LastIndexByte(pod.Name, '-')+1:])
		updated := Revision(pod) == set.Status.UpdateRevision
		if n := ordinal - first; err == nil && n >= 0 && n < i.Desired {
			i.Places[n] = i.place(pod.Name, pod, updated || n < partition)
		} else {
			i.Leaving = append(i.Leaving, i.place(pod.Name, pod, updated))
		}
	}
	for n := range i.Places {
		if i.Places[n].Pod == nil {
			i.Places[n] = i.place(set.Name+"-"+strconv.Itoa(first+n), nil, true)
		}
	}
	return nil
}

// Partition is how many of a StatefulSet's first pods Kubernetes leaves as they are.
func (w *Workload) Partition() int {
	set, ok := w.Object.(*appsv1.StatefulSet)
	if !ok || w.Strategy != RollingUpdate || set.Spec.UpdateStrategy.RollingUpdate == nil {
		return 0
	}
	return int(ptr.Deref(set.Spec.UpdateStrategy.RollingUpdate.Partition, 0))
}
