package apps

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// InspectPinned inspects a workload whose template a rollout has set. If that is no longer in place, it says so in the
// checkup and returns nil.
func InspectPinned(ctx context.Context, c *kube.Cluster, checkup *rollout.Checkup, target changes.Target, pin *changes.Receipt) (*State, error) {
	workload, err := Get(ctx, c, target)
	if err == nil && (workload == nil || pin.Lags(workload.Object)) {
		// The cache may not show yet what another worker wrote.
		if err = Refresh(ctx, c, target.Namespace, target.Kind); err == nil {
			workload, err = Get(ctx, c, target)
		}
	}
	if err != nil {
		return nil, err
	}
	lost := rollout.Fail(target.String(), "has been deleted since the rollout changed it")
	if workload != nil {
		lost = pin.Superseded(target, workload.Object)
	}
	if lost == nil {
		return Inspect(ctx, c, workload, time.Now())
	}
	lost.Unit = target.String()
	checkup.Lost = cmp.Or(checkup.Lost, lost)
	return nil, nil
}

// Examine counts a place whose pod has a rollout's change in a checkup. unit is what `resume --skip-unit` takes for it.
func (s *State) Examine(checkup *rollout.Checkup, p *Place, unit string) {
	checkup.Units++
	if p.Available {
		return
	}
	ailment := rollout.Ailment{Unit: unit, Hopeless: p.Hopeless != "", WaitsFor: fmt.Sprintf("%s to be available again; it %s", s.Name(p), p.Why)}
	if p.Pod != nil {
		ailment.Object = PodObject(p.Pod)
	}
	checkup.Ailing, checkup.Recheck = append(checkup.Ailing, ailment), rollout.Sooner(checkup.Recheck, p.In)
}

// PodObject identifies a pod.
func PodObject(pod *corev1.Pod) rollout.Object {
	return rollout.Object{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID)}
}
