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

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func ago(length time.Duration) metav1.Time { return metav1.NewTime(noon.Add(-length)) }

// podOf is a pod that was admitted an hour before noon, and whose readiness last changed so long before it.
func podOf(ready corev1.ConditionStatus, changed time.Duration, containers ...corev1.ContainerStatus) *corev1.Pod {
	return &corev1.Pod{Status: corev1.PodStatus{
		StartTime: new(ago(time.Hour)), ContainerStatuses: containers,
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: ago(changed)}},
	}}
}

func waiting(reason, message string) corev1.ContainerStatus {
	return corev1.ContainerStatus{Name: "app", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}}
}

func running(since time.Duration) corev1.ContainerStatus {
	return corev1.ContainerStatus{Name: "app", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: ago(since)}}}
}

func exited(reason string, code, restarts int32, ran time.Duration) corev1.ContainerStatus {
	exit := &corev1.ContainerStateTerminated{Reason: reason, ExitCode: code, StartedAt: ago(ran), FinishedAt: ago(0)}
	return corev1.ContainerStatus{Name: "app", RestartCount: restarts, State: corev1.ContainerState{Terminated: exit}}
}

// after gives a container's present state the exit that came before it.
func after(exit, present corev1.ContainerStatus) corev1.ContainerStatus {
	present.RestartCount, present.LastTerminationState = exit.RestartCount, exit.State
	return present
}

func TestAPodIsAvailableOnceReadyForLongEnoughAndUntilItTerminates(t *testing.T) {
	pod, available := podOf(corev1.ConditionTrue, 4*time.Second), kube.Health{Serving: true, Available: true}
	assert.Equal(t, available, kube.Judge(pod, 4, noon))
	assert.Equal(t, available, kube.Judge(pod, 0, noon.Add(-time.Hour)), "a slow clock")
	assert.Equal(t, kube.Health{Serving: true, In: 6 * time.Second, Why: "has not been ready for minReadySeconds"}, kube.Judge(pod, 10, noon))
	pod.DeletionTimestamp = new(metav1.Now())
	assert.Equal(t, kube.Health{Why: "is terminating"}, kube.Judge(pod, 0, noon))
}

func TestARunThatARebootHasEndedDoesNotLengthenAPodsProbation(t *testing.T) {
	pod := podOf(corev1.ConditionTrue, time.Second, after(exited("Unknown", 255, 1, 5*time.Minute), running(time.Second)))
	assert.Equal(t, 9*time.Second, kube.Judge(pod, 0, noon).In)
}

func TestAPodThatHasRestartedIsAvailableOnlyOnceItHasOutlastedItsLastRun(t *testing.T) {
	for lastRun, left := range map[time.Duration]time.Duration{
		time.Second: 9 * time.Second, 20 * time.Second: 39 * time.Second, 5 * time.Minute: 119 * time.Second, time.Hour: 9 * time.Second,
	} {
		pod := podOf(corev1.ConditionTrue, time.Second, after(exited("Error", 1, 1, lastRun), running(time.Second)))
		assert.Equal(t, kube.Health{Serving: true, In: left, Why: "has only just restarted"}, kube.Judge(pod, 0, noon), lastRun)
		assert.True(t, kube.Judge(pod, 0, noon.Add(left)).Available, lastRun)
	}
}

