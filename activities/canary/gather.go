package canary

import (
	"cmp"
	"context"
	"slices"

	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// gather reduces the site to the facts that decide the next act. It fails if the goal can't be pursued.
func (s *site) gather(ctx context.Context) (facts, error) {
	f := s.factsOfSides()
	foresee := func() (changes.Effect, error) {
		return s.ledger().Foresee(ctx, s.target, s.incumbent.Object, s.edit())
	}
	if err := s.aim(&f, foresee); err != nil {
		return f, err
	}
	if !f.routed {
		return f, nil
	}
	if s.route == nil && f.partial() {
		return f, missingRoute(s.namespace, s.base.Route)
	}
	if s.route != nil {
		f.split, f.weights = s.base.weightsIn(s.route)
		if err := s.gatherTraffic(ctx, &f); err != nil {
			return f, err
		}
	}
	return f, s.gatherServices(ctx, &f)
}

// factsOfSides returns the facts that follow from the baseline and the two Deployments.
func (s *site) factsOfSides() facts {
	f := facts{
		open:       s.base.Open,
		routed:     s.routed(),
		rewritten:  s.base.Open && len(s.history.Entries) > s.base.Entries,
		incumbent:  sideOf(s.incumbent, s.grace(), s.now),
		contender:  sideOf(s.contender, s.grace(), s.now),
		stale:      s.contender != nil && s.contender.Object.GetAnnotations()[versionAnnotation] != s.version(),
		stalled:    s.pinned(),
		autoscaled: s.autoscaled(),
		full:       s.base.Replicas,
	}
	if f.autoscaled {
		f.full = f.incumbent.replicas
	}
	f.basis = f.full
	f.spare = spareOf(s.incumbent, f.full)
	if f.autoscaled && s.base.SizedFor != nil {
		f.basis = s.base.Basis
		f.inflatable = inflatable(s.autoscaler)
	}
	if !s.Goal.Undo {
		f.fewestTried = 1
	}
	// A stalled update keeps its surge, so only pods that work can be too many.
	if f.stalled && s.incumbent.Observed && f.incumbent.available <= f.incumbent.replicas {
		f.incumbent.unsteady = ""
	}
	// More replicas than the canary ever gives are somebody's wish, which a new baseline honours.
	scaledUp := f.incumbent.replicas > f.full
	f.prepared = f.open && s.contender != nil && !scaledUp && !s.needsBasis(s.base) && !s.needsPin(s.base)
	return f
}

// autoscaled reports whether the incumbent's replicas are not Stagger's to write. That is also so if it is missing.
func (s *site) autoscaled() bool {
	switch {
	case s.incumbent == nil:
		return true
	case s.autoscaler == nil:
		return false
	}
	// An autoscaler leaves a Deployment at zero alone, so one that came after the canary emptied it would never refill it.
	return s.base.Autoscaled || s.incumbent.Desired > 0
}

// foresight returns what the plan's edit would do to the incumbent. It may cost a dry run, so it is called only at need.
type foresight func() (changes.Effect, error)

// aim fills in what the goal asks for. It fails if somebody has deleted, edited or paused the incumbent.
func (s *site) aim(f *facts, foresee foresight) error {
	nothingToRestore := s.Goal.Undo && s.incumbent == nil
	if s.leaving || nothingToRestore {
		return nil
	}
	if s.incumbent == nil {
		return s.missingIncumbent()
	}
	f.rewrite = s.dueOperation() != nil
	if !s.Goal.Undo {
		if failure := s.superseded(); failure != nil {
			return failure
		}
		f.abandoned = !f.open && s.contender != nil && s.contender.Object.GetDeletionTimestamp() == nil
		if changed, err := s.alreadyChanged(foresee); changed || err != nil {
			f.rewrite = false
			return err
		}
		f.capacity = s.Goal.Capacity
		f.traffic = cmp.Or(s.Goal.Traffic, s.Goal.Capacity)
	}
	leftByEarlierRollout := !f.open && s.contender != nil
	pausedByCanary := f.routed || leftByEarlierRollout
	if s.incumbent.Paused() && !pausedByCanary && f.needsContender() {
		return s.pausedIncumbent()
	}
	return nil
}

func (s *site) missingIncumbent() *rollout.Failure {
	return rollout.Fail(s.target.String(), "does not exist in namespace %s", s.namespace)
}

func (s *site) pausedIncumbent() *rollout.Failure {
	return rollout.Fail(s.target.String(), "is paused; let it go on with `kubectl rollout resume`")
}

// dueOperation returns the write that the incumbent's template needs for the goal, or nil.
func (s *site) dueOperation() *changes.Operation {
	undo, _ := s.history.NextUndo()
	switch {
	case s.Goal.Undo, s.history.Unfinished(changes.Undo):
	case s.Goal.Partial():
		// Going back to a canary step undoes only this plan's promotion. What a replaced plan promoted is its incumbent.
		undo.Undoes = slices.DeleteFunc(undo.Undoes, func(i int) bool { return !s.history.Entries[i].Began.Equal(s.Began) })
	default:
		// alreadyChanged finds an edit that makes no difference.
		return s.history.DueForward(changes.Seen{EditDiffers: true})
	}
	if len(undo.Undoes) == 0 {
		return nil
	}
	return &undo
}

func (s *site) edit() changes.Edit { return s.incumbent.Edit(s.Tier.Workloads, s.Began) }

// alreadyChanged reports whether the incumbent has the change, and not from this tier. It then needs no canary.
func (s *site) alreadyChanged(foresee foresight) (bool, error) {
	spec := s.Tier.Workloads
	switch {
	case s.history.Made(changes.Change) != nil, s.history.Unfinished(changes.Change), s.history.Unfinished(changes.Undo):
		return false, nil
	case s.edit().Patch == nil:
		return true, nil
	case spec.Restart, s.base.Open && spec.Patch != nil:
		return false, nil
	}
	effect, err := foresee()
	// The preflight refuses a patch that changes something and leaves the template.
	return err == nil && !effect.Rolls, err
}

// superseded returns a failure if somebody else has edited the incumbent's template. The contender is no copy of that.
func (s *site) superseded() *rollout.Failure {
	entries := s.history.Entries
	baselineHasTemplate := s.base.Open || s.withdrawn()
	var expected *changes.Receipt
	switch {
	case baselineHasTemplate && len(entries) == s.base.Entries:
		expected = &changes.Receipt{UID: s.base.UID, Fingerprint: s.base.Fingerprint}
	case s.base.Open, s.history.Made(changes.Change) != nil:
		expected = entries[len(entries)-1].Receipt
	}
	if expected == nil {
		return nil
	}
	return expected.Superseded(s.target, s.incumbent.Object)
}
