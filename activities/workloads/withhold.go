package workloads

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/activities/kube/helm"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// This file decides when a workload is restrained. One is withheld until its turn. Then a set that the tier takes over is
// driven, and any other workload is released in its roll. cleanup.go lifts what is left.

// holder is the mark of this tier's restraints.
func (t *task) holder() string {
	sum := sha256.Sum256([]byte(t.Owner.ID + "/" + t.Tier.Name))
	return hex.EncodeToString(sum[:8])
}

// takesOver reports whether Stagger replaces the pods of a RollingUpdate workload: because the plan says so, because it
// declares a replicated system, or because it is a withheld StatefulSet whose strategy no GitOps tool would put back.
func (t *task) takesOver(w *apps.Workload) bool {
	possible := w.Strategy == apps.RollingUpdate && w.Target.Kind != apps.Deployment && w.Partition() == 0
	switch {
	case !possible, t.spec.Strategy == plan.Watch:
		return false
	case t.spec.Strategy == plan.OnDelete, declaresSystem(w) && kube.OperatorOf(w.Object) == "":
		return true
	}
	withheld := t.spec.Withhold || w.Holder() != ""
	return withheld && w.Target.Kind == apps.StatefulSet && !gitMayHoldStrategy(w)
}

// gitMayHoldStrategy reports whether Argo CD or Flux writes a set's strategy, or may. What the chart of a Flux HelmRelease sets
// does not show on the set.
func gitMayHoldStrategy(w *apps.Workload) bool {
	if kube.GitOps(w.Object) == "" {
		return false
	}
	_, byHelm := helm.Owning(w.Object)
	return byHelm || kube.Applier(w.Object, apps.DrivingField()...) != ""
}

// withholds reports whether the tier keeps a workload from rolling while somebody else writes its template.
func (t *task) withholds(w *apps.Workload) bool {
	asked := t.spec.Withhold || t.Goal.Withhold == rollout.BeforeCommand || w.Holder() != ""
	if t.spec.Strategy == plan.Watch {
		return false
	}
	return asked || t.takesOver(w)
}

// restraintDue returns the restraint that a workload must get before anything else is done to it, or Free if it needs none
// or has it.
func (t *task) restraintDue(m *member) apps.Restraint {
	if m.state == nil || !m.state.NeedsRestraint() || m.deleting() {
		return apps.Free
	}
	wanted := t.restraintWanted(m)
	// A mark is taken over so that the cleanup lifts it. Under an autoroll no cleanup does.
	marked := m.state.Holder() == t.holder() || t.keepsWithheld()
	if m.state.Has(wanted) && marked {
		return apps.Free
	}
	return wanted
}

func (t *task) restraintWanted(m *member) apps.Restraint {
	w := m.state.Workload
	othersWrite := t.Goal.Withhold != "" || m.awaits != ""
	switch {
	case t.Goal.Withhold == rollout.AfterCommand && w.Holder() == "" && w.Object.GetCreationTimestamp().After(t.Began):
		// The command has created it, and its first pods may be yet to come.
		return apps.Free
	case othersWrite && t.withholds(w):
		return apps.Withheld
	case !w.Has(apps.Free), !t.takesOver(w), m.untouched, !m.hasStrategy():
		return w.Restraint()
	case t.Goal.Undo && (m.templateToCome || hasOldPods(m.state)):
		return apps.Driven
	case m.state.Observed && hasOldPods(m.state):
		// Kubernetes is rolling it, with no regard for the plan.
		return apps.Withheld
	}
	return apps.Free
}

// keepsWithheld reports whether the workloads are to be withheld again after their rolls, ready for the next change.
func (t *task) keepsWithheld() bool { return t.spec.Withhold && t.Autorolled }

// withholdAll is the survey of a goal that only withholds.
func (s *survey) withholdAll() {
	for _, m := range s.members {
		s.offerRestraint(m, m.restraint)
	}
	if s.Goal.Withhold == rollout.AfterCommand {
		s.judgeCommand()
	}
}

// judgeCommand halts the rollout, once they are withheld again, for the workloads that the command has released.
func (s *survey) judgeCommand() {
	for _, m := range s.members {
		escaped := m.restraint != apps.Free && m.state.Has(apps.Free)
		if escaped && !slices.Contains(s.memo.Escaped, m.name) {
			s.memo.Escaped = append(s.memo.Escaped, m.name)
		}
		if m.state != nil && !m.state.Observed {
			// Until then nothing shows which pods the command has made old.
			s.await("the controller to observe " + m.name)
		}
	}
	if s.done() && len(s.memo.Escaped) > 0 {
		s.fail(findingOf(rollout.Fail("", "the command overwrote the withholding of %s, so Kubernetes may have replaced pods with no "+
			"regard for the plan; all is withheld again, and resume goes on with what is left", rollout.Enumerate(s.memo.Escaped, 5))))
		s.memo.Escaped = nil
	}
}

