package canary

import (
	"context"

	"stagger.dev/stagger/rollout"
)

// memo is what one survey tells the next.
type memo struct {
	// Reverted is the move that halted the rollout because somebody undid it. A resume makes it again.
	Reverted string `json:"reverted,omitempty"`
}

// fate is what has become of a move in flight.
type fate int

const (
	// neverBegan is a move whose start has an unknown outcome, and which is still due.
	neverBegan fate = iota
	// reverted is a move that was made, and is due again.
	reverted
	// over is a move after which the course waits for nothing.
	over
	// underWay is a move after which the course waits. It stays in flight for as long as that lasts.
	underWay
)

// needsLiveState reports whether the caches are not enough to judge a flight, which may be nil. That a move never began,
// or has been reverted, may only seem so because they lag.
func (f finding) needsLiveState(flight *rollout.Flight) bool {
	if flight == nil {
		return false
	}
	return flight.Unconfirmed || f.offers(flight.ID)
}

func (f finding) fateOf(flight rollout.Flight) fate {
	known, _ := rollout.Unpack[memo](f.Memo)
	// A resume clears Failed. The move that was reverted then ends, so that it can be offered again.
	resumed := !flight.Failed && known.Reverted == flight.ID
	dueAgain := f.offers(flight.ID)
	switch {
	case dueAgain && flight.Unconfirmed:
		return neverBegan
	case dueAgain && !flight.ForEarlierGoal && !resumed:
		return reverted
	case f.due.waitsFor == "", flight.ForEarlierGoal:
		return over
	}
	return underWay
}

// follow reports the progress of the Deployment's move in flight. It notes one that was reverted in the survey's memo.
func (f finding) follow(ctx context.Context, flight rollout.Flight, survey *rollout.Survey) rollout.Progress {
	switch f.fateOf(flight) {
	case neverBegan:
		return flight.NotSeen("")
	case reverted:
		survey.Memo = rollout.Pack(memo{Reverted: flight.ID})
		const cause = "something else has undone the move %q; stop it from doing so, then resume"
		return flight.Fails(rollout.Fail(flight.Wave, cause, flight.Summary))
	case over:
		return flight.Completed()
	default:
		// The status goes on saying what the move waits for, also once it has failed.
		progress := flight.Waits(f.due.waitsFor)
		progress.Failure = f.explainHopeless(ctx)
		if progress.Failure == nil && flight.Overdue(f.Tier) {
			progress.Failure = f.explainOverdue(ctx)
		}
		return progress
	}
}
