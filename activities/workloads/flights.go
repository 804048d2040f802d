package workloads

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// flight is a move in flight with its detail.
type flight struct {
	rollout.Flight
	detail
}

type progress struct {
	rollout.Progress
	failure verdict
}

func complete() progress { return progress{Progress: rollout.Progress{Done: true}} }

func waiting(format string, args ...any) progress {
	return progress{Progress: rollout.Progress{WaitsFor: fmt.Sprintf(format, args...)}}
}

func (p progress) failing(failure verdict) progress {
	p.failure = failure
	return p
}

// followFlights reports on each move in flight, and keeps those that still are.
func (s *survey) followFlights(ctx context.Context) error {
	for _, inFlight := range s.Flights {
		d, err := rollout.Unpack[detail](inFlight.Detail)
		if err != nil {
			return err
		}
		f := flight{inFlight, d}
		p, err := s.follow(ctx, f)
		if err != nil {
			return err
		}
		if p.ID = f.ID; f.Failed {
			p.failure = nil
		}
		s.progress, s.doubtful = append(s.progress, p), s.doubtful || p.Untouched
		if !p.Done && !p.Untouched {
			s.flying[f.Target.Key()] = append(s.flying[f.Target.Key()], f)
		}
	}
	return nil
}

func (s *survey) follow(ctx context.Context, f flight) (progress, error) {
	m := s.members[f.Target.Key()]
	switch {
	case f.Act == store && (s.manifestsStored || f.ForEarlierGoal):
		return complete(), nil
	case f.Act == store:
		return unbegun(f, "the manifests to be stored"), nil
	case f.Act == evict || f.Act == repair:
		return s.followPod(ctx, f, m)
	case f.Act == prepare:
		return s.followPreparation(ctx, f, m)
	case f.ForEarlierGoal, s.skips(f.Target.String()):
		// The history accounts for the write, and the workload's pods for the rest.
		return complete(), nil
	}
	if p, written := s.followStep(f); !written {
		return p, nil
	}
	switch {
	case !apps.IsWorkload(f.Target):
		return s.followSupport(ctx, f)
	case m == nil, m.state == nil && s.Goal.Undo:
		return complete(), nil
	case m.state == nil:
		return waiting("%s to exist", m.name), nil
	case f.Act == roll:
		return s.followRoll(f, m), nil
	case !m.state.Observed && !m.deleting():
		return waiting("the controller to observe %s", m.name), nil
	}
	return complete(), nil
}

// unbegun is the progress of a move of which nothing shows.
func unbegun(f flight, waitsFor string) progress {
	p := waiting("%s", waitsFor)
	p.Untouched = f.Unconfirmed
	return p
}

// followStep reports whether a move's step, if it has one, has been taken.
func (s *survey) followStep(f flight) (progress, bool) {
	if f.Step == nil {
		return progress{}, true
	}
	entries := s.histories.Of(f.Target).Entries
	p := unbegun(f, f.Target.String()+" to be written")
	switch index := f.Step.Index; {
	case index >= len(entries):
		return p, false
	case entries[index].Receipt != nil:
		return p, true
	case index < len(entries)-1:
		return complete(), false
	}
	// The entry is stored, so the write may have happened. Doing it again is safe, and settles that.
	p.Untouched, p.Next = false, &f.Move
	return p, false
}

func (s *survey) followPod(ctx context.Context, f flight, m *member) (progress, error) {
	if m == nil || m.state == nil {
		return complete(), nil
	}
	at := slices.IndexFunc(m.state.Places, func(p apps.Place) bool { return p.Key == f.Place })
	if at < 0 || s.skipsPod(m, &m.state.Places[at]) {
		// The workload was scaled down, or the DaemonSet's node went away.
		return complete(), nil
	}
	place := &m.state.Places[at]
	old := place.Pod != nil && place.Pod.UID == f.UID
	var p progress
	switch {
	case old && !place.Terminating():
		return unbegun(f, "the old pod to stop"), nil
	case f.ForEarlierGoal:
		// The pod counts as down without the move, which would only keep a repair in another wave waiting.
		return complete(), nil
	case old && place.Unreachable():
		p = waiting("the old pod to stop, on node %s, which is not ready", place.Node.Name)
	case old:
		p = waiting("the old pod to stop")
	case place.Available:
		return s.followRejoin(ctx, f, place.Pod)
	case m.state.Observed && s.outdated(m, place):
		return complete(), nil
	case place.Pod == nil:
		p = waiting("the new pod to be created%s", s.creationHeldBy(m, at))
	case place.Hopeless != "":
		return waiting("the new pod, which %s", place.Why).failing(s.explain(m, place, "")), nil
	default:
		s.recheckIn(place.In)
		p = waiting("the new pod to be available; it %s", place.Why)
	}
	return s.timed(f, p, m, place), nil
}

func (s *survey) creationHeldBy(m *member, at int) string {
	if lowest := lowestDown(m); lowest < at {
		return fmt.Sprintf(", which OrderedReady holds back until %s is ready", m.state.Places[lowest].Key)
	}
	return ""
}

// timed adds the evidence to a move that has used up its time. The place, if any, is the slow one.
func (s *survey) timed(f flight, p progress, m *member, place *apps.Place) progress {
	allowed := cmp.Or(f.Timeout, s.Tier.Timeout())
	if f.Waited < allowed {
		return p
	}
	return p.failing(s.timeout(m, place, fmt.Sprintf("timed out after %s", plan.Duration(allowed)), p.WaitsFor))
}

func (s *survey) timeout(m *member, place *apps.Place, what, waitsFor string) verdict {
	return func(ctx context.Context) *rollout.Failure {
		failure := rollout.Fail(m.name, "%s, waiting for %s", what, waitsFor)
		if place != nil && place.Pod != nil && !place.Terminating() {
			failure = s.explain(m, place, "")(ctx)
			failure.Cause = what + ": it " + failure.Cause
		} else {
			failure.Evidence = s.cluster.Events(ctx, s.related(ctx, m)...)
		}
		failure.TimedOut = true
		return failure
	}
}

func (s *survey) explain(m *member, place *apps.Place, unit string) verdict {
	return func(ctx context.Context) *rollout.Failure {
		failure := s.cluster.Explain(ctx, place.Pod, s.related(ctx, m)...)
		failure.Unit = unit
		return failure
	}
}

// related returns the objects whose events may explain a failure: the workload, and its ReplicaSets that lack pods.
func (s *survey) related(ctx context.Context, m *member) []metav1.Object {
	objects := []metav1.Object{m.state.Object}
	if m.Target.Kind == apps.Deployment {
		// A report without their events is better than none.
		sets, _ := s.cluster.ReplicaSets(m.Target.Namespace).OwnedBy(ctx, m.state.Object.GetUID())
		for _, set := range sets {
			if set.Spec.Replicas != nil && set.Status.Replicas < *set.Spec.Replicas {
				objects = append(objects, set)
			}
		}
	}
	return objects
}

// writing reports whether a move in flight writes to the workload, or follows it as a whole.
func (s *survey) writing(m *member) bool {
	return slices.ContainsFunc(s.flying[m.Target.Key()], func(f flight) bool { return f.Act == write || f.Act == roll })
}

// prepared reports whether a workload's strategy is as the change needs it.
func (s *survey) prepared(m *member) bool {
	return m.switching == nil || m.switching.Purpose == changes.Undo
}
