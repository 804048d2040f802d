package nodes

import (
	"maps"
	"slices"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// A census reconciles a group's machines with its places, so that the waves count each place once. A node in flight and
// its replacement share a place, which is counted as the flight, and a surge adds none.
//
// Take a group of three with a surge of one, while the first old node is in flight:
//
//	                              machines               surplus  missing  owed   extra  awaited
//	old1 is being drained         old1 old2 old3 new1    1        0        0      1      0
//	old1 is gone                  old2 old3 new1         1        1        1      1      0
//	its replacement is starting   old2 old3 new1 new2    1        0        1      2      1
//
// In each row the flight, old2 and old3 are the three places, and the new machines are extra.
type census struct {
	// surplus and missing are the group's.
	surplus, missing int
	// owed counts the flights whose member has gone, and that expect another in its place.
	owed int
	// shrunk counts the flights whose member has gone and given back a part of the surge. Surplus no longer shows that
	// part, but the machine that was added for it is still there.
	shrunk int
	// back counts the flights whose node is back under its old name. Such a node is its own replacement.
	back int
}

func (g *group) census() census {
	owed := len(g.owed())
	stillThere := g.count(func(u *unit) bool { return u.beingReplaced() && !u.Leaving })
	return census{
		surplus: g.Surplus,
		missing: g.Missing,
		owed:    owed,
		shrunk:  len(g.flights) - stillThere - owed,
		back:    g.count(func(u *unit) bool { return u.hasPlace() && u.flight != nil && !u.beingReplaced() }),
	}
}

// extra is how many of the new machines have no place of their own.
func (c census) extra() int {
	askedFor := c.surplus + c.shrunk + c.owed - c.back
	return askedFor - c.missing
}

// awaited is how many of the replacements that flights wait for have been launched.
func (c census) awaited() int { return c.owed - c.missing }

// short reports whether the group lacks more machines than its flights account for.
func (c census) short() bool { return c.missing > c.owed }

// waves counts the tier's places by wave, and notes in each wave what is down.
func (v *view) waves() []rollout.Wave {
	tally := rollout.Tally{}
	for _, g := range v.groups {
		for _, f := range g.flights {
			wave := tally.Of(v.slot(g, f.Zone))
			wave.Count(rollout.UnitUnderWay)
			wave.NoteDown(f.Unit + " is being replaced")
		}
		if g.Mode.FollowsDemand() {
			v.tallyOnDemand(g, tally)
			continue
		}
		census := g.census()
		if census.short() {
			tally.Of(v.slot(g, v.zoneOf(g, pool.Member{}))).NoteDown(g.whyShort())
		}
		v.tallyUnits(g, census, tally)
	}
	return tally.Waves()
}

// tallyUnits counts the units of a group that are not in flight.
func (v *view) tallyUnits(g *group, census census, tally rollout.Tally) {
	extra := census.extra()
	awaited := census.awaited()
	for _, u := range g.units {
		switch {
		case u.flight != nil, u.skipped, u.Retired:
		case u.Leaving && u.Node != nil:
			tally.Of(u.slot).NoteDown(u.name + " is being removed")
		case !u.hasPlace():
		case u.waiting():
			tallyWaiting(u, tally.Of(u.slot))
		case u.zone == unknownZone && awaited > 0:
			// A machine that a flight waits for is taken to be in that flight's zone until it shows otherwise.
			awaited--
			extra--
		case extra > 0 && v.mayBeExtra(g, u):
			extra--
			noteIfDown(u, tally.Of(u.slot))
		case u.ready():
			tally.Of(u.slot).Count(rollout.UnitDone)
		default:
			tally.Of(u.slot).Count(rollout.UnitUnderWay)
			noteIfDown(u, tally.Of(u.slot))
		}
	}
}

// tallyOnDemand is tallyUnits for a group that follows demand. Its size says nothing, so its units are the nodes that are to
// go. A node that is leaving is not down: such a group always has some, and their pods' budgets protect what matters.
func (v *view) tallyOnDemand(g *group, tally rollout.Tally) {
	for _, u := range g.units {
		switch {
		case u.flight != nil, u.skipped:
		case u.waiting():
			tallyWaiting(u, tally.Of(u.slot))
		case u.down():
			tally.Of(u.slot).NoteDown(u.whyDown())
		}
	}
	for zone, gone := range v.goneByZone(g) {
		for range gone {
			tally.Of(v.slot(g, zone)).Count(rollout.UnitDone)
		}
	}
}

// goneByZone counts the nodes of a group that the goal has already taken out of service for good.
func (v *view) goneByZone(g *group) map[string]int {
	gone := map[string]int{}
	if v.request.Goal.Undo {
		for _, u := range g.where(func(u *unit) bool { return u.Retired && u.flight == nil }) {
			gone[u.zone]++
		}
		return gone
	}
	if g.baseline == nil {
		return gone
	}
	maps.Copy(gone, g.baseline.Zones)
	for _, f := range g.flights {
		gone[f.Zone]--
	}
	for _, u := range g.where(func(u *unit) bool { return g.baseline.WasOutdated(u.ID) && !u.Leaving && u.flight == nil }) {
		gone[u.zone]--
	}
	return gone
}

// tallyWaiting counts a unit that needs a move. One that is broken, or was left half done, makes its wave go first.
func tallyWaiting(u *unit, wave *rollout.Wave) {
	wave.Count(rollout.UnitOutdated)
	noteIfDown(u, wave)
	broken := u.down() && !u.mayRecover
	if broken || u.interrupted() {
		wave.Broken++
		wave.NoteDown(u.name + " is being replaced")
	}
}

func noteIfDown(u *unit, wave *rollout.Wave) {
	if u.down() {
		wave.NoteDown(u.whyDown())
	}
}

// mayBeExtra reports whether a unit may be one that a surge, or a move in flight in its wave, has brought.
func (v *view) mayBeExtra(g *group, u *unit) bool {
	if u.original {
		return false
	}
	return g.Surplus > 0 || slices.ContainsFunc(g.flights, func(f *flight) bool { return v.slot(g, f.Zone) == u.slot })
}
