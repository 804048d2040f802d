package vitess

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/vitess/gate"
	"stagger.dev/stagger/rollout"
)

const externalCause = "an external MySQL, whose primary Vitess can't reparent"

// overExternalMySQL refuses a tablet's pod if Vitess does not manage its MySQL.
func overExternalMySQL(pod *corev1.Pod) *rollout.Failure {
	if !isExternalPool(pod.Labels[poolLabel]) && !unmanaged(pod.Spec.Containers) {
		return nil
	}
	return rollout.Fail("pod/"+pod.Name, "its tablet runs over %s; restart it by hand, "+
		"after TabletExternallyReparented if it is the primary", externalCause)
}

func isExternalPool(poolType string) bool { return strings.HasPrefix(poolType, "external") }

// unmanaged reports whether a vttablet is told to leave its MySQL alone.
func unmanaged(containers []corev1.Container) bool {
	return gate.IsOn(commandLine(containers, "vttablet"), "unmanaged")
}
