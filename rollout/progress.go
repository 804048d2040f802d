package rollout

import (
	"cmp"
	"time"

	"stagger.dev/stagger/config/plan"
)

// Followed is a move in flight, with the tier kind's own account of it unpacked.
type Followed[D any] struct {
	Flight
	Own D
}

// Follow unpacks the Detail of each move in flight.
func Follow[D any](flights []Flight) ([]Followed[D], error) {
	followed := make([]Followed[D], len(flights))
	for i, flight := range flights {
		own, err := Unpack[D](flight.Detail)
		if err != nil {
			return nil, err
		}
		followed[i] = Followed[D]{Flight: flight, Own: own}
	}
	return followed, nil
}

// The methods below are all that a survey can say of a move in flight.

// Completed says that the move has done its work.
func (f Flight) Completed() Progress { return Progress{ID: f.ID, Done: true} }

// Waits says that the move goes on, and for what it waits.
func (f Flight) Waits(waitsFor string) Progress { return Progress{ID: f.ID, WaitsFor: waitsFor} }

// CompletedUnless is Waits, or Completed if there is nothing to wait for.
func (f Flight) CompletedUnless(waitsFor string) Progress {
	return Progress{ID: f.ID, Done: waitsFor == "", WaitsFor: waitsFor}
}

// Continues says that the move's next stage is due.
func (f Flight) Continues(next Move, waitsFor string) Progress {
	return Progress{ID: f.ID, WaitsFor: waitsFor, Next: &next}
}

// Fails says that the move is hopeless.
func (f Flight) Fails(failure *Failure) Progress { return Progress{ID: f.ID, Failure: failure} }

// NotSeen says that nothing shows of the move yet. If the outcome of its start is unknown, it never began and may be
// offered again, so that verdict needs live state. Otherwise it waits.
func (f Flight) NotSeen(waitsFor string) Progress {
	return Progress{ID: f.ID, WaitsFor: waitsFor, Untouched: f.Unconfirmed}
}

// Dropped ends a move that has achieved nothing and never will. It counts for nothing, and may be offered again.
func (f Flight) Dropped() Progress {
	if f.Unconfirmed {
		return Progress{ID: f.ID, Untouched: true}
	}
	return Progress{ID: f.ID, Done: true, Dropped: true}
}

// InFlight reports whether the move goes on.
func (p Progress) InFlight() bool { return !p.Done && !p.Untouched }

// TimeAllowed is how long the move may take in a tier.
func (f Flight) TimeAllowed(tier plan.Tier) time.Duration { return cmp.Or(f.Timeout, tier.Timeout()) }

// Overdue reports whether the move has used up its time.
func (f Flight) Overdue(tier plan.Tier) bool { return f.Waited >= f.TimeAllowed(tier) }
