package vitess

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/vitess/shard"
)

// describe returns package shard's view of a tablet's pod, which is nil while it is missing.
func (t tier) describe(name string, pod *corev1.Pod, health kube.Health, now time.Time) shard.Pod {
	described := shard.Pod{Name: name}
	if pod != nil {
		described = identify(pod)
		described.Name = name
	}
	described.Down = health.Why
	described.Hopeless = health.Hopeless != ""
	described.Skipped = t.skips(name)
	if pod == nil {
		return described
	}
	described.Leaving = terminating(pod)
	if !health.Available && !described.Hopeless && !described.Leaving {
		described.Recovering = health.Serving || t.mayRecover(pod, now)
	}
	drained := has(pod, drainStarted) || has(pod, released)
	if health.Available && drained {
		described.Down = "is being drained"
		described.Leaving = true
	}
	return described
}

// describeAlone is describe for a pod that has no workload to judge it by.
func (t tier) describeAlone(name string, pod *corev1.Pod, now time.Time) shard.Pod {
	return t.describe(name, pod, kube.Judge(pod, 0, now), now)
}

// identify returns a pod's names and addresses, by which its tablet's record is found.
func identify(pod *corev1.Pod) shard.Pod {
	identity := shard.Pod{Name: pod.Name, Namespace: pod.Namespace, UID: string(pod.UID), IP: pod.Status.PodIP}
	if pod.Spec.Hostname != "" && pod.Spec.Subdomain != "" {
		identity.DNSName = pod.Spec.Hostname + "." + pod.Spec.Subdomain + "." + pod.Namespace
	}
	return identity
}

// mayRecover reports whether a pod that is not Ready has not been so for long. A rollback has no reason to see a pod with
// the change through its start.
func (t tier) mayRecover(pod *corev1.Pod, now time.Time) bool {
	startingInRollback := t.Goal.Undo && !kube.Relapsed(pod)
	if kube.Finished(pod) || startingInRollback {
		return false
	}
	return kube.PodBrokenIn(pod, nil, t.Tier.Timeout(), now) > 0
}

// notServing reports whether a pod is not Ready, or is terminating. Neither depends on the time.
func notServing(pod *corev1.Pod) bool { return !kube.Judge(pod, 0, time.Now()).Serving }

func terminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

// runs reports whether a pod has a container that is named after a Vitess server, such as "vtgate".
func runs(pod *corev1.Pod, server string) bool {
	return containerNamed(pod.Spec.Containers, server) != nil
}

func containerNamed(containers []corev1.Container, name string) *corev1.Container {
	if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
		return &containers[i]
	}
	return nil
}

// commandLine returns that of a Vitess server's container, or nil.
func commandLine(containers []corev1.Container, server string) []string {
	if container := containerNamed(containers, server); container != nil {
		return slices.Concat(container.Command, container.Args)
	}
	return nil
}

// portOf finds a named port, first in the server's own container, since a sidecar may use the same name.
func portOf(pod *corev1.Pod, server, name string, usual int) int {
	containers := pod.Spec.Containers
	if own := containerNamed(containers, server); own != nil {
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

// workloadOf names the StatefulSet or the Deployment of a pod, or returns "".
func workloadOf(pod *corev1.Pod) string {
	if len(pod.OwnerReferences) == 0 {
		return ""
	}
	return strings.TrimSuffix(pod.OwnerReferences[0].Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
}
