package vitess

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// maxNotes keeps a survey small in an installation with much that is left alone.
const maxNotes = 20

// surveyor takes one survey.
type surveyor struct {
	*tier
	in     *installation
	memo   memo
	survey rollout.Survey
	// flying has the moves in flight that this survey does not end.
	flying []detail
	// first is the shard of the first wave, which may still change until the memo has it.
	first shard.Name
	// concludes says that the survey draws a conclusion from something's absence, which a cache that lags would fake.
	concludes bool
}

// Survey compares the installation with the goal.
func (k *Kind) Survey(ctx context.Context, request rollout.Request) (rollout.Survey, error) {
	t, err := k.open(ctx, request, *request.Tier.Vitess)
	if err != nil {
		return rollout.Survey{}, err
	}
	s, err := t.look(ctx)
	if err == nil && s.concludes {
		s, err = t.lookAgain(ctx)
	}
	if err != nil {
		return rollout.Survey{}, err
	}
	return s.survey, nil
}

func (t *tier) lookAgain(ctx context.Context) (*surveyor, error) {
	if err := t.refresh(ctx); err != nil {
		return nil, err
	}
	return t.look(ctx)
}

func (t *tier) look(ctx context.Context) (*surveyor, error) {
	in, err := t.read(ctx)
	if err != nil {
		return nil, err
	}
	s := &surveyor{tier: t, in: in}
	if s.memo, err = rollout.Unpack[memo](t.Memo); err != nil {
		return nil, err
	}
	s.memo.Begun = s.memo.Begun || len(t.Flights) > 0 || len(in.change) > 0 || in.marked()
	if err := s.followFlights(ctx); err != nil {
		return nil, err
	}
	if t.Goal.Undo {
		if s.survey.Irreversible, err = t.irreversible(ctx, in); err != nil {
			return nil, err
		}
	}
	s.first = s.firstShard()
	if s.survey.Failure = in.failure; in.failure == nil && s.survey.Irreversible == "" {
		err = s.advance(ctx)
	}
	s.survey.Waves, s.survey.Memo = s.waves(), rollout.Pack(s.memo)
	s.survey.Notes = in.notes[:min(len(in.notes), maxNotes)]
	return s, err
}

// A phase offers its moves or says what it waits for. It reports whether it has anything left to do.
type phase func(context.Context) (busy bool, err error)

// advance finds the first phase that is not complete. No later one is even looked at, which is what keeps tablets and
// gates apart. A change that reaches a gate or VTOrc only by way of the tablets is rolled after them in either order.
func (s *surveyor) advance(ctx context.Context) error {
	phases := []phase{s.makeChange, s.shakeHands(keyspaces)}
	if s.gatesFirst() {
		phases = append(phases, s.shakeHands(cells), s.rollEarlyGates, s.rollEarlyControl)
	}
	for _, phase := range append(phases, s.rollTablets, s.shakeHands(shards), s.rollControl, s.shakeHands(cells), s.rollGates, s.finish) {
		if busy, err := phase(ctx); busy || err != nil {
			return err
		}
	}
	s.survey.Done, s.concludes = true, true
	return nil
}

func (s *surveyor) makeChange(context.Context) (bool, error) {
	switch {
	case s.flies(actChange):
	case s.in.blocker != nil && (s.in.blocker.Patient || len(s.in.change) == 0):
		s.survey.Blocker, s.survey.Recheck = s.in.blocker, 2*recheck
	case len(s.in.change) > 0:
		verb := "Adopt the pending change to "
		if s.Goal.Undo {
			verb = "Undo the change to "
		} else if rewrites(s.in.change) {
			verb = "Change "
		}
		move := preparation(detail{Act: actChange}, verb+s.clusterTarget().String())
		move.Object = s.clusterTarget().Object()
		s.offer(move)
	default:
		return false, nil
	}
	return true, nil
}

