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

// realBackOff is a kubelet's first back-off. Messages give its times, not the compressed ones.
const realBackOff = 10 * time.Second

// report writes the pod's status if its state has changed. Like a kubelet it patches, so that the conditions of
// others stay, and names the UID, so that a successor of the same name is not hit.
func (a *agent) report(ctx context.Context, pod *corev1.Pod, l *life, state podState) error {
	if state == l.reported {
		return nil
	}
	if state.podReady() != l.reported.podReady() || l.readyFlip.IsZero() {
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
	l.reported = state
	a.warn(ctx, pod, l)
	return nil
}

// podReady is the Ready condition. It is the only thing that a controller changes on the pods of a lost node.
func (s podState) podReady() bool { return s.ready && !s.unreachable }

func (s podState) render(pod *corev1.Pod, l *life) corev1.PodStatus {
	condition := func(kind corev1.PodConditionType, holds bool, since time.Time) corev1.PodCondition {
		status := corev1.ConditionFalse
		if holds {
			status = corev1.ConditionTrue
		}
		return corev1.PodCondition{Type: kind, Status: status, LastTransitionTime: metav1.NewTime(since)}
	}
	isInitialized := len(pod.Spec.InitContainers) == 0 || s.stage > initializing
	status := corev1.PodStatus{
		Phase: s.phase(), HostIP: "127.0.0.1", StartTime: new(metav1.NewTime(l.admitted)),
		Conditions: []corev1.PodCondition{
			condition(corev1.PodInitialized, isInitialized, l.admitted),
			condition(corev1.ContainersReady, s.ready, l.readyFlip),
			condition(corev1.PodReady, s.podReady(), l.readyFlip),
		},
	}
	if s.stage > creating {
		status.PodIP, status.PodIPs = l.ip, []corev1.PodIP{{IP: l.ip}}
	}
	for i, container := range pod.Spec.InitContainers {
		status.InitContainerStatuses = append(status.InitContainerStatuses, s.ofInitial(i, container, l).renderContainer(pod, container))
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, s.of(container, l).renderContainer(pod, container))
	}
	return status
}

func (s podState) phase() corev1.PodPhase {
	doneUnseen := s.stage == done && s.restarts == 0 && s.exit.finished.Equal(s.exit.started)
	switch {
	case s.stage < running, doneUnseen:
		return corev1.PodPending
	case s.stage != ended:
		return corev1.PodRunning
	case s.exit.code == 0:
		return corev1.PodSucceeded
	default:
		return corev1.PodFailed
	}
}

// of returns the state of one of the pod's containers.
func (s podState) of(container corev1.Container, l *life) podState {
	switch {
	case container.Name == s.container, s.stage <= initialized:
		return s
	case s.stage == ended:
		return podState{stage: ended, exit: exitWith(0), restarts: s.reboots}
	case s.stage == rebooted:
		return podState{stage: rebooted, exit: s.exit, restarts: max(0, s.reboots-1)}
	default:
		return podState{stage: running, since: l.since, ready: true, restarts: s.reboots}
	}
}

// ofInitial returns the state of an init container. The first one takes all of the start time.
func (s podState) ofInitial(index int, container corev1.Container, l *life) podState {
	isSidecar := container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways
	switch {
	case s.stage == initializing && index == 0:
		return podState{stage: running, since: l.since}
	case s.stage <= initializing:
		return s
	case isSidecar && s.stage == initialized:
		return podState{stage: running, since: l.since, ready: true}
	case isSidecar:
		return s.of(container, l)
	default:
		return podState{stage: ended, ready: true, exit: exit{reason: "Completed", started: l.since, finished: l.since}}
	}
}

func (s podState) renderContainer(pod *corev1.Pod, container corev1.Container) corev1.ContainerStatus {
	status := corev1.ContainerStatus{
		Name: container.Name, Image: container.Image, Ready: s.ready, RestartCount: s.restarts, Started: new(s.stage == running),
	}
	status.LastTerminationState.Terminated = s.exit.render(container)
	switch s.stage {
	case running:
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(s.since)}
	case exited, rebooted, done, ended:
		status.State.Terminated, status.LastTerminationState.Terminated = s.exit.render(container), s.earlier.render(container)
	default:
		reason, message := s.waitsFor(pod, container)
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: reason, Message: message}
	}
	return status
}

func (s podState) waitsFor(pod *corev1.Pod, container corev1.Container) (reason, message string) {
	switch {
	case s.stage == pullFailed:
		return "ErrImagePull", pullError(container.Image)
	case s.stage == pullBackOff:
		return "ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q: ErrImagePull: %s", container.Image, pullError(container.Image))
	case s.stage == misconfigured:
		return "CreateContainerConfigError", missingConfig
	case s.stage == backingOff:
		return "CrashLoopBackOff", fmt.Sprintf("back-off %s restarting failed container=%s pod=%s",
			doubled(realBackOff, s.setbacks-2), container.Name, fullName(pod))
	case len(pod.Spec.InitContainers) > 0:
		return "PodInitializing", ""
	default:
		return "ContainerCreating", ""
	}
}

func (e exit) render(container corev1.Container) *corev1.ContainerStateTerminated {
	if e == (exit{}) {
		return nil
	}
	return &corev1.ContainerStateTerminated{
		Reason: e.reason, Message: e.message, ExitCode: e.code, ContainerID: "sandbox://" + container.Name,
		StartedAt: metav1.NewTime(e.started), FinishedAt: metav1.NewTime(e.finished),
	}
}

// fullName is how a kubelet names a pod in its messages.
func fullName(pod *corev1.Pod) string {
	return fmt.Sprintf("%s_%s(%s)", pod.Name, pod.Namespace, pod.UID)
}
