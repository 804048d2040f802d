package apps

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/rollout"
)

// Unprobed reports whether the workload's pods are Ready as soon as their containers have started: no container or sidecar
// has a readiness probe, and there is no readiness gate.
func (w *Workload) Unprobed() bool {
	spec := &w.Template.Spec
	probed := func(container corev1.Container) bool { return container.ReadinessProbe != nil }
	return len(spec.ReadinessGates) == 0 && !slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), probed)
}

// WarnOfUnprobed gives one warning for all the workloads of a tier that are Unprobed.
func WarnOfUnprobed(preview *rollout.Preview, names []string) {
	const maxNamed = 5
	const consequence = "Ready shows only that a pod has started; add one, or give the tier a check"
	switch len(names) {
	case 0:
	case 1:
		preview.Warn("%s has no readiness probe, so %s", names[0], consequence)
	default:
		preview.Warn("%d workloads have no readiness probe (%s), so %s", len(names), rollout.Enumerate(names, maxNamed), consequence)
	}
}
