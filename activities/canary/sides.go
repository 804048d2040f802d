package canary

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"stagger.dev/stagger/activities/kube/apps"
)

// grace is how long a pod may be unavailable before the course looks for a way without it. A cluster can add a node in
// that time, and most of the timeout is left for the other way.
func (t *tier) grace() time.Duration { return min(2*time.Minute, t.Tier.Timeout()/4) }

// sideOf reduces a Deployment, which is nil if it is missing, to what the course needs.
func sideOf(state *apps.State, grace time.Duration, now time.Time) side {
	if state == nil {
		return side{}
	}
	s := side{replicas: state.Desired, lacks: state.WaitsFor(time.Time{})}
	// A pod of a surge that a quota refuses has no place, so the refusal itself counts.
	refusal, _ := refusedSince(state)
	longWithoutRoom := overQuota(state) && now.Sub(refusal) >= grace
	starting := false
	for i := range state.Places {
		place := &state.Places[i]
		overdue := graceLeft(state, place, grace, now) <= 0
		s.count(place, overdue)
		switch {
		case place.Available:
		case lacksRoom(state, place):
			s.withoutRoom++
			longWithoutRoom = longWithoutRoom || overdue
		case place.Updated:
			starting = true
		}
	}
	s.crowded = longWithoutRoom && !starting
	// Pods beyond the replicas are the surge of an update, or else about to be removed.
	surging := s.outdated > 0 && !state.Paused()
	switch {
	case !state.Observed:
		s.unsteady = s.lacks
	case len(state.Places) > state.Desired && !surging:
		s.unsteady = state.Target.String() + " to shrink"
	}
	return s
}

// count adds a place to the side. overdue says that its grace is over.
func (s *side) count(place *apps.Place, overdue bool) {
	if !place.Updated {
		s.outdated++
	}
	if place.Available {
		s.available++
		return
	}
	if place.Serving {
		s.onProbation++
	}
	if overdue || place.Hopeless != "" {
		s.ailing++
	}
}

// graceLeft is how much of its grace an unavailable place still has. It does not run while something is known to come:
// the availability of a Ready pod, or a pod that the controller has yet to create.
func graceLeft(state *apps.State, p *apps.Place, grace time.Duration, now time.Time) time.Duration {
	since, refused := refusedSince(state)
	switch {
	case p.Available:
		return 0
	case p.Serving, p.Pod == nil && !refused:
		return grace
	case p.Pod != nil:
		since = p.Pod.CreationTimestamp.Time
		if ready := podCondition(p.Pod, corev1.PodReady); ready.LastTransitionTime.After(since) {
			since = ready.LastTransitionTime.Time
		}
	}
	// The times are cut to whole seconds.
	return since.Add(grace + time.Second).Sub(now)
}

// refusedSince says since when the API server has refused a Deployment's new pods, if it does.
func refusedSince(state *apps.State) (time.Time, bool) {
	for _, condition := range deploymentOf(state.Workload).Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return condition.LastTransitionTime.Time, true
		}
	}
	return time.Time{}, false
}

// lacksRoom reports whether no node, or no quota, has room for a place's pod.
func lacksRoom(state *apps.State, p *apps.Place) bool {
	if p.Pod == nil {
		return overQuota(state)
	}
	return p.Pod.Spec.NodeName == "" && podCondition(p.Pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable
}

func overQuota(state *apps.State) bool { return strings.Contains(state.Trouble, "exceeded quota") }

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

// spareOf is how many of some replicas a Deployment's own strategy lets be unavailable.
func spareOf(state *apps.State, replicas int) int {
	if state == nil {
		return 0
	}
	update := deploymentOf(state.Workload).Spec.Strategy.RollingUpdate
	if update == nil {
		return 0
	}
	spare, _ := intstr.GetScaledValueFromIntOrPercent(update.MaxUnavailable, replicas, false)
	// A strategy that may stop every pod doesn't make a Deployment with none fit to serve.
	return max(0, min(spare, replicas-1))
}

// workingHash returns the pod-template-hash of the pods that work in a Deployment which is stuck in an update. It gives
// "" if the Deployment is not stuck, or if they have several.
func workingHash(state *apps.State) string {
	if state == nil {
		return ""
	}
	var working []string
	outdated := ""
	for i := range state.Places {
		place := &state.Places[i]
		if place.Pod == nil {
			continue
		}
		hash := place.Pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		if place.Available && !slices.Contains(working, hash) {
			working = append(working, hash)
		}
		if !place.Updated {
			outdated = hash
		}
	}
	_, hopeless := awaitedPod(state)
	stuck := hopeless || state.PastDeadline(time.Time{})
	switch {
	case outdated == "", !stuck, len(working) > 1:
		return ""
	case len(working) == 0:
		return outdated
	}
	return working[0]
}

// awaitedPod returns the pod that a side waits for, a hopeless one first, or nil.
func awaitedPod(state *apps.State) (pod *corev1.Pod, hopeless bool) {
	for i := range state.Places {
		switch p := &state.Places[i]; {
		case p.Updated && p.Hopeless != "":
			return p.Pod, true
		case pod == nil && !p.Available:
			pod = p.Pod
		}
	}
	return pod, false
}
