package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// creating is the outcome of a pod that has not started.
const creating Outcome = "creating"

// crashRestarts is how often a scripted crash loop has restarted when it is first reported.
const crashRestarts = 3

// A podState is all that a pod's status is rendered from. The zero value has not been reported.
type podState struct {
	outcome Outcome
	// container is the one that the outcome is about. The others run well.
	container string
	ready     bool
	exitCode  int32
	restarts  int32
}

func (s podState) notReady() podState {
	s.ready = false
	return s
}

// report writes the pod's status if its state has changed. Like a kubelet it patches, so that the conditions of
// others stay, and names the UID, so that a successor of the same name is not hit.
func (a *agent) report(ctx context.Context, pod *corev1.Pod, l *life, state podState) error {
	if state == l.reported {
		return nil
	}
	if state.ready != l.reported.ready || l.readyFlip.IsZero() {
		l.readyFlip = time.Now()
	}
	patch, err := json.Marshal(struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   corev1.PodStatus  `json:"status"`
	}{metav1.ObjectMeta{UID: pod.UID}, state.render(pod, l)})
	if err != nil {
		return err
	}
	_, err = a.client.CoreV1().Pods(pod.Namespace).
		Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil {
		return err
	}
	if state.outcome != l.reported.outcome {
		a.warn(ctx, pod, state)
	}
	l.reported = state
	return nil
}

func (s podState) render(pod *corev1.Pod, l *life) corev1.PodStatus {
	ready := corev1.ConditionFalse
	if s.ready {
		ready = corev1.ConditionTrue
	}
	admitted, flipped := metav1.NewTime(l.admitted), metav1.NewTime(l.readyFlip)
	status := corev1.PodStatus{
		Phase: s.phase(), HostIP: "127.0.0.1", PodIP: l.ip, PodIPs: []corev1.PodIP{{IP: l.ip}}, StartTime: &admitted,
		Conditions: []corev1.PodCondition{
			{Type: corev1.PodInitialized, Status: corev1.ConditionTrue, LastTransitionTime: admitted},
			{Type: corev1.ContainersReady, Status: ready, LastTransitionTime: flipped},
			{Type: corev1.PodReady, Status: ready, LastTransitionTime: flipped},
		},
	}
	for _, container := range pod.Spec.InitContainers {
		status.InitContainerStatuses = append(status.InitContainerStatuses,
			podState{outcome: Succeed, ready: true}.renderContainer(container, admitted))
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, s.of(container).renderContainer(container, flipped))
	}
	return status
}

func (s podState) phase() corev1.PodPhase {
	switch s.outcome {
	case creating, ImageNotFound, ConfigError:
		return corev1.PodPending
	case Succeed:
		return corev1.PodSucceeded
	case Fail:
		return corev1.PodFailed
	default:
		return corev1.PodRunning
	}
}

func (s podState) of(container corev1.Container) podState {
	switch {
	case container.Name == s.container, s.outcome == creating, s.outcome == Ready, s.outcome == Succeed:
		return s
	case s.outcome == Fail:
		return podState{outcome: Succeed}
	default:
		return podState{outcome: Ready, ready: true}
	}
}

func (s podState) renderContainer(container corev1.Container, at metav1.Time) corev1.ContainerStatus {
	status := corev1.ContainerStatus{Name: container.Name, Image: container.Image, Ready: s.ready, RestartCount: s.restarts}
	wait := func(reason, message string) {
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: reason, Message: message}
	}
	exit := func(reason string, code int32) *corev1.ContainerStateTerminated {
		return &corev1.ContainerStateTerminated{
			Reason: reason, ExitCode: code, StartedAt: at, FinishedAt: at, ContainerID: "sandbox://" + container.Name,
		}
	}
	switch s.outcome {
	case creating:
		wait("ContainerCreating", "")
	case Ready, NeverReady:
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: at}
	case CrashLoop, OutOfMemory:
		wait("CrashLoopBackOff", "back-off 40s restarting failed container="+container.Name)
		status.RestartCount += crashRestarts
		status.LastTerminationState.Terminated = exit("Error", s.exitCode)
		if s.outcome == OutOfMemory {
			status.LastTerminationState.Terminated = exit("OOMKilled", 137)
		}
	case ImageNotFound:
		wait("ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q: ErrImagePull: %s", container.Image, pullError(container.Image)))
	case ConfigError:
		wait("CreateContainerConfigError", missingConfig)
	case Succeed:
		status.State.Terminated = exit("Completed", 0)
	case Fail:
		status.State.Terminated = exit("Error", s.exitCode)
	}
	status.Started = new(status.State.Running != nil)
	return status
}
