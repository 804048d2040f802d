package kube_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
)

func TestAPodThatRanUnreadyIsAvailableOnlyOnceItHasStayedReady(t *testing.T) {
	turned := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	readyAfter := func(wait time.Duration) *corev1.Pod {
		running := &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(turned.Add(-wait))}
		return &corev1.Pod{Status: corev1.PodStatus{
			Phase:             corev1.PodRunning,
			Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(turned)}},
			ContainerStatuses: []corev1.ContainerStatus{{Name: "app", Ready: true, State: corev1.ContainerState{Running: running}}},
		}}
	}

	require.Equal(t, kube.Health{Serving: true, In: 4 * time.Second, Why: "has only just turned ready"},
		kube.Judge(readyAfter(time.Minute), 0, turned.Add(time.Second)))
	require.True(t, kube.Judge(readyAfter(time.Minute), 0, turned.Add(5*time.Second)).Available)
	require.True(t, kube.Judge(readyAfter(time.Second), 0, turned).Available)
}
