package rollout

import (
	"bytes"
	"cmp"
)

// Absorb takes in a sighting, and returns the moves that it completes and the failures that it shows.
func (c *Cursor) Absorb(sighting Sighting) (landed []Move, failures []Failure) {
	survey := sighting.Survey
	c.Blocker = survey.Blocker
	if c.Patient() {
		c.Lapse()
	}
	c.Lean = c.Lean || survey.Lean
	c.Recorded = max(c.Recorded, sighting.Recorded)
	if len(survey.Memo) > 0 {
		c.Memo = survey.Memo
	}
	if survey.Failure != nil {
		failures = append(failures, *survey.Failure)
	}
	if sighting.Blind {
		c.absorbBlind(survey)
		return nil, failures
	}

	progress := survey.ProgressByID()
	landed = c.countLanded(progress)
	c.Flights = StillFlying(c.Flights, survey)
	for i := range c.Flights {
		flight := &c.Flights[i]
		seen := progress[flight.ID]
		flight.absorb(seen)
		if seen.Failure != nil && !flight.Failed {
			failures = append(failures, flight.fail(*seen.Failure))
		}
	}
	return landed, failures
}

// absorbBlind takes in a cluster that could not be read. The moves in flight keep their claims, and share its wait or its
// failure.
func (c *Cursor) absorbBlind(survey Survey) {
	for i := range c.Flights {
		if survey.Failure != nil {
			c.Flights[i].Failed = true
		}
		if survey.Blocker != nil {
			c.Flights[i].WaitsFor = survey.Blocker.WaitsFor
		}
	}
}

// countLanded returns the moves that have done their work. One that was dropped, or was started for an earlier goal,
// has brought the tier no nearer to this one.
func (c *Cursor) countLanded(progress map[string]Progress) []Move {
	var landed []Move
	for _, flight := range c.Flights {
		seen := progress[flight.ID]
		if !seen.Done || seen.Dropped || flight.ForEarlierGoal {
			continue
		}
		landed = append(landed, flight.Move)
		c.endStall()
		if flight.Replaces() {
			c.Replaced++
		}
	}
	return landed
}

// absorb takes in what a survey says of a move that goes on.
func (f *Flight) absorb(seen Progress) {
	f.Unconfirmed = false
	f.WaitsFor = seen.WaitsFor
	sameStageIsDue := seen.Next != nil && bytes.Equal(seen.Next.Detail, f.Detail)
	f.MayResend = f.MayResend && sameStageIsDue
}

// fail marks the move as failed, and returns the failure with the move's unit filled in.
func (f *Flight) fail(failure Failure) Failure {
	f.Failed = true
	failure.Unit = cmp.Or(failure.Unit, f.Unit)
	failure.Object = cmp.Or(failure.Object, f.Unit, f.Summary)
	failure.Namespace = cmp.Or(failure.Namespace, f.Object.Namespace)
	return failure
}
