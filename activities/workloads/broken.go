package workloads

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
)

// startingGrace is how long a pod counts as starting, beyond what its probes allow for that.
const startingGrace = 30 * time.Second

// broken reports whether an outdated pod that is not available should be deleted rather than waited for.
func (s *survey) broken(m *member, p *apps.Place) bool {
	switch {
	case p.Pod == nil, p.Terminating(), p.In > 0, p.Unreachable():
		return false
	case s.Goal.Undo, p.Hopeless != "", kube.Finished(p.Pod), relapsed(p.Pod):
		// A rollback has no reason to see a pod with the change through its start.
		return true
	}
	// Half the timeout leaves the replacement the other half.
	left := unreadySince(p.Pod).Add(min(startingGrace+startingTime(m.state.Template), s.Tier.Timeout()/2)).Sub(s.now)
	s.recheckIn(left)
	return left <= 0
}

// relapsed reports whether a pod was ready and has stopped being so, with all its containers still started.
func relapsed(pod *corev1.Pod) bool {
	// A kubelet first reports a pod as not ready when it admits it. Both times are rounded to seconds.
	const slack = 2 * time.Second
	starting := func(c corev1.ContainerStatus) bool { return c.State.Running == nil || c.Started != nil && !*c.Started }
	return pod.Status.StartTime != nil && unreadySince(pod).Sub(pod.Status.StartTime.Time) > slack &&
		len(pod.Status.ContainerStatuses) > 0 && !slices.ContainsFunc(pod.Status.ContainerStatuses, starting)
}

func unreadySince(pod *corev1.Pod) time.Time {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && !condition.LastTransitionTime.IsZero() {
			return condition.LastTransitionTime.Time
		}
	}
	return pod.CreationTimestamp.Time
}

// startingTime is the longest that any container's probes allow for its start.
func startingTime(template *corev1.PodTemplateSpec) time.Duration {
	var longest int32
	for i := range template.Spec.Containers {
		var seconds int32
		if probe := template.Spec.Containers[i].StartupProbe; probe != nil {
			seconds = probe.InitialDelaySeconds + probe.FailureThreshold*probe.PeriodSeconds
		}
		if probe := template.Spec.Containers[i].ReadinessProbe; probe != nil {
			seconds += probe.InitialDelaySeconds
		}
		longest = max(longest, seconds)
	}
	return time.Duration(longest) * time.Second
}
