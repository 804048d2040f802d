package rollout

import (
	"cmp"
	"slices"
	"time"
)

// Cursor is all that the engine remembers of one tier in one cluster. Everything else is read from the cluster.
type Cursor struct {
	// Flights, Skip and Memo are as in a Request, and Lean as in a Survey.
	Flights []Flight `json:"flights,omitempty"`
	Skip    []string `json:"skip,omitempty"`
	Memo    Opaque   `json:"memo,omitempty"`
	Lean    bool     `json:"lean,omitempty"`
	// Recorded is the most entries that the rollback record has been seen to have.
	Recorded int `json:"recorded,omitempty"`

	// Locked says that the targets' locks are held.
	Locked bool `json:"locked,omitempty"`
	// Lock is how the disruption lock is known to be held, and LockSought whether it may be.
	Lock       LockMode `json:"lock,omitempty"`
	LockSought bool     `json:"lockSought,omitempty"`

	// Wave is the wave whose turn it last was, and Entered lists those in which a unit has been started.
	Wave    string   `json:"wave,omitempty"`
	Entered []string `json:"entered,omitempty"`
	// Boundaries counts the ends of waves whose holds have been handed to the root.
	Boundaries int `json:"boundaries,omitempty"`
	// Disturbed says that a unit has been started since the last betweenUnits holds.
	Disturbed bool `json:"disturbed,omitempty"`

	// Blocker is what the tier waits for while nothing is in flight, and Stalled how long that has counted.
	Blocker *Blocker      `json:"blocker,omitempty"`
	Stalled time.Duration `json:"stalled,omitempty"`
	// Setbacks counts the starts in a row that achieved nothing, and Setback says why the last one did not.
	Setbacks int    `json:"setbacks,omitempty"`
	Setback  string `json:"setback,omitempty"`

	// Touched says that a move may have been started.
	Touched bool `json:"touched,omitempty"`
	// Replaced and Worked are for the status.
	Replaced int           `json:"replaced,omitempty"`
	Worked   time.Duration `json:"worked,omitempty"`
}

// Redirect prepares the cursor for another goal. Moves in flight keep their claims until a survey releases them.
func (c *Cursor) Redirect() {
	c.Retry()
	for i := range c.Flights {
		c.Flights[i].ForEarlierGoal = true
	}
	c.Lean = false
	c.Entered = nil
	c.Boundaries = 0
	c.Blocker = nil
	c.Disturbed = c.Touched
}

// Retry gives what has failed a new chance and a full timeout.
func (c *Cursor) Retry() {
	for i := range c.Flights {
		c.Flights[i].Failed = false
		c.Flights[i].Waited = 0
	}
	c.endStall()
}

// endStall forgets how long, and how often, the tier has got nowhere.
func (c *Cursor) endStall() {
	c.Stalled = 0
	c.Setbacks = 0
	c.Setback = ""
}

// Reopen prepares the cursor for a leg that may start moves. Such a leg follows a failure only if that was overruled.
// Between waves it takes the locks again, since a selector may have come to match more.
func (c *Cursor) Reopen() {
	if slices.ContainsFunc(c.Flights, func(f Flight) bool { return f.Failed }) {
		c.Retry()
	}
	c.Locked = c.Locked && len(c.Flights) > 0
}

// SkipUnit goes on without a unit.
func (c *Cursor) SkipUnit(unit string) {
	if !slices.Contains(c.Skip, unit) {
		c.Skip = append(c.Skip, unit)
	}
	c.Flights = slices.DeleteFunc(c.Flights, func(f Flight) bool { return f.Unit == unit })
}

// Flying reports whether any move in flight has not failed.
func (c *Cursor) Flying() bool {
	return slices.ContainsFunc(c.Flights, func(f Flight) bool { return !f.Failed })
}

// Spend counts watched time against the timeouts of what was waited for meanwhile.
func (c *Cursor) Spend(watched time.Duration) {
	for i := range c.Flights {
		c.Flights[i].Waited += watched
	}
	switch {
	case c.working():
		c.Worked += watched
	case !c.Patient():
		c.Stalled += watched
	}
}

// working reports whether a move is known to be under way.
func (c *Cursor) working() bool {
	return slices.ContainsFunc(c.Flights, func(f Flight) bool { return !f.Unconfirmed })
}

// MayResend reports whether a move in flight may yet make its first write, because the outcome of its start was lost.
func (c *Cursor) MayResend() bool {
	return slices.ContainsFunc(c.Flights, func(f Flight) bool { return f.MayResend && !f.Failed })
}

// Patient reports whether the tier waits only for people or the calendar.
func (c *Cursor) Patient() bool {
	return len(c.Flights) == 0 && c.Blocker != nil && c.Blocker.Patient
}

// Overdue fails whatever has used up its time.
func (c *Cursor) Overdue(timeout time.Duration) []Failure {
	var failures []Failure
	for i := range c.Flights {
		flight := &c.Flights[i]
		if allowed := cmp.Or(flight.Timeout, timeout); !flight.Failed && flight.Waited >= allowed {
			failures = append(failures, flight.fail(*TimedOutWaiting(allowed, cmp.Or(flight.WaitsFor, "it to finish"))))
		}
	}
	if len(c.Flights) == 0 && !c.Patient() && c.Stalled >= timeout {
		failures = append(failures, *TimedOutWaiting(timeout, cmp.Or(c.WaitsFor(), "a move to become possible")))
	}
	return failures
}

// TimeLeft is how much more watching makes something overdue. It is zero if no amount does.
func (c *Cursor) TimeLeft(timeout time.Duration) time.Duration {
	if c.Patient() {
		return 0
	}
	var left []time.Duration
	for _, flight := range c.Flights {
		if !flight.Failed {
			left = append(left, cmp.Or(flight.Timeout, timeout)-flight.Waited)
		}
	}
	if len(left) == 0 {
		left = append(left, timeout-c.Stalled)
	}
	return max(slices.Min(left), time.Millisecond)
}

// WaitsFor says what the tier waits for while nothing is in flight.
func (c *Cursor) WaitsFor() string {
	switch {
	case len(c.Flights) > 0:
		return ""
	case c.Blocker != nil:
		return c.Blocker.WaitsFor
	}
	return c.Setback
}
