package workloads

import (
	"cmp"
	"fmt"
	"slices"
	"time"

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
	// webhooks come after the workloads. Registered before the pods that serve it, a webhook may refuse those very pods.
	webhooks
)

func roundOf(target changes.Target) round {
	switch {
	case target.Group == "" && target.Kind == "Namespace", target.Kind == definitionKind:
		return foundations
	case target.Group == "" && target.Kind == "Pod", target.IsJob():
		return programs
	case target.Kind == "MutatingWebhookConfiguration", target.Kind == "ValidatingWebhookConfiguration":
		return webhooks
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

// restoreSupports undoes the changes to objects that existed before the rollout, and deletes the webhooks that it
// created. It then reads the objects live, once, before any pod starts with them.
func (s *survey) restoreSupports() {
	s.memo.Supported = time.Time{}
	s.memo.Finished = nil
	s.supportsWaitFor = s.undoSupports(slices.DeleteFunc(slices.Clone(s.supports), support.goesLast))
	if !s.hasSupports || s.supportsWaitFor != "" || s.memo.Restored.Equal(s.Began) {
		return
	}
	if failure := s.lookUp.supportsStillChanged(); failure != nil {
		s.fail(findingOf(failure))
		return
	}
	s.memo.Restored = s.Began
}

// goesLast reports whether the object's next undo takes back its creation, and waits for the pods. A webhook must not outlive
// those that serve it.
func (o support) goesLast() bool {
	undo, left := o.history.NextUndo()
	return left && undoesCreation(undo, o.history) && roundOf(o.Target) != webhooks
}

// supportLast registers the webhooks and judges every supporting object once the workloads are rolled. In a rollback it
// deletes the objects that the rollout created.
func (s *survey) supportLast() {
	if !s.Goal.Undo {
		if s.pending = s.applySupports(s.supportsIn(webhooks)); s.pending == "" {
			s.pending = s.judgeSupports(s.supports)
		}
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
		case o.history.Made(changes.Change) != nil, slices.Contains(s.memo.Finished, o.Target.Key()):
		default:
			waitsFor = cmp.Or(s.applySupport(o), waitsFor)
		}
	}
	return waitsFor
}

// applySupport offers to apply an object that the tier has not applied, if it needs that, and says what it waits for.
func (s *survey) applySupport(o support) (waitsFor string) {
	replace, stillRuns := s.replacement(o)
	switch {
	case stillRuns:
		s.recheckIn(supportRecheck)
		return "the earlier " + o.Target.String() + " to end"
	case replace, s.lookUp.effectOnSupport(o.object).Differs, o.history.Unfinished(changes.Change):
		s.offerSupport(o.history.Next(changes.Change), o.history)
		return o.Target.String() + " to be applied"
	}
	return ""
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
		s.writes = append(s.writes, s.writeMove(operation, history))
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
	if slices.Contains(s.memo.Finished, target.Key()) {
		return "", nil
	}
	live := s.lookUp.readSupport(target)
	seen := s.standing(target, live)
	if seen.state == status.CurrentStatus {
		if roundOf(target) == programs {
			s.memo.Finished = append(s.memo.Finished, target.Key())
		}
		return "", nil
	}
	s.recheckIn(supportRecheck)
	if seen.state == status.FailedStatus {
		hopeless = &finding{Failure: *rollout.Fail(target.String(), "has failed: %s", seen.message), support: live}
		hopeless.Unit = target.String()
	}
	return fmt.Sprintf("%s to be ready: %s", target, seen.message), hopeless
}
