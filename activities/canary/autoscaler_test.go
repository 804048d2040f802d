package canary

import (
	"testing"

	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"sigs.k8s.io/yaml"
)

func TestOnlyMetricsOfTheLoadAskForMoreContenders(t *testing.T) {
	var autoscaler autoscalingv2.HorizontalPodAutoscaler
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
spec:
  metrics:
    - resource: {name: cpu, target: {averageUtilization: 80}}
    - external: {target: {averageValue: "10"}}
    - resource: {name: memory, target: {averageUtilization: 50}}
    - object: {target: {value: "1"}}
status:
  currentMetrics:
    - resource: {name: cpu, current: {averageUtilization: 40}}
    - external: {current: {averageValue: "5"}}
    - resource: {name: memory, current: {averageUtilization: 45}}
`), &autoscaler))
	require.Equal(t, 10, demand(&autoscaler, 16, 20), "the CPU is averaged over both sides")
	require.Equal(t, 15, demand(&autoscaler, 30, 20), "an external metric is averaged over the replicas")

	metrics := autoscaler.Spec.Metrics
	for i, want := range []bool{false, false, true, true} {
		autoscaler.Spec.Metrics = metrics[i : i+1]
		require.Equal(t, want, inflatable(&autoscaler), "metric %d", i)
	}
}
