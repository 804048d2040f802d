package kube

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// trim drops, from the kinds that come in thousands, what is bulky and no tier kind reads.
func trim(object Object) Object {
	switch object := object.(type) {
	case *corev1.Pod:
		trimPod(object)
	case *corev1.Node:
		object.ManagedFields, object.Status.Images = nil, nil
	case *appsv1.ReplicaSet:
		object.ManagedFields = nil
	}
	return object
}

func trimPod(pod *corev1.Pod) {
	pod.ManagedFields = nil
	delete(pod.Annotations, corev1.LastAppliedConfigAnnotation)
	spec := &pod.Spec
	spec.TopologySpreadConstraints, spec.SecurityContext, spec.EphemeralContainers = nil, nil, nil
	// Until a DaemonSet's pod is scheduled, only its affinity says which node it is for.
	if spec.NodeName != "" {
		spec.Affinity = nil
	}
	spec.InitContainers, spec.Containers = trimContainers(spec.InitContainers), trimContainers(spec.Containers)
	for i, volume := range spec.Volumes {
		source := &spec.Volumes[i].VolumeSource
		source.Projected, source.ConfigMap, source.Secret, source.DownwardAPI = nil, nil, nil, nil
		if volume.Ephemeral != nil {
			source.Ephemeral = &corev1.EphemeralVolumeSource{}
		}
	}
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			status := &statuses[i]
			status.VolumeMounts, status.Resources, status.AllocatedResources, status.User = nil, nil, nil, nil
		}
	}
}

func trimContainers(containers []corev1.Container) []corev1.Container {
	for i, c := range containers {
		containers[i] = corev1.Container{Name: c.Name, Image: c.Image, Command: c.Command, Args: c.Args, Ports: c.Ports, RestartPolicy: c.RestartPolicy}
	}
	return containers
}
