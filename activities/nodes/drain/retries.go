package drain

import (
	"fmt"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/rollout"
)

// The exit codes of a container that is stopped by SIGKILL and by SIGTERM.
const (
	exitOnKill = 137
	exitOnTerm = 143
)

// A jobStop is the stop of one pod of a Job. Its methods follow the rules of Kubernetes' Job controller.
type jobStop struct {
	job *batchv1.Job
	pod *corev1.Pod
	// all has every pod of the Job, finished ones too.
	all []*corev1.Pod
	// evicted says that the pod is evicted, and so gets the condition DisruptionTarget. A deleted one doesn't.
	evicted bool
}

// ruling keeps a pod whose stop would fail its Job for good. A stop that uses up a retry claims it, so that pods that go
// together can't use up more than there are.
func (s jobStop) ruling() guard.Ruling {
	name := "Job " + s.job.Namespace + "/" + s.job.Name
	waits := func(why string) guard.Ruling {
		return guard.Ruling{WaitsFor: fmt.Sprintf("%s to finish, since %s; to evict it anyway, %s", name, why, adviseException(s.pod, evictJobs))}
	}
	// The exit code is not known beforehand, so the worse of the two usual ones counts.
	actions := []batchv1.PodFailurePolicyAction{s.actionOn(exitOnKill), s.actionOn(exitOnTerm)}
	switch {
	case s.jobIsOver():
		return guard.Ruling{}
	case slices.Contains(actions, batchv1.PodFailurePolicyActionFailJob), slices.Contains(actions, batchv1.PodFailurePolicyActionFailIndex):
		return waits("its podFailurePolicy fails it if a pod is stopped")
	case !slices.Contains(actions, batchv1.PodFailurePolicyActionCount):
		return guard.Ruling{}
	case s.indexHasNoRetry():
		return waits("its index " + s.pod.Annotations[batchv1.JobCompletionIndexAnnotation] + " has no retry left")
	case s.retriesLeft() <= 0:
		return waits("it has no retry left")
	}
	return guard.Ruling{Claims: []rollout.Claim{{Of: "the retries of " + name, Count: 1, Limit: s.retriesLeft()}}}
}

// jobIsOver reports whether the Job's outcome is settled, or Kubernetes is stopping its pods anyway.
func (s jobStop) jobIsOver() bool {
	endings := []batchv1.JobConditionType{batchv1.JobComplete, batchv1.JobFailed, batchv1.JobSuccessCriteriaMet, batchv1.JobFailureTarget}
	ended := slices.ContainsFunc(s.job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && slices.Contains(endings, c.Type)
	})
	return ended || s.job.DeletionTimestamp != nil
}

// actionOn returns what the Job does about the pod if its running containers exit with a code. The first rule that matches decides.
func (s jobStop) actionOn(exitCode int32) batchv1.PodFailurePolicyAction {
	if policy := s.job.Spec.PodFailurePolicy; policy != nil {
		for _, rule := range policy.Rules {
			if s.exitMatches(rule.OnExitCodes, exitCode) || slices.ContainsFunc(rule.OnPodConditions, s.willHave) {
				return rule.Action
			}
		}
	}
	return batchv1.PodFailurePolicyActionCount
}

func (s jobStop) exitMatches(wanted *batchv1.PodFailurePolicyOnExitCodesRequirement, exitCode int32) bool {
	if wanted == nil {
		return false
	}
	if wanted.ContainerName != nil && s.hasExited(*wanted.ContainerName) {
		return false
	}
	listed := slices.Contains(wanted.Values, exitCode)
	if wanted.Operator == batchv1.PodFailurePolicyOnExitCodesOpNotIn {
		return !listed
	}
	return listed
}

func (s jobStop) hasExited(container string) bool {
	statuses := slices.Concat(s.pod.Status.InitContainerStatuses, s.pod.Status.ContainerStatuses)
	return slices.ContainsFunc(statuses, func(c corev1.ContainerStatus) bool { return c.Name == container && c.State.Terminated != nil })
}

// willHave reports whether the pod has a condition once it has been stopped.
func (s jobStop) willHave(wanted batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
	switch {
	case wanted.Type == corev1.DisruptionTarget && s.evicted:
		return wanted.Status == corev1.ConditionTrue
	case wanted.Type == corev1.PodReady, wanted.Type == corev1.ContainersReady:
		return wanted.Status == corev1.ConditionFalse
	}
	return slices.ContainsFunc(s.pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == wanted.Type && c.Status == wanted.Status })
}

// indexHasNoRetry reports whether one more failure fails the pod's index, and with it in the end the Job.
func (s jobStop) indexHasNoRetry() bool {
	limit := s.job.Spec.BackoffLimitPerIndex
	failures, _ := strconv.Atoi(s.pod.Annotations[batchv1.JobIndexFailureCountAnnotation])
	return limit != nil && failures >= int(*limit)
}

// retriesLeft is how many more pods may fail. It takes off the failures that the Job's status has yet to count: a pod
// keeps the Job's finalizer until the status lists it.
func (s jobStop) retriesLeft() int {
	const defaultLimit = 6
	left := defaultLimit
	if limit := s.job.Spec.BackoffLimit; limit != nil {
		left = int(*limit)
	}
	var listed batchv1.UncountedTerminatedPods
	if s.job.Status.UncountedTerminatedPods != nil {
		listed = *s.job.Status.UncountedTerminatedPods
	}
	left -= int(s.job.Status.Failed) + len(listed.Failed)
	for _, pod := range s.all {
		unlisted := slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer) && !slices.Contains(listed.Failed, pod.UID)
		if unlisted && failsOrWill(pod) {
			left--
		}
	}
	return left
}

func failsOrWill(pod *corev1.Pod) bool {
	cutOff := terminating(pod) && pod.Status.Phase != corev1.PodSucceeded
	return cutOff || pod.Status.Phase == corev1.PodFailed
}
