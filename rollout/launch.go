package rollout

import (
	"slices"
	"time"
)

// Launch records the outcomes of a Start, and returns the new moves that began and the failures.
func (c *Cursor) Launch(moves []Move, started Started) (begun []Move, failures []Failure) {
	c.Lock = started.Lock
	c.Recorded = max(c.Recorded, started.Recorded)
	achieved := false
	for i, move := range moves {
		outcome := started.Outcomes[i]
		if outcome.Move != nil {
			move = *outcome.Move
		}
		if outcome.Declined != "" {
			c.decline(move, outcome)
			// The moves of one Start are declined for one failure, so it is reported once.
			if outcome.Failure != nil && len(failures) == 0 {
				failures = append(failures, *outcome.Failure)
			}
			continue
		}
		flight, isNew := c.keepInFlight(move, outcome)
		switch {
		case outcome.Failure != nil:
			failures = append(failures, flight.fail(*outcome.Failure))
		case outcome.Unknown != "":
			c.Setback = "a start to succeed: " + outcome.Unknown
			flight.WaitsFor = c.Setback
		default:
			achieved = true
			flight.MayResend = false
			if isNew {
				begun = append(begun, move)
			}
		}
	}
	if achieved {
		c.endStall()
	} else {
		c.Setbacks++
	}
	return begun, failures
}

// flight returns the move in flight that has an ID, or nil.
func (c *Cursor) flight(id string) *Flight {
	if i := slices.IndexFunc(c.Flights, func(f Flight) bool { return f.ID == id }); i >= 0 {
		return &c.Flights[i]
	}
	return nil
}

// decline records that nothing was done. A move that is in flight already, and was to have its next stage, stays so.
func (c *Cursor) decline(move Move, outcome Outcome) {
	c.Setback = outcome.Declined
	flight := c.flight(move.ID)
	if flight == nil {
		return
	}
	flight.WaitsFor = outcome.Declined
	if outcome.Failure != nil {
		flight.Failed = true
	}
}

// keepInFlight adds a move to those in flight, or brings its flight up to date with a new stage. A start that failed may
// have written something, so it too keeps its claims until a survey says otherwise.
func (c *Cursor) keepInFlight(move Move, outcome Outcome) (flight *Flight, isNew bool) {
	if flight := c.flight(move.ID); flight != nil {
		flight.Move = move
		return flight, false
	}
	answerLost := outcome.Unknown != ""
	c.Flights = append(c.Flights, Flight{Move: move, Unconfirmed: answerLost || outcome.Failure != nil, MayResend: answerLost})
	c.enter(move)
	return &c.Flights[len(c.Flights)-1], true
}

// enter notes what a new move means for the holds: that a unit is disturbed, and that its wave has begun.
func (c *Cursor) enter(move Move) {
	c.Touched = c.Touched || !move.OnlyMarks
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
