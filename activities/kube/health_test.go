package kube_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

func TestAPodIsAvailableOnceReadyForLongEnoughAndUntilItTerminates(t *testing.T) {
	now := time.Now()
	pod := &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{
		{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now.Add(-4 * time.Second))},
	}}}
	assert.Equal(t, kube.Health{Available: true}, kube.Judge(pod, 4, now))
	assert.Equal(t, kube.Health{Available: true}, kube.Judge(pod, 0, now.Add(-time.Hour)), "a slow clock")
	assert.Equal(t, kube.Health{In: 6 * time.Second, Why: "has not been ready for minReadySeconds"}, kube.Judge(pod, 10, now))
	pod.DeletionTimestamp = new(metav1.Now())
	assert.Equal(t, kube.Health{Why: "is terminating"}, kube.Judge(pod, 0, now))
}

func TestOnlyStatesThatWaitingCannotMendAreHopeless(t *testing.T) {
	waiting := func(reason, message string) corev1.ContainerStatus {
		return corev1.ContainerStatus{Name: "app", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}}
	}
	exited := func(reason string, code, restarts int32) corev1.ContainerStatus {
		return corev1.ContainerStatus{Name: "app", RestartCount: restarts, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: reason, ExitCode: code}}}
	}
	outOfMemory := waiting("CrashLoopBackOff", "")
	outOfMemory.LastTerminationState = exited("OOMKilled", 137, 0).State
	for _, test := range []struct {
		status   corev1.ContainerStatus
		hopeless string
	}{
		{outOfMemory, "is crash-looping: container app ran out of memory (OOMKilled, exit code 137)"},
		{exited("Error", 1, 0), ""},
		{exited("Error", 1, 2), "is crash-looping: container app exited with code 1"},
		{exited("ContainerCannotRun", 127, 0), "can't be started: container app could not run (exit code 127): "},
		{exited("ContainerCannotRun", 128, 0), ""},
		{waiting("ErrImagePull", "app:9: not found"), "can't pull its image: container app: ErrImagePull: app:9: not found"},
		{waiting("ErrImagePull", "i/o timeout"), ""},
		{waiting("ImagePullBackOff", "Back-off pulling image"), ""},
		{waiting("CreateContainerConfigError", "no secret"), "can't be started: container app: CreateContainerConfigError: no secret"},
		{waiting("CreateContainerConfigError", "failed to sync secret cache"), ""},
		{waiting("ContainerCreating", ""), ""},
	} {
		statuses := []corev1.ContainerStatus{test.status}
		for _, status := range []corev1.PodStatus{{ContainerStatuses: statuses}, {InitContainerStatuses: statuses}} {
			assert.Equal(t, test.hopeless, kube.Judge(&corev1.Pod{Status: status}, 0, time.Now()).Hopeless)
		}
	}
	for reason, hopeless := range map[string]string{"Evicted": "", "Preempting": "", "DeadlineExceeded": "has failed: DeadlineExceeded"} {
		assert.Equal(t, hopeless, kube.Judge(&corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed, Reason: reason}}, 0, time.Now()).Hopeless)
	}
}

func TestOnlyErrorsThatARetryCannotMendArePermanent(t *testing.T) {
	pods, cause := corev1.Resource("pods"), errors.New("no")
	for _, err := range []error{
		rollout.Fail("pod/a", "no"), apierrors.NewForbidden(pods, "a", cause), apierrors.NewBadRequest("no"),
		apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, "a", nil), apierrors.NewNotFound(corev1.Resource("namespaces"), "a"),
	} {
		assert.NotNil(t, kube.Permanent(fmt.Errorf("wrapped: %w", err)), err)
	}
	for _, err := range []error{
		nil, cause, apierrors.NewUnauthorized("no"), apierrors.NewTooManyRequests("no", 1), apierrors.NewInternalError(cause),
		apierrors.NewServiceUnavailable("no"), apierrors.NewConflict(pods, "a", cause), apierrors.NewNotFound(pods, "a"),
	} {
		assert.Nil(t, kube.Permanent(err), err)
	}
}
