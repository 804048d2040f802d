package kube

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Health is the judgement of one pod. Its phrases read well after the pod's name.
type Health struct {
	// Available says that the pod has been Ready for minReadySeconds and is not terminating.
	Available bool
	// In is how long until the pod is available, if only minReadySeconds is missing. It is fit for Survey.Recheck.
	In time.Duration
	// Why says why the pod is not available, in few words that seldom change: "is not ready".
	Why string
	// Hopeless says why waiting won't help: "is crash-looping: container app exited with code 1".
	Hopeless string
}

// Judge judges a pod, which is nil if it is missing.
func Judge(pod *corev1.Pod, minReadySeconds int32, now time.Time) Health {
	switch {
	case pod == nil:
		return Health{Why: "is missing"}
	case pod.DeletionTimestamp != nil:
		// A terminating pod may stay Ready, and may exit with any code.
		return Health{Why: "is terminating"}
	case pod.Status.Phase == corev1.PodSucceeded:
		return Health{Why: "has exited"}
	case pod.Status.Phase == corev1.PodFailed:
		return judgeFailed(pod)
	}
	if ready := readyCondition(pod); ready != nil {
		left := ready.LastTransitionTime.Add(time.Duration(minReadySeconds) * time.Second).Sub(now)
		if minReadySeconds > 0 && left > 0 {
			return Health{In: left, Why: "has not been ready for minReadySeconds"}
		}
		return Health{Available: true}
	}
	health := Health{Why: "is not ready"}
	if unschedulable(pod) != nil {
		health.Why = "can't be scheduled"
	}
	for _, status := range containerStatuses(pod) {
		if why, detail := judgeContainer(status); detail != "" {
			return Health{Why: why, Hopeless: why + ": " + detail}
		} else if why != "" {
			health.Why = why
		}
	}
	return health
}

// Finished reports whether a pod's containers have ended for good.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// NodeReady reports whether a node exists and its kubelet is Ready.
func NodeReady(node *corev1.Node) bool {
	return node != nil && NodeReadiness(node).Status == corev1.ConditionTrue
}

// NodeReadiness returns a node's Ready condition, which is empty until its kubelet has reported.
func NodeReadiness(node *corev1.Node) corev1.NodeCondition {
	for i := range node.Status.Conditions {
		if node.Status.Conditions[i].Type == corev1.NodeReady {
			return node.Status.Conditions[i]
		}
	}
	return corev1.NodeCondition{}
}

// judgeFailed holds against a pod only a failure of its own, not one that its node or the scheduler brought about.
func judgeFailed(pod *corev1.Pod) Health {
	disrupted := condition(pod, corev1.DisruptionTarget)
	reason := pod.Status.Reason
	if disrupted != nil && disrupted.Status == corev1.ConditionTrue || strings.HasPrefix(reason, "OutOf") ||
		slices.Contains([]string{"Evicted", "Preempting", "Shutdown", "NodeShutdown", "Terminated", "NodeAffinity"}, reason) {
		return Health{Why: "was evicted"}
	}
	health := Health{Why: "has failed", Hopeless: "has failed"}
	for _, status := range containerStatuses(pod) {
		if exit := status.State.Terminated; exit != nil && exit.ExitCode != 0 {
			health.Hopeless += ": " + describeExit(status.Name, exit)
			return health
		}
	}
	if detail := strings.TrimSpace(reason + " " + pod.Status.Message); detail != "" {
		health.Hopeless += ": " + detail
	}
	return health
}

// judgeContainer returns why a container is not running, if that is remarkable, and a detail if it is hopeless.
func judgeContainer(status corev1.ContainerStatus) (why, hopeless string) {
	const crashLooping, notPulled = "is crash-looping", "can't pull its image"
	var waiting corev1.ContainerStateWaiting
	if status.State.Waiting != nil {
		waiting = *status.State.Waiting
	}
	exit, message := lastExit(status), strings.ToLower(waiting.Message)
	said := strings.TrimSuffix(fmt.Sprintf("container %s: %s: %s", status.Name, waiting.Reason, waiting.Message), ": ")
	switch waiting.Reason {
	case "CrashLoopBackOff":
		return crashLooping, describeExit(status.Name, exit)
	case "ErrImagePull", "ImagePullBackOff":
		if strings.Contains(message, "not found") || strings.Contains(message, "manifest unknown") {
			return notPulled, said
		}
		return notPulled, ""
	case "InvalidImageName", "ErrImageNeverPull":
		return notPulled, said
	case "CreateContainerConfigError":
		// The kubelet gives this reason too while its own cache of Secrets and ConfigMaps is slow.
		if strings.Contains(message, "failed to sync") {
			return "", ""
		}
		return "can't be started", said
	}
	switch {
	case exit == nil || status.State.Running != nil:
	case exit.Reason == "ContainerCannotRun" && exit.ExitCode != 128:
		return "can't be started", describeExit(status.Name, exit)
	case status.State.Terminated != nil && exit.ExitCode != 0 && status.RestartCount >= 2:
		// A kubelet may show the last exit, and not CrashLoopBackOff, for most of each back-off.
		return crashLooping, describeExit(status.Name, exit)
	}
	return "", ""
}

func describeExit(container string, exit *corev1.ContainerStateTerminated) string {
	switch {
	case exit == nil:
		return fmt.Sprintf("container %s keeps exiting", container)
	case exit.Reason == "OOMKilled":
		return fmt.Sprintf("container %s ran out of memory (OOMKilled, exit code %d)", container, exit.ExitCode)
	case exit.Reason == "StartError" || exit.Reason == "ContainerCannotRun":
		return fmt.Sprintf("container %s could not run (exit code %d): %s", container, exit.ExitCode, exit.Message)
	}
	return fmt.Sprintf("container %s exited with code %d", container, exit.ExitCode)
}

func lastExit(status corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	if status.State.Terminated != nil {
		return status.State.Terminated
	}
	return status.LastTerminationState.Terminated
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if pod.Status.Conditions[i].Type == kind {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// readyCondition is nil unless the pod is Ready.
func readyCondition(pod *corev1.Pod) *corev1.PodCondition {
	if ready := condition(pod, corev1.PodReady); ready != nil && ready.Status == corev1.ConditionTrue {
		return ready
	}
	return nil
}

func unschedulable(pod *corev1.Pod) *corev1.PodCondition {
	if scheduled := condition(pod, corev1.PodScheduled); scheduled != nil && scheduled.Status == corev1.ConditionFalse {
		return scheduled
	}
	return nil
}
