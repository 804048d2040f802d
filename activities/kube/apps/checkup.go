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

// InspectChanged inspects a workload whose template the request's tier has set or adopted, and says when it did. The state is
// nil if there is no such change. If the change is no longer in place, the checkup says so.
func InspectChanged(
	ctx context.Context, c *kube.Cluster, request rollout.Request, history changes.History, checkup *rollout.Checkup,
) (_ *State, since time.Time, _ error) {
	target := history.Target
	pin := history.Pin(rollout.Goal{})
	inherited := pin == nil && request.Inherits
	if inherited {
		pin = history.Inherited()
	}
	if pin == nil {
		return nil, since, nil
	}
	workload, err := getAsOf(ctx, c, target, pin)
	if err != nil {
		return nil, since, err
	}
	lost := rollout.Fail(target.String(), "has been deleted since the rollout changed it")
	if workload != nil {
		lost = pin.Superseded(target, workload.Object)
	}
	if lost == nil {
		state, err := Inspect(ctx, c, workload, time.Now())
		return state, pin.At, err
	}
	// What took the place of a superseded plan's change may be the very reason for the present plan.
	if !inherited {
		lost.Unit = rollout.NamePrefix(request.Tier.Workloads, target.Namespace) + target.String()
		checkup.Lost = cmp.Or(checkup.Lost, lost)
	}
	return nil, since, nil
}

// getAsOf is Get, from a cache that shows a write which another worker may have made.
func getAsOf(ctx context.Context, c *kube.Cluster, target changes.Target, written *changes.Receipt) (*Workload, error) {
	workload, err := Get(ctx, c, target)
	showsWrite := workload != nil && !written.Lags(workload.Object)
	if showsWrite || err != nil {
		return workload, err
	}
	if err := Refresh(ctx, c, target.Namespace, target.Kind); err != nil {
		return nil, err
	}
	return Get(ctx, c, target)
}

// Examine counts a place whose pod has a rollout's change in a checkup. unit is what `resume --skip-unit` takes for it.
func (s *State) Examine(checkup *rollout.Checkup, p *Place, unit string) {
	checkup.Units++
	if p.Available {
		return
	}
	ailment := rollout.Ailment{
		Unit: unit, Hopeless: p.Hopeless != "", WaitsFor: fmt.Sprintf("%s to be available again; it %s", s.Name(p), p.Why),
	}
	if p.Pod != nil {
		ailment.Object = PodObject(p.Pod)
	}
	checkup.Ailing = append(checkup.Ailing, ailment)
	checkup.Recheck = rollout.Sooner(checkup.Recheck, p.In)
}

// PodObject identifies a pod.
func PodObject(pod *corev1.Pod) rollout.Object {
	return rollout.Object{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID)}
}
