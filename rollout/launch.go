package rollout

import (
	"slices"
	"time"
)

// Launch records the outcomes of a Start, and returns the new moves that began and the failures.
func (c *Cursor) Launch(moves []Move, started Started) (begun []Move, failures []Failure) {
	c.Lock, c.Recorded = started.Lock, max(c.Recorded, started.Recorded)
	achieved := false
	for i, move := range moves {
		outcome := started.Outcomes[i]
		if outcome.Move != nil {
			move = *outcome.Move
		}
		at := slices.IndexFunc(c.Flights, func(f Flight) bool { return f.ID == move.ID })
		isNew := at < 0
		if outcome.Declined != "" {
			c.Setback = outcome.Declined
			if !isNew {
				c.Flights[at].WaitsFor = outcome.Declined
			}
			// The moves of one Start are declined for one failure, so it is reported once.
			if outcome.Failure != nil && len(failures) == 0 {
				failures = append(failures, *outcome.Failure)
			}
			if outcome.Failure != nil && !isNew {
				c.Flights[at].Failed = true
			}
			continue
		}
		if isNew {
			// A start that failed may have written something, so it keeps its claims until a survey says otherwise.
			at = len(c.Flights)
			c.Flights = append(c.Flights, Flight{Unconfirmed: outcome.Unknown != "" || outcome.Failure != nil, MayResend: outcome.Unknown != ""})
			c.enter(move)
		}
		flight := &c.Flights[at]
		flight.Move = move
		switch {
		case outcome.Failure != nil:
			failures = append(failures, flight.fail(*outcome.Failure))
		case outcome.Unknown != "":
			c.Setback = "a start to succeed: " + outcome.Unknown
			flight.WaitsFor = c.Setback
		default:
			achieved, flight.MayResend = true, false
			if isNew {
				begun = append(begun, move)
			}
		}
	}
	if achieved {
		c.Stalled, c.Setbacks, c.Setback = 0, 0, ""
	} else {
		c.Setbacks++
	}
	return begun, failures
}

func (c *Cursor) enter(move Move) {
	c.Touched = true
	c.Disturbed = c.Disturbed || move.disturbs()
	if move.Wave == "" || move.OutOfTurn {
		return
	}
	c.Wave = move.Wave
	if move.disturbs() && !slices.Contains(c.Entered, move.Wave) {
		c.Entered = append(c.Entered, move.Wave)
	}
}

// Backoff is how long to wait before the next start, so that one that keeps failing neither spins nor floods the history.
func (c *Cursor) Backoff() time.Duration {
	const first, longest = 50 * time.Millisecond, 10 * time.Second
	if c.Setbacks == 0 {
		return 0
	}
	return min(first<<min(c.Setbacks-1, 10), longest)
}
