package canary

import (
	"cmp"
	"context"
	"slices"

	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// facts reduces the site to what decides the next act. It fails if the goal can't be pursued.
func (s *site) facts(ctx context.Context) (facts, error) {
	f := facts{
		open: s.base.Open, full: s.base.Replicas, routed: s.routed(),
		rewritten: s.base.Open && len(s.history.Entries) > s.base.Entries,
		incumbent: sideOf(s.incumbent, s.grace(), s.now), contender: sideOf(s.contender, s.grace(), s.now),
		stale: s.contender != nil && s.contender.Object.GetAnnotations()[versionAnnotation] != s.version(),
	}
	// An autoscaler leaves a Deployment at zero alone, so one that came after the canary emptied it would never refill it.
	f.autoscaled = s.incumbent == nil || (s.autoscaler != nil && (s.base.Autoscaled || f.incumbent.replicas > 0))
	if f.autoscaled {
		f.full = f.incumbent.replicas
	}
	f.basis, f.spare = f.full, spareOf(s.incumbent, f.full)
	if f.autoscaled && s.base.SizedFor != nil {
		f.basis, f.inflatable = s.base.Basis, inflatable(s.autoscaler)
	}
	if !s.Goal.Undo {
		f.trial = 1
	}
	// A stalled update keeps its surge, so only pods that work can be too many.
	if f.stalled = s.pinned(); f.stalled && s.incumbent.Observed && f.incumbent.available <= f.incumbent.replicas {
		f.incumbent.unsettled = ""
	}
	// More replicas than the canary ever gives are somebody's wish, which a new baseline honours.
	f.prepared = f.open && s.contender != nil && f.incumbent.replicas <= f.full && !s.needsBasis(s.base) && !s.needsPin(s.base)
	if err := s.aim(ctx, &f); err != nil {
		return f, err
	}
	if !f.routed {
		return f, nil
	}
	if s.route != nil {
		f.split, f.weights = s.base.weightsIn(s.route)
		if err := s.judgeTraffic(ctx, &f); err != nil {
			return f, err
		}
	} else if f.partial() {
		return f, missingRoute(s.namespace, s.base.Route)
	}
	return f, s.judgeServices(ctx, &f)
}

// aim fills in what the goal asks for.
func (s *site) aim(ctx context.Context, f *facts) error {
	if s.leaving || (s.Goal.Undo && s.incumbent == nil) {
		return nil
	}
	if s.incumbent == nil {
		return rollout.Fail(s.target.String(), "does not exist in namespace %s", s.namespace)
	}
	_, f.rewrite = s.nextEntry()
	if !s.Goal.Undo {
		if failure := s.superseded(); failure != nil {
			return failure
		}
		f.abandoned = !f.open && s.contender != nil && s.contender.Object.GetDeletionTimestamp() == nil
		if moot, err := s.moot(ctx); moot || err != nil {
			f.rewrite = false
			return err
		}
		f.capacity, f.traffic = s.Goal.Capacity, cmp.Or(s.Goal.Traffic, s.Goal.Capacity)
	}
	pausedByCanary := f.routed || (!f.open && s.contender != nil)
	if s.incumbent.Paused() && !pausedByCanary && (f.rewrite || f.partial()) {
		return rollout.Fail(s.target.String(), "is paused; let it go on with `kubectl rollout resume`")
	}
	return nil
}

// nextEntry returns the write that the incumbent's template needs for the goal, if any.
func (s *site) nextEntry() (changes.Operation, bool) {
	undo, standing := s.history.NextUndo()
	switch {
	case s.Goal.Undo, s.history.Unfinished(changes.Undo):
		return undo, standing
	case s.Goal.Partial():
		// What a replaced plan promoted is this plan's incumbent.
		undo.Undoes = slices.DeleteFunc(undo.Undoes, func(i int) bool { return !s.history.Entries[i].Began.Equal(s.Began) })
		return undo, len(undo.Undoes) > 0
	}
	return s.history.Next(changes.Change), s.history.Made(changes.Change) == nil
}

func (s *site) edit() changes.Edit { return s.incumbent.Edit(s.Tier.Workloads, s.Began) }

// moot reports whether the incumbent has the change, and not from this tier.
func (s *site) moot(ctx context.Context) (bool, error) {
	switch edit := s.edit(); {
	case s.history.Made(changes.Change) != nil, s.history.Unfinished(changes.Change), s.history.Unfinished(changes.Undo):
		return false, nil
	case edit.Patch == nil:
		return true, nil
	case s.Tier.Workloads.Restart, s.base.Open && s.Tier.Workloads.Patch != nil:
		return false, nil
	default:
		effect, err := changes.Open(s.cluster, s.Request).Foresee(ctx, s.target, s.incumbent.Object, edit)
		// The preflight refuses a patch that changes something and leaves the template.
		return err == nil && !effect.Rolls, err
	}
}

// superseded finds somebody else's edit of the incumbent's template. The contender is no copy of that.
func (s *site) superseded() *rollout.Failure {
	var pin *changes.Receipt
	switch entries := s.history.Entries; {
	case (s.base.Open || s.withdrawn()) && len(entries) == s.base.Entries:
		pin = &changes.Receipt{UID: s.base.UID, Fingerprint: s.base.Fingerprint}
	case s.base.Open, s.history.Made(changes.Change) != nil:
		pin = entries[len(entries)-1].Receipt
	}
	if pin == nil {
		return nil
	}
	return pin.Superseded(s.target, s.incumbent.Object)
}
