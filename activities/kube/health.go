package kube

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/rollout"
)

// Health is the judgement of one pod. Its phrases read well after the pod's name.
type Health struct {
	// Serving says that the pod is Ready and not terminating, so it gets traffic.
	Serving bool
	// Available says that the pod also has been Ready for minReadySeconds, and is no longer restarting.
	Available bool
	// In is how long until time alone changes the judgement, or zero. It is fit for Survey.Recheck.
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
	case readyCondition(pod) != nil:
		return judgeReady(pod, minReadySeconds, now)
	}
	return judgeUnready(pod, now)
}

func judgeReady(pod *corev1.Pod, minReadySeconds int32, now time.Time) Health {
	if left := probationLeft(pod, now); left > 0 {
		return Health{Serving: true, In: left, Why: "has only just restarted"}
	}
	if left := confirmationLeft(pod, now); left > 0 {
		return Health{Serving: true, In: left, Why: "has only just turned ready"}
	}
	left := readyCondition(pod).LastTransitionTime.Add(time.Duration(minReadySeconds) * time.Second).Sub(now)
	if minReadySeconds > 0 && left > 0 {
		return Health{Serving: true, In: left, Why: "has not been ready for minReadySeconds"}
	}
	return Health{Serving: true, Available: true}
}

func judgeUnready(pod *corev1.Pod, now time.Time) Health {
	health := Health{Why: "is not ready"}
	if unschedulable(pod) != nil {
		health.Why = "can't be scheduled"
	}
	for _, status := range containerStatuses(pod) {
		found := judgeContainer(status)
		if found.why == "" {
			continue
		}
		health.Why = found.why
		if found.hopeless == "" {
			continue
		}
		if left := admittedAt(pod).Add(found.after).Sub(now); found.after > 0 && left > 0 {
			health.In = rollout.Sooner(health.In, left)
			continue
		}
		return Health{Why: found.why, Hopeless: found.why + ": " + found.hopeless}
	}
	return health
}

// PodReady reports whether a pod has the condition Ready, as one that is terminating may.
func PodReady(pod *corev1.Pod) bool { return readyCondition(pod) != nil }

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

// The reasons with which a pod fails through no fault of its own. Its controller makes another.
var (
	evictionReasons  = []string{"Evicted", "Preempting", "Shutdown", "NodeShutdown", "Terminated", "NodeAffinity"}
	rejectionReasons = []string{"UnexpectedAdmissionError", "TopologyAffinityError", "SMTAlignmentError"}
)

// judgeFailed calls a pod hopeless only for a failure of its own, not one that its node or the scheduler brought about.
func judgeFailed(pod *corev1.Pod) Health {
	reason := pod.Status.Reason
	target := condition(pod, corev1.DisruptionTarget)
	disrupted := target != nil && target.Status == corev1.ConditionTrue
	switch {
	case disrupted, strings.HasPrefix(reason, "OutOf"), slices.Contains(evictionReasons, reason):
		return Health{Why: "was evicted"}
	case slices.Contains(rejectionReasons, reason):
		return Health{Why: "was rejected by its node"}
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

// admittedAt is when a kubelet took the pod on.
func admittedAt(pod *corev1.Pod) time.Time {
	if pod.Status.StartTime != nil {
		return pod.Status.StartTime.Time
	}
	return pod.CreationTimestamp.Time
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
