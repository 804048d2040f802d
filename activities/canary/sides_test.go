package canary

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
)

func TestASideIsCrowdedOnlyOnceTheClusterHasHadTimeToGrow(t *testing.T) {
	began := time.Now()
	pending := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(began)}}
	starting := pending.DeepCopy()
	pending.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
	deployment := &appsv1.Deployment{}
	state := &apps.State{Workload: apps.Of(deployment), Observed: true, Desired: 2}
	crowdedAfter := func(wait time.Duration, second apps.Place) bool {
		state.Places = []apps.Place{{Pod: starting, Updated: true, Health: kube.Health{Available: true}}, second}
		return sideOf(state, time.Minute, began.Add(wait)).crowded
	}

	require.False(t, crowdedAfter(time.Second, apps.Place{Pod: pending, Updated: true}))
	require.True(t, crowdedAfter(time.Hour, apps.Place{Pod: pending, Updated: true}))
	require.False(t, crowdedAfter(time.Hour, apps.Place{Pod: starting, Updated: true}), "a pod that has a node lacks no room")

	deployment.Status.Conditions = []appsv1.DeploymentCondition{
		{Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(began)},
	}
	state.Trouble = "exceeded quota: pods"
	require.False(t, crowdedAfter(time.Second, apps.Place{Updated: true}))
	require.True(t, crowdedAfter(time.Hour, apps.Place{Updated: true}))
	state.Trouble = "violates PodSecurity"
	require.False(t, crowdedAfter(time.Hour, apps.Place{Updated: true}))
}