// withholdAgain keeps a workload that is at the goal withheld, where the tier does that.
func (s *survey) withholdAgain(m *member) {
	if s.keepsWithheld() && m.state != nil && m.state.NeedsRestraint() && !m.state.Has(apps.Withheld) {
		s.offerRestraint(m, apps.Withheld)
	}
}

// offerRestraint offers a restraint that needs no wave. With Free it does nothing.
func (s *survey) offerRestraint(m *member, restraint apps.Restraint) {
	if restraint == apps.Free {
		return
	}
	s.await(m.name + " to be " + string(restraint))
	if !s.writing(m) {
		s.writes = append(s.writes, restrainMove(m, restraint))
	}
}

// offerDriving switches a set to OnDelete when a wave with one of its pods has its turn. Until then a pod that dies comes
// back as it was.
func (t *podTally) offerDriving(group *podGroup) {
	move := restrainMove(t.member, apps.Driven)
	move.ID += " in " + group.wave.Name
	move.Mends = len(group.broken) > 0
	group.wave.offer(move)
}

func restrainMove(m *member, restraint apps.Restraint) rollout.Move {
	summary := "Withhold " + m.name
	if restraint == apps.Driven {
		summary = "Put " + m.name + " under OnDelete"
	}
	if m.state.Holder() != "" && m.state.Has(apps.Free) {
		summary += " again, since somebody has overwritten its strategy and let Kubernetes roll it"
	}
	return m.withUID(rollout.Move{
		ID:        fmt.Sprintf("restrain %s %s", m.Target.Key(), restraint),
		Summary:   summary,
		OnlyMarks: true,
		Object:    m.Target.Object(),
		Detail:    rollout.Pack(detail{Act: restrain, Target: m.Target, Restraint: restraint}),
	})
}

// followRestraint waits until a restraint shows.
func (s *survey) followRestraint(f *flight, m *member) progress {
	if m == nil || m.state == nil || f.ForEarlierGoal || !m.state.NeedsRestraint() {
		return f.completed()
	}
	if m.state.Has(f.Own.Restraint) && m.state.Holder() == s.holder() {
		return f.completed()
	}
	return f.notSeen(m.name + " to be " + string(f.Own.Restraint))
}

// releases reports whether the roll of a workload that is one unit begins by lifting its restraint.
func (m *member) releases() bool {
	if m.state == nil || m.state.Has(apps.Free) || m.untouched || m.awaits != "" {
		return false
	}
	switchesFirst := m.due != nil && m.due.Purpose == changes.Prepare
	return !switchesFirst && (m.templateToCome || hasOldPods(m.state))
}

// followRelease follows a roll whose workload is still restrained. If its operation has been done, the start may have been
// cut off after that, and is made again.
func followRelease(f *flight, m *member) progress {
	waitsFor := m.name + " to be released"
	if f.Own.Operation == nil {
		return f.notSeen(waitsFor)
	}
	return progress{Progress: f.Continues(f.Move, waitsFor)}
}

// revertedAgain reports whether a workload's template is whatever the rollback's latest command has made it: Stagger has written
// none of it, and it is none that the rollout has rolled.
func (t *task) revertedAgain(m *member) bool {
	ownOrRolled := func(entry changes.Entry) bool {
		rolled := entry.Purpose == changes.Adopt && entry.Receipt != nil && entry.Receipt.Fingerprint == changes.Fingerprint(m.state.Object)
		return entry.Rewrites() || rolled
	}
	return t.CommandReverts && !slices.ContainsFunc(m.history.Entries, ownOrRolled)
}

// awaited is the wait for the change, or the revert, that somebody else has to make to a workload.
func (t *task) awaited(m *member) rollout.Blocker {
	wait := rollout.Blocker{WaitsFor: m.awaits, Patient: true}
	if t.Goal.Undo {
		wait.Next = t.revertHint(m.state.Workload)
	}
	return wait
}

// revertHint is what to type while a rollback waits for somebody to revert a workload.
func (t *task) revertHint(w *apps.Workload) string {
	if release, found := helm.Owning(w.Object); found && kube.GitOps(w.Object) == "" {
		return "stagger rollback " + rollout.ShellWord(t.Owner.Name) + " -- " + release.RollbackLine()
	}
	return changes.RevertHint(w.Target, w.Object)
}
