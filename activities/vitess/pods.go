package vitess

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/vitess/shard"
)

// describe gives package shard's view of a tablet's pod, which is nil while it is missing.
func (t *tier) describe(name string, pod *corev1.Pod, health kube.Health) shard.Pod {
	described := shard.Pod{Name: name, Down: health.Why, Hopeless: health.Hopeless != "", Skipped: slices.Contains(t.Skip, name)}
	if pod == nil {
		return described
	}
	described.Namespace, described.UID, described.IP = pod.Namespace, string(pod.UID), pod.Status.PodIP
	if pod.Spec.Hostname != "" && pod.Spec.Subdomain != "" {
		described.DNSName = pod.Spec.Hostname + "." + pod.Spec.Subdomain + "." + pod.Namespace
	}
	described.Leaving = pod.DeletionTimestamp != nil
	if !health.Available && !described.Hopeless && !described.Leaving {
		described.Recovering = health.Serving || t.mayRecover(pod)
	}
	if health.Available && (has(pod, drainStarted) || has(pod, released)) {
		described.Down, described.Leaving = "is being drained", true
	}
	return described
}

// mayRecover reports whether a pod that is not Ready has not been so for long. A rollback has no reason to see a pod with
// the change through its start.
func (t *tier) mayRecover(pod *corev1.Pod) bool {
	worthWaitingFor := !kube.Finished(pod) && (!t.Goal.Undo || kube.Relapsed(pod))
	return worthWaitingFor && kube.PodBrokenIn(pod, nil, t.Tier.Timeout(), time.Now()) > 0
}

func judge(pod *corev1.Pod) kube.Health { return kube.Judge(pod, 0, time.Now()) }

func isUnavailable(pod *corev1.Pod) bool { return !judge(pod).Serving }

func containerNamed(containers []corev1.Container, name string) *corev1.Container {
	if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
		return &containers[i]
	}
	return nil
}

// portOf finds a named port, first in the component's own container, since a sidecar may use the same name.
func portOf(pod *corev1.Pod, component, name string, usual int) int {
	containers := pod.Spec.Containers
	if own := containerNamed(containers, component); own != nil {
		containers = append([]corev1.Container{*own}, containers...)
	}
	for _, container := range containers {
		for _, port := range container.Ports {
			if port.Name == name {
				return int(port.ContainerPort)
			}
		}
	}
	return usual
}