// shakeHands releases the keyspaces, which restarts nothing, and at their turn the shards and cells that are not
// marked. The
// operator reports a generation as observed even if it failed to mark a child, but it removes a release only by applying
// the parent's spec.
func (s *surveyor) shakeHands(resource string) phase {
	return func(context.Context) (bool, error) {
		objects := s.in.levels[resource]
		marked := slices.ContainsFunc(objects, func(o metav1.Object) bool { return has(o, scheduled) })
		switch i := slices.IndexFunc(objects, func(o metav1.Object) bool { return !settled(o) }); {
		case s.flies(actHandshake):
		case s.Goal.Undo && resource != keyspaces:
			// Their specs show whether they are back.
			return false, nil
		case resource == cells && s.flies(actRoll):
			return false, nil
		case i >= 0 && resource == keyspaces:
			s.wait("vitess-operator to update "+objects[i].GetName(), false)
		case resource == cells && !slices.ContainsFunc(objects, func(o metav1.Object) bool { return !has(o, scheduled) }),
			len(objects) == 0, !s.memo.Begun, s.memo.Handshakes[resource] == s.in.generation && (!marked || resource != keyspaces):
			return false, nil
		default:
			summary := map[string]string{
				keyspaces: "Release the change to the keyspaces",
				shards:    "Confirm that every shard has the change",
				cells:     "Confirm that no other cell has a change",
			}
			s.offer(preparation(detail{Act: actHandshake, Name: resource, Generation: s.in.generation}, summary[resource]))
		}
		return true, nil
	}
}

func (s *surveyor) finish(ctx context.Context) (bool, error) {
	if len(s.flying) > 0 {
		return true, nil
	}
	for _, service := range slices.Concat(s.in.control, s.in.gates) {
		if waitsFor := service.waitsFor(); waitsFor != "" && !service.ignored && !s.Goal.Undo {
			s.wait(waitsFor, false)
			return true, nil
		}
	}
	// With nothing rolled, or a rollback that left some shard as it found it, Vitess's own health is not ours to judge.
	return s.awaitTablets(ctx, s.memo.Begun && !s.Goal.Undo)
}

// awaitTablets waits for every tablet's pod and, if thorough, for every shard to be healthy.
func (s *surveyor) awaitTablets(ctx context.Context, thorough bool) (bool, error) {
	if s.awaitPods(func(pod shard.Pod) bool { return pod.Down != "" }) {
		return true, nil
	}
	if !thorough {
		return false, nil
	}
	all, err := s.assessAll(ctx, s.in.groups, s.in.gatePods, seldom)
	for i := 0; i < len(all) && err == nil; i++ {
		if all[i].Trouble() == "" {
			continue
		}
		if all[i], err = s.assess(ctx, s.in.groups[i], s.in.gatePods, lately); err == nil && all[i].Trouble() != "" {
			if s.survey.Failure = s.primaryFailure(all[i]); s.survey.Failure == nil {
				s.wait(all[i].Trouble(), false)
			}
			return true, nil
		}
	}
	return false, err
}

func (s *surveyor) awaitPods(holdsUp func(shard.Pod) bool) bool {
	for _, g := range s.in.groups {
		for _, pod := range g.pods {
			if !pod.Skipped && holdsUp(pod) {
				s.wait(pod.Name+", which "+pod.Down, false)
				return true
			}
		}
	}
	return false
}

func (s *surveyor) offer(move rollout.Move) {
	// A move with no wave would be admitted beside any other.
	if move.Wave != "" || len(s.flying) == 0 {
		s.survey.Moves = append(s.survey.Moves, move)
	}
}

// wait keeps the first reason, unless a later one is more pressing.
func (s *surveyor) wait(waitsFor string, patient bool) {
	if s.survey.Blocker == nil || s.survey.Blocker.Patient && !patient {
		s.survey.Blocker = &rollout.Blocker{WaitsFor: waitsFor, Patient: patient}
	}
	if s.survey.Recheck == 0 {
		s.survey.Recheck = 2 * recheck
	}
}

func (s *surveyor) flies(act act) bool {
	return slices.ContainsFunc(s.flying, func(d detail) bool { return d.Act == act })
}

func terminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }
