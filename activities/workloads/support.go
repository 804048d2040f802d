package workloads

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

const (
	// supportRecheck is the pace at which supporting objects are read. They are of too many kinds to watch.
	supportRecheck = 500 * time.Millisecond
	// supportsAtOnce keeps a start short, since each object is two writes to the one rollback record.
	supportsAtOnce = 25
)

// round is a group of supporting objects that are applied together. Each is ready before the next begins.
type round int

const (
	// foundations are namespaces and the definitions of custom resources.
	foundations round = iota
	// configuration is whatever is in no other round.
	configuration
	// programs are Jobs and Pods.
	programs
)

func roundOf(target changes.Target) round {
	switch {
	case target.Group == "" && target.Kind == "Namespace", target.Kind == definitionKind:
		return foundations
	case target.Group == "" && target.Kind == "Pod", target.Group == "batch" && target.Kind == "Job":
		return programs
	}
	return configuration
}

// needsPods reports whether an object may not become ready until the workloads run. It is judged after them.
func needsPods(target changes.Target) bool {
	return slices.Contains([]string{"PersistentVolumeClaim", "Service", "APIService"}, target.Kind)
}

// supportFirst keeps the workloads waiting until the supporting objects are applied and ready, or restored.
func (s *survey) supportFirst() {
	if s.Goal.Undo {
		s.restoreSupports()
		return
	}
	s.memo.Restored = time.Time{}
	if !s.hasSupports || s.memo.Supported.Equal(s.Began) {
		return
	}
	for current := foundations; current <= programs; current++ {
		objects := s.supportsIn(current)
		s.supportsWaitFor = s.applySupports(objects)
		if s.supportsWaitFor == "" {
			s.supportsWaitFor = s.judgeSupports(slices.DeleteFunc(objects, func(o support) bool { return needsPods(o.Target) }))
		}
		if s.supportsWaitFor != "" {
			return
		}
	}
	s.memo.Supported = s.Began
	// An object may have been edited since the dry run that found it unchanged, and this verdict is kept.
	s.needsFreshRead = true
}

// restoreSupports undoes the changes to objects that existed before the rollout. It then reads them live, once, before
// any pod starts with them.
func (s *survey) restoreSupports() {
	s.memo.Supported = time.Time{}
	s.memo.Finished = nil
	s.supportsWaitFor = s.undoSupports(slices.DeleteFunc(slices.Clone(s.supports), support.isToBeDeleted))
	if !s.hasSupports || s.supportsWaitFor != "" || s.memo.Restored.Equal(s.Began) {
		return
	}
	if failure := s.lookUp.supportsStillChanged(); failure != nil {
		s.fail(findingOf(failure))
		return
	}
	s.memo.Restored = s.Began
}

// isToBeDeleted reports whether the object's next undo takes back its creation.
func (o support) isToBeDeleted() bool {
	undo, left := o.history.NextUndo()
	return left && undoesCreation(undo, o.history)
}

// supportLast judges every supporting object once the workloads are rolled, or deletes those that the rollout created.
func (s *survey) supportLast() {
	if !s.Goal.Undo {
		s.pending = s.judgeSupports(s.supports)
		return
	}
	for current := programs; current >= foundations && s.pending == ""; current-- {
		s.pending = s.undoSupports(s.supportsIn(current))
	}
}

func (s *survey) supportsIn(wanted round) []support {
	return slices.DeleteFunc(slices.Clone(s.supports), func(o support) bool { return roundOf(o.Target) != wanted })
}

// applySupports offers to apply the objects that differ from their manifests, and names one that is not applied yet.
func (s *survey) applySupports(objects []support) (waitsFor string) {
	for _, o := range objects {
		switch {
		case len(s.flying[o.Target.Key()]) > 0:
			waitsFor = o.Target.String() + " to be ready"
		case o.history.Made(changes.Change) != nil:
		case s.lookUp.effectOnSupport(o.object).Differs, o.history.Unfinished(changes.Change):
			waitsFor = o.Target.String() + " to be applied"
			s.offerSupport(o.history.Next(changes.Change), o.history)
		}
	}
	return waitsFor
}

// undoSupports offers to undo some objects, and names one that is not undone yet.
func (s *survey) undoSupports(objects []support) (waitsFor string) {
	for _, o := range objects {
		undo, left := o.history.NextUndo()
		if !left {
			continue
		}
		waitsFor = o.Target.String() + " to be restored"
		if len(s.flying[o.Target.Key()]) == 0 {
			s.offerSupport(undo, o.history)
		}
	}
	return waitsFor
}

func (s *survey) offerSupport(operation changes.Operation, history changes.History) {
	if len(s.writes) < supportsAtOnce {
		s.writes = append(s.writes, writeMove(operation, history))
	}
}

// judgeSupports says what the first of some objects that is not ready waits for, or "".
func (s *survey) judgeSupports(objects []support) string {
	for _, o := range objects {
		if waitsFor, hopeless := s.judgeSupport(o.Target); waitsFor != "" {
			s.fail(hopeless)
			return waitsFor
		}
	}
	return ""
}

// followSupport keeps the write of a supporting object in flight until the object is ready.
func (s *survey) followSupport(f *flight) progress {
	if s.Goal.Undo || needsPods(f.Own.Target) {
		return f.completed()
	}
	waitsFor, hopeless := s.judgeSupport(f.Own.Target)
	return progress{Progress: f.CompletedUnless(waitsFor), finding: hopeless}
}

// judgeSupport says what an object waits for, or "" if it is ready. The finding is nil unless it never will be.
func (s *survey) judgeSupport(target changes.Target) (waitsFor string, hopeless *finding) {
	live := s.lookUp.readSupport(target)
	if slices.Contains(s.memo.Finished, target.Key()) {
		return "", nil
	}
	state, message := readiness(target, live)
	if state == status.CurrentStatus {
		if roundOf(target) == programs {
			s.memo.Finished = append(s.memo.Finished, target.Key())
		}
		return "", nil
	}
	s.recheckIn(supportRecheck)
	if state == status.FailedStatus {
		hopeless = &finding{Failure: *rollout.Fail(target.String(), "has failed: %s", message), support: live}
		hopeless.Unit = target.String()
	}
	return fmt.Sprintf("%s to be ready: %s", target, message), hopeless
}

// readiness is kstatus, except that a Job, or a Pod that can end, has to succeed. It is usually a migration that the
// workloads rely on. The object is nil if it is gone.
func readiness(target changes.Target, live *unstructured.Unstructured) (status.Status, string) {
	if live == nil {
		return status.FailedStatus, "it was deleted before it was seen to be ready; run the plan again with --replace to create it anew"
	}
	result, err := status.Compute(live)
	if err != nil {
		return status.UnknownStatus, err.Error()
	}
	if roundOf(target) != programs || result.Status != status.CurrentStatus {
		return result.Status, result.Message
	}
	field := func(path ...string) string {
		text, _, _ := unstructured.NestedString(live.Object, path...)
		return text
	}
	phase := corev1.PodPhase(field("status", "phase"))
	podCanEnd := target.Kind == "Pod" && field("spec", "restartPolicy") != string(corev1.RestartPolicyAlways)
	switch {
	case phase == corev1.PodFailed:
		return status.FailedStatus, "it ended with an error"
	case target.Kind == "Job" && field("status", "completionTime") == "", podCanEnd && phase != corev1.PodSucceeded:
		return status.InProgressStatus, "it has not finished"
	}
	return result.Status, result.Message
}
