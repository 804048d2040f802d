package workloads

import (
	"cmp"
	"fmt"
	"slices"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/rollout"
)

// progress is the state of a move in flight, with the finding that makes it hopeless, if any.
type progress struct {
	rollout.Progress
	finding *finding
}

func (f *flight) completed() progress { return progress{Progress: f.Completed()} }

func (f *flight) waits(waitsFor string) progress { return progress{Progress: f.Waits(waitsFor)} }

func (f *flight) notSeen(waitsFor string) progress { return progress{Progress: f.NotSeen(waitsFor)} }

func (p progress) failing(cause *finding) progress {
	p.finding = cause
	return p
}

// followFlights reports on each move in flight, and keeps those that still are.
func (s *survey) followFlights() {
	for i := range s.flights {
		f := &s.flights[i]
		p := s.follow(f)
		if f.Failed {
			// It has been reported, so its evidence need not be gathered again.
			p.finding = nil
		}
		s.progress = append(s.progress, p)
		s.needsFreshRead = s.needsFreshRead || p.Untouched
		if p.InFlight() {
			key := f.Own.Target.Key()
			s.flying[key] = append(s.flying[key], f)
			s.waveInFlight = cmp.Or(s.waveInFlight, f.Wave)
		}
	}
}

func (s *survey) follow(f *flight) progress {
	m := s.byTarget[f.Own.Target.Key()]
	switch f.Own.Act {
	case store:
		if s.manifestsStored || f.ForEarlierGoal {
			return f.completed()
		}
		return f.notSeen("the manifests to be stored")
	case evict, repair:
		return s.followPod(f, m)
	case restrain:
		return s.followRestraint(f, m)
	case prepare:
		return s.followPreparation(f, m)
	default:
		return s.followWrite(f, m)
	}
}

// followWrite follows a write or a roll. The member is nil for a supporting object, and for a workload that has left the tier.
func (s *survey) followWrite(f *flight, m *member) progress {
	if f.ForEarlierGoal || s.skips(f.Own.Target) {
		// The history accounts for the write, and the workload's pods for the rest.
		return f.completed()
	}
	if p, written := followOperation(f); !written {
		return p
	}
	switch {
	case !apps.IsWorkload(f.Own.Target):
		return s.followSupport(f)
	case m == nil, m.state == nil && s.Goal.Undo:
		return f.completed()
	case m.state == nil:
		return f.waits(m.name + " to exist")
	case f.Own.Act == roll:
		return s.followRoll(f, m)
	case !m.state.Observed && !m.deleting():
		return f.waits("the controller to observe " + m.name)
	}
	return f.completed()
}

// followOperation reports whether a move's operation, if it has one, has been done. If not, it returns the move's progress.
func followOperation(f *flight) (_ progress, written bool) {
	if f.Own.Operation == nil {
		return progress{}, true
	}
	entries := f.history.Entries
	waitsFor := f.Own.Target.String() + " to be written"
	switch index := f.Own.Operation.Index; {
	case index >= len(entries):
		return f.notSeen(waitsFor), false
	case entries[index].Receipt != nil:
		return progress{}, true
	case index < len(entries)-1:
		// A later entry has fenced it off.
		return f.completed(), false
	}
	// The entry is stored, so the write may have happened. Doing it again is safe, and settles that.
	return progress{Progress: f.Continues(f.Move, waitsFor)}, false
}

// followPod follows an eviction or a repair, until the pod's successor is back.
func (s *survey) followPod(f *flight, m *member) progress {
	if m == nil || m.state == nil {
		return f.completed()
	}
	at := slices.IndexFunc(m.state.Places, func(p apps.Place) bool { return p.Key == f.Own.Place })
	if at < 0 || s.skipsPod(m.Target, &m.state.Places[at]) {
		// A place is gone if the workload was scaled down, or the DaemonSet's node went away.
		return f.completed()
	}
	place := &m.state.Places[at]
	old := place.Pod != nil && place.Pod.UID == f.Own.UID
	var waitsFor string
	switch {
	case old && !place.Terminating():
		return f.notSeen("the old pod to stop")
	case f.ForEarlierGoal:
		// The pod counts as down without the move, which would only keep a repair in another wave waiting.
		return f.completed()
	case old && place.Unreachable():
		waitsFor = fmt.Sprintf("the old pod to stop, on node %s, which is not ready", place.Node.Name)
	case old:
		waitsFor = "the old pod to stop"
	case place.Available:
		return s.followRejoin(f, place.Pod)
	case m.state.Observed && m.outdated(place):
		// The successor is outdated too, and needs a move of its own.
		return f.completed()
	case place.Pod == nil:
		waitsFor = waitForCreation(m.state, at)
	case place.Hopeless != "":
		return f.waits("the new pod, which " + place.Why).failing(hopelessPod(m, place, ""))
	default:
		s.recheckIn(place.In)
		waitsFor = "the new pod to be available; it " + place.Why
	}
	return s.failIfOverdue(f, f.waits(waitsFor), m, place)
}

func waitForCreation(state *apps.State, at int) string {
	const waitsFor = "the new pod to be created"
	if lowest := lowestDown(state); lowest < at {
		return fmt.Sprintf("%s, which OrderedReady holds back until %s is ready", waitsFor, state.Places[lowest].Key)
	}
	return waitsFor
}

// failIfOverdue fails a move that has used up its time. The engine would too, but with no evidence. slow may be nil.
func (s *survey) failIfOverdue(f *flight, p progress, m *member, slow *apps.Place) progress {
	if !f.Overdue(s.Tier) {
		return p
	}
	return p.failing(timedOut(m, slow, f.TimeAllowed(s.Tier), p.WaitsFor))
}
