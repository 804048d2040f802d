package nodes

import (
	"cmp"
	"maps"
	"slices"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

func (v *view) waves() []rollout.Wave {
	bySlot := map[rollout.Slot]*rollout.Wave{}
	wave := func(slot rollout.Slot) *rollout.Wave {
		if bySlot[slot] == nil {
			bySlot[slot] = &rollout.Wave{Name: slot.Name}
		}
		return bySlot[slot]
	}
	for _, g := range v.groups {
		v.tally(g, wave)
	}
	var waves []rollout.Wave
	for _, slot := range slices.SortedFunc(maps.Keys(bySlot), rollout.Slot.Compare) {
		waves = append(waves, *bySlot[slot])
	}
	return waves
}

// tally counts each place in the group once: a node in flight and its replacement are one unit, and a surge adds none.
func (v *view) tally(g *group, wave func(rollout.Slot) *rollout.Wave) {
	for _, f := range g.flights {
		w := wave(v.slot(g, f.Zone))
		w.Units++
		w.Down = cmp.Or(w.Down, f.Unit+" is being replaced")
	}
	owed := len(g.owed())
	if g.Missing > owed {
		w := wave(v.slot(g, v.zoneOf(g, pool.Member{})))
		w.Down = cmp.Or(w.Down, g.whyShort())
	}
	// The flights that have given back their surge no longer show in Surplus.
	shrunk := len(g.flights) - owed - g.count(func(u *unit) bool { return u.flight != nil && u.flight.Member == u.ID && !u.Leaving })
	// A node that is back under its old name is its own replacement.
	back := g.count(func(u *unit) bool { return g.counts(u) && u.flight != nil && u.flight.Member != u.ID })
	extra, awaited := g.Surplus+owed+shrunk-back-g.Missing, owed-g.Missing
	for _, u := range g.units {
		if u.Leaving && u.Node != nil && u.flight == nil && !u.skipped {
			wave(u.slot).Down = cmp.Or(wave(u.slot).Down, u.name+" is being removed")
		}
		if !g.counts(u) || u.flight != nil {
			continue
		}
		// A machine that a flight waits for is taken to be in that flight's zone until it shows otherwise.
		if u.zone == unknownZone && !u.waiting() && awaited > 0 {
			awaited--
			extra--
			continue
		}
		w := wave(u.slot)
		if g.isDown(u) {
			w.Down = cmp.Or(w.Down, u.whyDown())
		}
		switch {
		case u.waiting():
			w.Units++
			w.Outdated++
			if u.stray() || g.isDown(u) && !u.mayRecover {
				w.Broken++
				w.Down = cmp.Or(w.Down, u.name+" is being replaced")
			}
		case extra > 0 && !u.original && v.inFlightOrSurged(g, u):
			extra--
		case u.ready():
			w.Units++
			w.Done++
		default:
			w.Units++
		}
	}
}

// counts reports whether a unit holds a place in the group.
func (g *group) counts(u *unit) bool {
	return !u.Leaving && !u.skipped && (u.Node != nil || !g.Elastic)
}

// inFlightOrSurged reports whether a new unit may be one that a surge or a move in flight has brought.
func (v *view) inFlightOrSurged(g *group, u *unit) bool {
	return g.Surplus > 0 || slices.ContainsFunc(g.flights, func(f *flight) bool { return v.slot(g, f.Zone) == u.slot })
}
