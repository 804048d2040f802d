package workloads

import (
	"bytes"
	"context"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"stagger.dev/stagger/activities/kube/changes"
)

const (
	// eventDelay is how long after a Job's deletion the event of its end may still come.
	eventDelay = 2 * time.Second
	createAnew = "run the plan again with --replace to create it anew"
)

// verdict is how a supporting object stands.
type verdict struct {
	state   status.Status
	message string
}

// judgeJob goes by a Job's conditions alone, so one that is being deleted has still ended as it did. One that is suspended
// is not meant to run now.
func judgeJob(live *unstructured.Unstructured) verdict {
	var job batchv1.Job
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &job); err != nil {
		return verdict{status.UnknownStatus, err.Error()}
	}
	for _, condition := range job.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			return verdict{state: status.CurrentStatus}
		case condition.Type == batchv1.JobFailed:
			return verdict{status.FailedStatus, condition.Reason + ": " + condition.Message}
		}
	}
	if declaresSuspension(live) {
		return verdict{state: status.CurrentStatus}
	}
	return verdict{status.InProgressStatus, "it has not finished"}
}

// declaresSuspension reports whether a Job is suspended, and is in no queue of Kueue's, which would start it by itself.
func declaresSuspension(job *unstructured.Unstructured) bool {
	suspended, _, _ := unstructured.NestedBool(job.Object, "spec", "suspend")
	return suspended && job.GetLabels()["kueue.x-k8s.io/queue-name"] == ""
}

// endOfJob says how a Job that is gone has ended, or returns nil if nothing tells. With ttlSecondsAfterFinished, a Job may
// be deleted before any survey sees its end, but the event of that stays.
func (t *tier) endOfJob(ctx context.Context, target changes.Target, uid types.UID) (end *verdict, err error) {
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("involvedObject.uid", string(uid)).String()}
	deadline := time.Now().Add(eventDelay)
	err = wait.PollUntilContextCancel(ctx, supportRecheck, true, func(ctx context.Context) (bool, error) {
		events, err := t.cluster.Typed.CoreV1().Events(target.Namespace).List(ctx, options)
		if err != nil {
			return false, err
		}
		end = endIn(events.Items)
		return end != nil || time.Now().After(deadline), nil
	})
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return end, err
}

// endIn finds the end of a Job among its events.
func endIn(events []corev1.Event) *verdict {
	failures := []string{
		batchv1.JobReasonBackoffLimitExceeded, batchv1.JobReasonDeadlineExceeded, batchv1.JobReasonPodFailurePolicy,
		batchv1.JobReasonMaxFailedIndexesExceeded, batchv1.JobReasonFailedIndexes,
	}
	for _, event := range events {
		switch {
		case event.Reason == "Completed":
			return &verdict{state: status.CurrentStatus}
		case slices.Contains(failures, event.Reason):
			return &verdict{status.FailedStatus, event.Reason + ": " + event.Message + "; it is gone, so " + createAnew}
		}
	}
	return nil
}

// replaceable reports whether an object is a Job whose manifest asks for the one of its name to be replaced.
func (o object) replaceable() bool {
	if !o.Target.IsJob() || !bytes.Contains(o.Manifest, []byte(changes.ReplaceForce)) {
		return false
	}
	var manifest unstructured.Unstructured
	return manifest.UnmarshalJSON(o.Manifest) == nil && manifest.GetAnnotations()[changes.ReplaceAnnotation] == changes.ReplaceForce
}

// runsAgain reports whether a replaceable Job, which has ended so, is replaced although its manifest is the same. It runs
// with every release. A run that changes nothing is none, or autoroll would never come to rest.
func runsAgain(earlier verdict, tierChanges bool) bool {
	return tierChanges || earlier.state == status.FailedStatus
}

// replacement says whether a Job is due to be replaced whatever its manifest says, or else whether the one that it would
// replace is still running.
func (s *survey) replacement(o support) (due, stillRuns bool) {
	if !o.replaceable() || o.history.Unfinished(changes.Change) {
		return false, false
	}
	live := s.lookUp.readSupport(o.Target)
	if live == nil {
		return false, false
	}
	earlier := judgeJob(live)
	if earlier.state == status.InProgressStatus {
		return false, true
	}
	return runsAgain(earlier, s.changesAnything()), false
}

// changesAnything reports whether the tier has changed a supporting object, or is about to change a workload.
func (s *survey) changesAnything() bool {
	return slices.ContainsFunc(s.members, (*member).rewrites) ||
		slices.ContainsFunc(s.supports, func(o support) bool { return o.history.Made(changes.Change) != nil })
}
