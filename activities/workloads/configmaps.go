package workloads

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// readsConfigMap reports whether a pod has a ConfigMap in a volume or in its environment.
func readsConfigMap(pod *corev1.PodSpec, name string) bool {
	var used []string
	for _, volume := range pod.Volumes {
		used = append(used, configMapsOfVolume(volume)...)
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		used = append(used, configMapsOfEnvironment(container)...)
	}
	return slices.Contains(used, name)
}

func configMapsOfVolume(volume corev1.Volume) (names []string) {
	if volume.ConfigMap != nil {
		return []string{volume.ConfigMap.Name}
	}
	if volume.Projected == nil {
		return nil
	}
	for _, source := range volume.Projected.Sources {
		if source.ConfigMap != nil {
			names = append(names, source.ConfigMap.Name)
		}
	}
	return names
}

func configMapsOfEnvironment(container corev1.Container) (names []string) {
	for _, source := range container.EnvFrom {
		if source.ConfigMapRef != nil {
			names = append(names, source.ConfigMapRef.Name)
		}
	}
	for _, variable := range container.Env {
		if variable.ValueFrom != nil && variable.ValueFrom.ConfigMapKeyRef != nil {
			names = append(names, variable.ValueFrom.ConfigMapKeyRef.Name)
		}
	}
	return names
}
