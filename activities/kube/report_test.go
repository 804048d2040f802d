package kube

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestAReportNamesTheReadinessGateThatHoldsAPod(t *testing.T) {
	const gate = "example.com/registered"
	containersReady := corev1.PodCondition{Type: corev1.ContainersReady, Status: corev1.ConditionTrue}
	for want, conditions := range map[string][]corev1.PodCondition{
		"is not ready: nothing has set its readiness gate example.com/registered": {containersReady},
		"is not ready: its readiness gate example.com/registered is False: health checks fail": {
			containersReady, {Type: gate, Status: corev1.ConditionFalse, Reason: "Unhealthy", Message: "health checks fail"},
		},
		"is not ready: its readiness gate example.com/registered is Unknown": {containersReady, {Type: gate, Status: corev1.ConditionUnknown}},
		// No gate is to blame before the containers are ready.
		"is not ready": {{Type: gate, Status: corev1.ConditionFalse}},
	} {
		pod := &corev1.Pod{
			Spec:   corev1.PodSpec{ReadinessGates: []corev1.PodReadinessGate{{ConditionType: gate}}},
			Status: corev1.PodStatus{Conditions: conditions},
		}
		assert.Equal(t, want, new(Cluster).cause(t.Context(), pod))
	}
}
