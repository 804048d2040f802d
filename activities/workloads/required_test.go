package workloads

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"stagger.dev/stagger/activities/kube/apps"
)

func TestKranesTimeoutsAreReadWithOrWithoutTheirPrefix(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"45s": 45 * time.Second, "3m": 3 * time.Minute, "1H30M": 90 * time.Minute, "PT0.25H": 15 * time.Minute,
		"P1DT2H": 26 * time.Hour, "\t90\n": 90 * time.Second,
	} {
		got, err := parseTimeout(text)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "soon", "0s", "-5s", "PT", "1.2.3s", "5ms"} {
		_, err := parseTimeout(text)
		require.Error(t, err, text)
	}
}

func TestMaxUnavailableNeverLetsAWorkloadPassWithNoNewPod(t *testing.T) {
	deployment := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Strategy: appsv1.DeploymentStrategy{
		Type: apps.RollingUpdate, RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromString("100%"))},
	}}}
	for desired, want := range map[int]int{0: 0, 1: 1, 10: 1} {
		got, err := requiredPods("maxUnavailable", apps.Of(deployment), desired)
		require.NoError(t, err)
		require.Equal(t, want, got, "of %d", desired)
	}
}
