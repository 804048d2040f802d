package referee

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/testsuite/sandbox"
)

// GoesOn reports whether an event shows a rollout going on: a pod template changes, a Ready pod is disrupted, or a lock on
// its targets is removed, which is how its end looks from the cluster.
func GoesOn(event Event) bool {
	if pod := event.Disrupted(); pod != nil {
		return sandbox.IsReady(pod)
	}
	if event.Resource == "leases" {
		return event.Deleted && event.Object.GetName() != "stagger-disruption"
	}
	return event.Resource != "pods" && event.changes(func(map[string]string) bool { return true })
}

// LooksBack holds if the rollout did not go on after a hold while a pod that it had brought in was down. held are moments
// at which it stood at a hold. Only pods that were down by then count, since no client can exclude a death after its last look.
func LooksBack(selector string, goesOn func(Event) bool, held ...Moment) Rule {
	return podRule(selector+" healthy before the rollout goes on", func(t Timeline) (string, error) {
		awaited := 0
		for _, moment := range held {
			down := t.Until(moment).newPodsDown(selector)
			awaited += len(down)
			for event := range t.Since(moment).Replay() {
				if event.endsWaitForPod() {
					delete(down, event.Object.GetUID())
				}
				for _, name := range down {
					if goesOn(event) {
						return "", fmt.Errorf("at %d, %s/%s %s while the changed pod %s was down",
							event.Moment, event.Resource, event.Object.GetName(), event.describe(), name)
					}
				}
			}
		}
		return fmt.Sprintf("%d pods were waited for at %d holds", awaited, len(held)), nil
	}, selector)
}

// newPodsDown names the pods that are not Ready at the end, and have the template that their workload was given meanwhile.
func (t Timeline) newPodsDown(selector string) map[types.UID]string {
	first, last := t.First(), t.Last()
	down := map[types.UID]string{}
	for _, pod := range last.Pods(selector) {
		before, now := first.workloads[ownerOf(pod)], last.workloads[ownerOf(pod)]
		if before == nil || before.spec == nil || sandbox.IsReady(pod) || sandbox.IsTerminating(pod) {
			continue
		}
		if now.spec.describes(pod) && !before.spec.describes(pod) {
			down[pod.UID] = pod.Name
		}
	}
	return down
}

// OutlastsRestarts holds if no Ready pod was disrupted while another of the selector had been running for less than a
// while since a restart. It is for a budget of one, under which that other pod was not back yet.
func OutlastsRestarts(selector string, while time.Duration) Rule {
	return podRule(fmt.Sprintf("%s runs for %s after a restart before the next goes", selector, while), func(t Timeline) (string, error) {
		selects, judged := parse(selector), 0
		for event, state := range t.Replay() {
			taken := event.Disrupted()
			if taken == nil || !selects(taken.Labels) || !sandbox.IsReady(taken) {
				continue
			}
			for _, pod := range state.Pods(selector) {
				if restarted := lastRestart(pod); pod.UID != taken.UID && event.Time.Sub(restarted) < while {
					return "", fmt.Errorf("at %d, %s was disrupted %s after %s had restarted",
						event.Moment, taken.Name, event.Time.Sub(restarted), pod.Name)
				}
			}
			judged++
		}
		return fmt.Sprint(judged, " disruptions"), nil
	}, selector)
}

// lastRestart is when a container of the pod last began to run again, or the zero time.
func lastRestart(pod *corev1.Pod) (last time.Time) {
	for _, status := range pod.Status.ContainerStatuses {
		if running := status.State.Running; running != nil && status.RestartCount > 0 && running.StartedAt.After(last) {
			last = running.StartedAt.Time
		}
	}
	return last
}

// endsWaitForPod reports whether an event leaves a pod Ready, or takes it away.
func (e Event) endsWaitForPod() bool {
	pod, isPod := e.Object.(*corev1.Pod)
	if !isPod {
		return false
	}
	return sandbox.IsReady(pod) || e.Disrupted() != nil
}
