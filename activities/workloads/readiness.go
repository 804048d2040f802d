package workloads

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"stagger.dev/stagger/activities/kube/changes"
)

// standing judges a supporting object, which is nil if it is gone.
func (s *survey) standing(target changes.Target, live *unstructured.Unstructured) verdict {
	if live == nil && target.IsJob() {
		if end := s.endOfJob(target); end != nil {
			return *end
		}
	}
	if live != nil && target.IsJob() && s.suspendedByOthers(target, live) {
		return verdict{status.InProgressStatus, "it is suspended, although its manifest doesn't ask for that"}
	}
	if class := classAwaitedBy(target, live); class != "" && s.lookUp.bindsOnFirstUse(class) {
		return verdict{state: status.CurrentStatus}
	}
	return readiness(target, live)
}

// suspendedByOthers reports whether somebody has stopped, before its end, a Job that is meant to run.
func (s *survey) suspendedByOthers(target changes.Target, live *unstructured.Unstructured) bool {
	completed, _, _ := unstructured.NestedString(live.Object, "status", "completionTime")
	if !declaresSuspension(live) || completed != "" || judgeJob(live).state == status.FailedStatus {
		return false
	}
	return !slices.ContainsFunc(s.supports, func(o support) bool {
		var manifest unstructured.Unstructured
		return o.Target.Key() == target.Key() && manifest.UnmarshalJSON(o.Manifest) == nil && declaresSuspension(&manifest)
	})
}

// endOfJob says how the Job that the rollout last wrote has ended, or returns nil.
func (s *survey) endOfJob(target changes.Target) *verdict {
	at := slices.IndexFunc(s.supports, func(o support) bool { return o.Target.Key() == target.Key() })
	if at < 0 {
		return nil
	}
	entries := s.supports[at].history.Entries
	if len(entries) == 0 || entries[len(entries)-1].Receipt == nil {
		return nil
	}
	return s.lookUp.endOfJob(target, entries[len(entries)-1].Receipt.UID)
}

// readiness is kstatus, except that a Job, or a Pod that can end, has to succeed. It is usually a migration that the
// workloads rely on.
func readiness(target changes.Target, live *unstructured.Unstructured) verdict {
	if live == nil {
		return verdict{status.FailedStatus, "it was deleted before it was seen to be ready; " + createAnew}
	}
	if target.IsJob() {
		return judgeJob(live)
	}
	result, err := status.Compute(live)
	if err != nil {
		return verdict{status.UnknownStatus, err.Error()}
	}
	if roundOf(target) == programs && result.Status == status.CurrentStatus {
		phase := corev1.PodPhase(textAt(live, "status", "phase"))
		canEnd := textAt(live, "spec", "restartPolicy") != string(corev1.RestartPolicyAlways)
		switch {
		case phase == corev1.PodFailed:
			return verdict{status.FailedStatus, "it ended with an error"}
		case canEnd && phase != corev1.PodSucceeded:
			return verdict{status.InProgressStatus, "it has not finished"}
		}
	}
	return verdict{result.Status, result.Message}
}

// classAwaitedBy returns the storage class of a pending claim for which no pod has been scheduled, or "".
func classAwaitedBy(target changes.Target, live *unstructured.Unstructured) string {
	if live == nil || target.Kind != "PersistentVolumeClaim" {
		return ""
	}
	pending := textAt(live, "status", "phase") == string(corev1.ClaimPending)
	inUse := live.GetAnnotations()["volume.kubernetes.io/selected-node"] != ""
	namesVolume := textAt(live, "spec", "volumeName") != ""
	if !pending || inUse || namesVolume {
		return ""
	}
	return textAt(live, "spec", "storageClassName")
}

func textAt(object *unstructured.Unstructured, path ...string) string {
	text, _, _ := unstructured.NestedString(object.Object, path...)
	return text
}

// bindsOnFirstUse counts a class that it can't read as one that binds at once, so that the claim is waited for.
func (l *liveLookups) bindsOnFirstUse(name string) bool {
	if l.err != nil {
		return false
	}
	class, err := l.tier.cluster.Typed.StorageV1().StorageClasses().Get(l.ctx, name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		l.err = err
	}
	return err == nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

func (l *liveLookups) endOfJob(target changes.Target, uid types.UID) (end *verdict) {
	if l.err == nil {
		end, l.err = l.tier.endOfJob(l.ctx, target, uid)
	}
	return end
}
