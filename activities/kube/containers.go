package kube

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// crashLoopRestarts is the restart from which a container is in a crash loop. One that waits for a neighbour, as
	// vttablet does for mysqld, exits two or three times, and a kubelet says CrashLoopBackOff from the second exit on.
	crashLoopRestarts = 4
	// longRun is how long a container must run for a kubelet to forget its earlier exits.
	longRun = 10 * time.Minute
	// A container that has restarted is on probation for twice as long as its last run, within these bounds.
	shortestProbation = 10 * time.Second
	longestProbation  = 2 * time.Minute
	// A pod that turns Ready after it has run for lateReadiness must stay so for confirmation.
	lateReadiness = 2 * time.Second
	confirmation  = 5 * time.Second
	// secretPatience is how long a pod may wait for a Secret or a ConfigMap that something else is still making.
	secretPatience = 30 * time.Second
)

// containerTrouble is why a container is not running. The zero value is nothing remarkable.
type containerTrouble struct {
	why string
	// hopeless is the detail, if waiting won't help once the pod has been on its node for as long as after.
	hopeless string
	after    time.Duration
}

// The troubles of a container. They read well after its pod's name.
const (
	cannotPull  = "can't pull its image"
	cannotStart = "can't be started"
	restarting  = "is restarting"
)

func judgeContainer(status corev1.ContainerStatus) containerTrouble {
	var waiting corev1.ContainerStateWaiting
	if status.State.Waiting != nil {
		waiting = *status.State.Waiting
	}
	message := strings.ToLower(waiting.Message)
	said := strings.TrimSuffix(fmt.Sprintf("container %s: %s: %s", status.Name, waiting.Reason, waiting.Message), ": ")
	switch waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff":
		return judgePull(message, said)
	case "InvalidImageName", "ErrImageNeverPull":
		return containerTrouble{why: cannotPull, hopeless: said}
	case "CreateContainerConfigError":
		kubeletIsCatchingUp := containsAny(message, "failed to sync", "services have not yet been read")
		if kubeletIsCatchingUp {
			return containerTrouble{}
		}
		return containerTrouble{why: cannotStart, hopeless: said, after: secretPatience}
	}
	return judgeExits(status, waiting.Reason == "CrashLoopBackOff")
}

// judgePull tells an image that doesn't exist from a pull that may yet work. message is the kubelet's, in lower case.
func judgePull(message, said string) containerTrouble {
	faultOfTheNode := containsAny(message, "content digest", "content store", "parent snapshot")
	switch {
	case faultOfTheNode:
	case containsAny(message, "not found", "manifest unknown", "name unknown"):
		return containerTrouble{why: cannotPull, hopeless: said}
	case strings.Contains(message, "repository does not exist"):
		// A registry says the same of a private repository, whose pull secret may be on its way.
		return containerTrouble{why: cannotPull, hopeless: said, after: secretPatience}
	}
	return containerTrouble{why: cannotPull}
}

// judgeExits tells a crash loop, or a program that can't be run, from a few restarts.
func judgeExits(status corev1.ContainerStatus, backingOff bool) containerTrouble {
	exit := lastExit(status)
	// A kubelet may show the last exit, and not CrashLoopBackOff, for most of each back-off.
	justFailed := status.State.Terminated != nil && exit.ExitCode != 0
	crashed := backingOff || justFailed
	cannotRun := exit != nil && status.State.Running == nil && exit.Reason == "ContainerCannotRun" && exit.ExitCode != 128
	switch {
	case cannotRun:
		return containerTrouble{why: cannotStart, hopeless: describeExit(status.Name, exit)}
	case !crashed:
		return containerTrouble{}
	case status.RestartCount >= crashLoopRestarts && runTime(exit) < longRun:
		return containerTrouble{why: "is crash-looping", hopeless: describeExit(status.Name, exit)}
	}
	return containerTrouble{why: restarting}
}

// probationLeft is how much longer the containers of a Ready pod must run to show that they have stopped restarting. With
// no readiness probe, a container that keeps crashing is Ready for a moment after each restart.
func probationLeft(pod *corev1.Pod, now time.Time) (left time.Duration) {
	for _, statuses := range [...][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			if status := &statuses[i]; status.RestartCount > 0 && status.State.Running != nil {
				ends := status.State.Running.StartedAt.Add(probationAfter(status.LastTerminationState.Terminated))
				left = max(left, ends.Sub(now))
			}
		}
	}
	return left
}

// confirmationLeft is how much longer a pod that was running and not Ready must stay Ready to be believed. A kubelet that
// has just started calls every running container ready, until it has set up the probes a moment later.
func confirmationLeft(pod *corev1.Pod, now time.Time) time.Duration {
	since := readyCondition(pod).LastTransitionTime.Time
	ranUnready := func(status corev1.ContainerStatus) bool {
		running := status.State.Running
		return running != nil && !running.StartedAt.IsZero() && since.Sub(running.StartedAt.Time) >= lateReadiness
	}
	if !slices.ContainsFunc(pod.Status.ContainerStatuses, ranUnready) {
		return 0
	}
	return since.Add(confirmation).Sub(now)
}

func probationAfter(exit *corev1.ContainerStateTerminated) time.Duration {
	// The length of a run that its node's reboot has ended says nothing about the container.
	lostWithNode := exit != nil && exit.Reason == "Unknown"
	if lostWithNode || runTime(exit) >= longRun {
		return shortestProbation
	}
	return min(max(2*runTime(exit), shortestProbation), longestProbation)
}

// runTime is how long a container ran before an exit. It is zero if that is unknown, or the container never started.
func runTime(exit *corev1.ContainerStateTerminated) time.Duration {
	// containerd gives the epoch as the start of a container that it could not run.
	if exit == nil || exit.StartedAt.Unix() <= 0 || exit.FinishedAt.IsZero() {
		return 0
	}
	return exit.FinishedAt.Sub(exit.StartedAt.Time)
}

func containsAny(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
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