func TestOnlyStatesThatWaitingCannotMendAreHopeless(t *testing.T) {
	backingOff := waiting("CrashLoopBackOff", "")
	neverStarted := exited("StartError", 128, 4, 0)
	neverStarted.State.Terminated.StartedAt = metav1.Unix(0, 0)
	for behaviour, test := range map[string]struct {
		status   corev1.ContainerStatus
		hopeless string
	}{
		"a first exit":                    {exited("Error", 1, 0, time.Second), ""},
		"a warm-up of three restarts":     {after(exited("Error", 1, 3, time.Second), backingOff), ""},
		"a fourth restart, backing off":   {after(exited("Error", 1, 4, time.Second), backingOff), "is crash-looping: container app exited with code 1"},
		"a fourth restart, just exited":   {exited("Error", 1, 4, time.Second), "is crash-looping: container app exited with code 1"},
		"restarts from long ago":          {exited("Error", 1, 9, time.Hour), ""},
		"out of memory":                   {after(exited("OOMKilled", 137, 4, time.Minute), backingOff), "is crash-looping: container app ran out of memory (OOMKilled, exit code 137)"},
		"a command that doesn't exist":    {neverStarted, "is crash-looping: container app could not run (exit code 128): "},
		"a container that can't run":      {exited("ContainerCannotRun", 127, 0, 0), "can't be started: container app could not run (exit code 127): "},
		"a fault of the runtime":          {exited("ContainerCannotRun", 128, 0, 0), ""},
		"a missing tag":                   {waiting("ErrImagePull", "app:9: not found"), "can't pull its image: container app: ErrImagePull: app:9: not found"},
		"a missing repository":            {waiting("ErrImagePull", "repository does not exist"), "can't pull its image: container app: ErrImagePull: repository does not exist"},
		"a gap in the node's own store":   {waiting("ErrImagePull", "content digest sha256:1: not found"), ""},
		"a slow registry":                 {waiting("ErrImagePull", "i/o timeout"), ""},
		"a kubelet that limits its pulls": {waiting("ErrImagePull", "pull QPS exceeded"), ""},
		"a back-off that gives no reason": {waiting("ImagePullBackOff", "Back-off pulling image"), ""},
		"a missing Secret":                {waiting("CreateContainerConfigError", "no secret"), "can't be started: container app: CreateContainerConfigError: no secret"},
		"a slow cache of Secrets":         {waiting("CreateContainerConfigError", "failed to sync secret cache"), ""},
		"a kubelet that has just started": {waiting("CreateContainerConfigError", "services have not yet been read at least once"), ""},
		"a start":                         {waiting("ContainerCreating", ""), ""},
	} {
		pod := podOf(corev1.ConditionFalse, time.Hour, test.status)
		assert.Equal(t, test.hopeless, kube.Judge(pod, 0, noon).Hopeless, behaviour)
		pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses = pod.Status.ContainerStatuses, nil
		assert.Equal(t, test.hopeless, kube.Judge(pod, 0, noon).Hopeless, "%s, in an init container", behaviour)
	}
	for reason, hopeless := range map[string]string{
		"Evicted": "", "Preempting": "", "UnexpectedAdmissionError": "", "TopologyAffinityError": "", "DeadlineExceeded": "has failed: DeadlineExceeded",
	} {
		assert.Equal(t, hopeless, kube.Judge(&corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed, Reason: reason}}, 0, noon).Hopeless)
	}
}

func TestASecretMayArriveAMomentAfterItsPod(t *testing.T) {
	pod := podOf(corev1.ConditionFalse, 0, waiting("CreateContainerConfigError", `secret "db" not found`))
	pod.Status.StartTime = new(ago(time.Second))
	assert.Equal(t, kube.Health{In: 29 * time.Second, Why: "can't be started"}, kube.Judge(pod, 0, noon))
	assert.NotEmpty(t, kube.Judge(pod, 0, noon.Add(29*time.Second)).Hopeless)
}

func TestAnOldPodIsBrokenOnlyOnceABlipOrAStartWouldBeOver(t *testing.T) {
	slowStart := &corev1.Probe{FailureThreshold: 6, PeriodSeconds: 10}
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		InitContainers: []corev1.Container{{Name: "sidecar", StartupProbe: slowStart}},
		Containers:     []corev1.Container{{Name: "app", StartupProbe: slowStart}, {Name: "metrics"}},
	}}
	inInit := podOf(corev1.ConditionFalse, 2*time.Minute, waiting("PodInitializing", ""))
	inInit.Status.Conditions = append(inInit.Status.Conditions, corev1.PodCondition{Type: corev1.PodInitialized, Status: corev1.ConditionFalse})
	inInit.Status.InitContainerStatuses = []corev1.ContainerStatus{running(2 * time.Minute)}
	pastInit := podOf(corev1.ConditionFalse, 4*time.Minute, running(0))
	pastInit.Status.InitContainerStatuses = []corev1.ContainerStatus{exited("Completed", 0, 0, 4*time.Minute)}
	for behaviour, test := range map[string]struct {
		pod  *corev1.Pod
		left time.Duration
	}{
		"a blip of a second":                      {podOf(corev1.ConditionFalse, time.Second, running(time.Hour)), 29 * time.Second},
		"unready for good":                        {podOf(corev1.ConditionFalse, time.Minute, running(time.Hour)), -30 * time.Second},
		"a restart has what the probes allow":     {podOf(corev1.ConditionFalse, time.Minute, running(50*time.Second)), 90 * time.Second},
		"an init container has half the timeout":  {inInit, 3 * time.Minute},
		"a start counts from the end of the init": {pastInit, 150 * time.Second},
	} {
		assert.Equal(t, test.left, kube.PodBrokenIn(test.pod, template, 10*time.Minute, noon), behaviour)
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
