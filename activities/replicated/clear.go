package replicated

import (
	"context"
	"slices"
	"time"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/logbook"
	"stagger.dev/stagger/activities/replicated/quorum"
)

// maxAttempts is how many hand-overs from one pod may come to nothing before the rollout halts.
const maxAttempts = 3

// Clear decides again from live state, and notes in the logbook that the pod is about to stop, or to hand over. It then
// makes the hand-over. Repeating it is safe: a hand-over that is in the logbook is watched until its time is up.
func (g *Guard) Clear(ctx context.Context, stop guard.Stop) (waitsFor string, err error) {
	s, err := g.systemOf(ctx, stop)
	if s == nil {
		return "", err
	}
	if s, err = s.withLivePods(ctx); err != nil {
		return "", err
	}
	// The stop names the pod's UID, so it does nothing to a successor.
	if live := s.placeOf(stop.Pod.Name).pod; live == nil || live.UID != stop.Pod.UID || s.isDead(live) {
		return "", nil
	}
	view, err := g.read(ctx, s)
	if err != nil {
		ruling, err := s.waitToBeRead(err)
		return ruling.WaitsFor, err
	}
	if err := recordFormat(ctx, s, view, stop); err != nil {
		return "", err
	}
	turn, err := g.takeTurn(ctx, s, view, stop)
	if err != nil {
		return "", err
	}
	switch {
	case turn.givesUp:
		return "", s.failure(stop.Pod.Name, "%d hand-overs from %s came to nothing%s; move the lead by hand or mend the cause, then resume",
			maxAttempts, stop.Pod.Name, refusalIn(turn.before))
	case turn.Action == quorum.HandOver:
		return "the hand-over from " + stop.Pod.Name + " to take effect", g.handOver(ctx, s, stop, turn.Move)
	case turn.Action == quorum.Finish:
		return "the hand-over from " + stop.Pod.Name + " to be finished", g.finish(ctx, s, turn.Move)
	}
	ruling, err := s.ruling(turn.Decision, turn.before, stop.Pod.Name)
	return ruling.WaitsFor, err
}

// A turn is a decision that the logbook has been told of.
type turn struct {
	quorum.Decision
	// before is the pod's entry as it was.
	before logbook.Entry
	// givesUp says that a hand-over is due, and has been tried too often.
	givesUp bool
}

// takeTurn decides and writes to the logbook as one step.
//
// The view is older than the logbook, and the pods are read after it. So a pod that another rollout has stopped since the
// view was made is still in the logbook, or else shows as terminating or replaced.
func (g *Guard) takeTurn(ctx context.Context, viewed *replicated, view quorum.View, stop guard.Stop) (t turn, err error) {
	err = viewed.shelf().Edit(ctx, viewed.Subject, func(book logbook.Book) (logbook.Book, error) {
		s, err := viewed.withLivePods(ctx)
		if err != nil {
			return book, err
		}
		s.forgetPodsNewerThan(viewed)
		t = turn{Decision: g.decide(s, view, book, stop), before: book.Of(stop.Pod.Name)}
		entry := t.before
		if entry.UID != stop.Pod.UID {
			// What was done for an earlier pod of the name is still to be undone.
			entry = logbook.Entry{Pod: stop.Pod.Name, UID: stop.Pod.UID, Marks: entry.Marks}
		}
		entry.Rollout = stop.Request.Owner.ID
		switch t.Action {
		case quorum.Stop:
			entry.Cleared = time.Now()
		case quorum.HandOver:
			entry.Cleared = time.Time{}
			entry.HandOver, t.givesUp = nextAttempt(entry.HandOver, t.Move)
		default:
			return book, nil
		}
		return book.With(entry), nil
	})
	return t, err
}

// forgetPodsNewerThan empties each place whose pod an earlier reading of the system didn't have.
func (s *replicated) forgetPodsNewerThan(earlier *replicated) {
	for i, p := range s.places {
		if known := earlier.placeOf(p.name).pod; known == nil || p.pod == nil || known.UID != p.pod.UID {
			s.places[i].pod = nil
		}
	}
}

// nextAttempt returns what to store before a hand-over. After too many it gives up, and sets the count back so that a
// resume tries again.
func nextAttempt(last *logbook.HandOver, move quorum.Move) (next *logbook.HandOver, givesUp bool) {
	next = &logbook.HandOver{At: time.Now(), To: move.To, Attempts: 1}
	switch {
	case last == nil:
	case last.Attempts >= maxAttempts:
		return &logbook.HandOver{At: last.At, To: last.To}, true
	default:
		next.Attempts += last.Attempts
	}
	return next, false
}

// handOver makes the request, and stores its answer. Only a failure is returned: after any other error the request may
// still take effect.
func (g *Guard) handOver(ctx context.Context, s *replicated, stop guard.Stop, move quorum.Move) error {
	amend := func(change func(*logbook.Entry)) error {
		return s.shelf().Amend(ctx, s.Subject, stop.Pod.Name, stop.Pod.UID, change)
	}
	remember := func(mark driver.Mark) error {
		return amend(func(entry *logbook.Entry) {
			// A later attempt would take an earlier one's change for the original.
			if !slices.ContainsFunc(entry.Marks, func(known driver.Mark) bool { return known.Pod == mark.Pod }) {
				entry.Marks = append(entry.Marks, mark)
			}
		})
	}
	asking, cancel := context.WithTimeout(ctx, driver.HandOverTimeout)
	defer cancel()
	refusal := g.withDriver(asking, s, func(d driver.Driver, pods driver.Pods) error {
		return d.HandOver(asking, pods, driver.Move{Move: move, Remember: remember})
	})
	g.readings.Forget(s.fingerprint())
	err := amend(func(entry *logbook.Entry) {
		if entry.HandOver == nil {
			return
		}
		if entry.HandOver.Accepted = refusal == nil; refusal != nil {
			entry.HandOver.Refusal = refusal.Error()
		}
	})
	if failure := kube.Permanent(refusal); failure != nil {
		return failure
	}
	return err
}

func (g *Guard) finish(ctx context.Context, s *replicated, move quorum.Move) error {
	defer g.readings.Forget(s.fingerprint())
	return g.withDriver(ctx, s, func(d driver.Driver, pods driver.Pods) error {
		if finisher, can := d.(driver.Finisher); can {
			return finisher.Finish(ctx, pods, move)
		}
		return nil
	})
}
