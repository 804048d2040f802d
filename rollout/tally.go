package rollout

import (
	"maps"
	"slices"
)

// Tally counts a tier's units in their waves.
type Tally map[Slot]*Wave

// Of returns the wave of a slot, which it adds if need be.
func (t Tally) Of(slot Slot) *Wave {
	if t[slot] == nil {
		t[slot] = &Wave{Name: slot.Name}
	}
	return t[slot]
}

// Waves lists the waves in the order of their slots, for Survey.Waves.
func (t Tally) Waves() []Wave {
	var waves []Wave
	for _, slot := range slices.SortedFunc(maps.Keys(t), Slot.Compare) {
		waves = append(waves, *t[slot])
	}
	return waves
}

// UnitState is how far a unit has come.
type UnitState int

// The states of a unit.
const (
	// UnitOutdated still needs a move to be started.
	UnitOutdated UnitState = iota
	// UnitUnderWay needs no further move, and is not yet available at the goal.
	UnitUnderWay
	// UnitDone is available at the goal.
	UnitDone
)

// Count adds a unit to the wave.
func (w *Wave) Count(state UnitState) {
	w.Units++
	switch state {
	case UnitOutdated:
		w.Outdated++
	case UnitDone:
		w.Done++
	case UnitUnderWay:
	}
}

// NoteDown says that a unit of the wave is down, unless one has been named already.
func (w *Wave) NoteDown(why string) {
	if w.Down == "" {
		w.Down = why
	}
}
