package kube

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// longestBlip is how long a pod or a node may be unready without being broken. A restart of the kubelet, or a probe that
// fails under load, makes a healthy one unready for a moment.
const longestBlip = 30 * time.Second

// PodBrokenIn is how much longer an outdated pod that is not Ready must stay so before it is replaced as broken. The
// template, if known, says how long a start may take. timeout is the tier's, half of which is left to the replacement.
func PodBrokenIn(pod *corev1.Pod, template *corev1.PodTemplateSpec, timeout time.Duration, now time.Time) time.Duration {
	patience := longestBlip
	switch {
	case initializing(pod):
		// No probe bounds an init container.
		patience = timeout
	case template != nil && !Relapsed(pod):
		patience += startingTime(&template.Spec)
	}
	return notReadySince(pod).Add(min(patience, timeout/2)).Sub(now)
}

// NodeBrokenIn is PodBrokenIn for a node that is not Ready.
func NodeBrokenIn(node *corev1.Node, timeout time.Duration, now time.Time) time.Duration {
	return BrokenIn(NodeReadiness(node).LastTransitionTime.Time, timeout, now)
}

// BrokenIn is PodBrokenIn for anything that has been amiss since a time.
func BrokenIn(since time.Time, timeout time.Duration, now time.Time) time.Duration {
	return since.Add(min(longestBlip, timeout/2)).Sub(now)
}

// Relapsed reports whether a pod was Ready and has stopped being so, with none of its containers started anew since.
func Relapsed(pod *corev1.Pod) bool {
	// A kubelet first reports a pod as not ready when it admits it. Both times are rounded to seconds.
	const slack = 2 * time.Second
	since := ReadinessChangedAt(pod)
	starting := func(c corev1.ContainerStatus) bool {
		awaitsStartupProbe := c.Started != nil && !*c.Started
		return c.State.Running == nil || c.State.Running.StartedAt.After(since) || awaitsStartupProbe
	}
	wasReady := since.Sub(admittedAt(pod)) > slack
	return wasReady && len(pod.Status.ContainerStatuses) > 0 && !slices.ContainsFunc(pod.Status.ContainerStatuses, starting)
}

// initializing reports whether the pod waits for an init container that is at work, and has never failed.
func initializing(pod *corev1.Pod) bool {
	initialized := condition(pod, corev1.PodInitialized)
	atWork := func(c corev1.ContainerStatus) bool { return c.State.Running != nil && c.RestartCount == 0 }
	waits := initialized != nil && initialized.Status == corev1.ConditionFalse
	return waits && slices.ContainsFunc(pod.Status.InitContainerStatuses, atWork)
}

// notReadySince is when the pod stopped being Ready or, if it has never been, when its containers could start.
func notReadySince(pod *corev1.Pod) time.Time {
	since := ReadinessChangedAt(pod)
	for _, status := range pod.Status.InitContainerStatuses {
		if exit := status.State.Terminated; exit != nil && exit.ExitCode == 0 && exit.FinishedAt.After(since) {
			since = exit.FinishedAt.Time
		}
	}
	return since
}

// ReadinessChangedAt is when a pod last turned Ready or unready, or else when it was created.
func ReadinessChangedAt(pod *corev1.Pod) time.Time {
	if ready := condition(pod, corev1.PodReady); ready != nil && !ready.LastTransitionTime.IsZero() {
		return ready.LastTransitionTime.Time
	}
	return pod.CreationTimestamp.Time
}

// startingTime is how long the probes allow for a pod's start. Sidecars start in turn, and the other containers together.
func startingTime(spec *corev1.PodSpec) time.Duration {
	var sidecars, slowest time.Duration
	for i := range spec.InitContainers {
		sidecars += probeAllowance(&spec.InitContainers[i])
	}
	for i := range spec.Containers {
		slowest = max(slowest, probeAllowance(&spec.Containers[i]))
	}
	return sidecars + slowest
}

// probeAllowance is how long a container's probes let it take to turn ready.
func probeAllowance(container *corev1.Container) time.Duration {
	var seconds int32
	if probe := container.StartupProbe; probe != nil {
		seconds = probe.InitialDelaySeconds + probe.FailureThreshold*probe.PeriodSeconds
	}
	if probe := container.ReadinessProbe; probe != nil {
		seconds += probe.InitialDelaySeconds
	}
	return time.Duration(seconds) * time.Second
}
