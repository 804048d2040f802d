package rollout

import (
	"slices"

	"stagger.dev/stagger/config/plan"
)

// Point is a moment of a step or a tier at which a plan may have holds.
type Point string

// The points, as the plan spells them.
const (
	Before         Point = "before"
	BetweenUnits   Point = "betweenUnits"
	AfterFirstWave Point = "afterFirstWave"
	BetweenWaves   Point = "betweenWaves"
	After          Point = "after"
	// During is where the `during` checks end.
	During Point = "during"
)

// Repeats reports whether a tier may come to the point more than once.
func (p Point) Repeats() bool { return p == BetweenUnits || p == BetweenWaves }

// Holds returns a tier's holds at the point. A rollback waits for nobody and judges no release. It keeps only what paces
// the units, since a database that needs time between two restarts needs it in both directions.
func (p Point) Holds(tier plan.Tier, rollingBack bool) []plan.Hold {
	if rollingBack && p != BetweenUnits {
		return nil
	}
	switch p {
	case Before:
		return tier.Before
	case AfterFirstWave:
		return tier.AfterFirstWave
	case BetweenWaves:
		return tier.BetweenWaves
	case After:
		return tier.After
	case During:
		return LastSamples(tier.During)
	case BetweenUnits:
	}
	return slices.DeleteFunc(slices.Clone(tier.BetweenUnits), func(hold plan.Hold) bool {
		checkWithNoTimeout := hold.Check != nil && hold.Check.Timeout == 0
		doesNotPace := hold.Approval != "" || checkWithNoTimeout
		return rollingBack && doesNotPace
	})
}

// LastSamples turns `during` checks into holds that need one good sample. Without them a step could end while a check is
// bad but within its timeout, or before it has been sampled at all.
func LastSamples(during []plan.Hold) []plan.Hold {
	var holds []plan.Hold
	for _, check := range ChecksIn(during) {
		check.For = 0
		holds = append(holds, plan.Hold{Check: &check})
	}
	return holds
}

// Lapse voids the betweenUnits holds that have passed, after a wait of unknown length.
func (c *Cursor) Lapse() { c.Disturbed = c.Disturbed || len(c.Entered) > 0 }

// AtBoundary reports whether a wave has ended and another is to begin, and Next has not dealt with that yet.
func (c *Cursor) AtBoundary(sighting Sighting) bool {
	return sighting.Wave != "" && !slices.Contains(c.Entered, sighting.Wave) && c.Boundaries < len(c.Entered)
}

// Next decides what follows a sighting: moves to start, or points whose holds must pass first. The cursor counts the
// points as handed over, so the caller must not come back before they have passed.
func (c *Cursor) Next(sighting Sighting, tier plan.Tier, rollingBack bool) (moves []Move, due []Point) {
	hasHolds := func(p Point) bool { return len(p.Holds(tier, rollingBack)) > 0 }
	moves = sighting.Startable(c.Flights)

	if c.AtBoundary(sighting) {
		if c.Boundaries == 0 && hasHolds(AfterFirstWave) {
			due = append(due, AfterFirstWave)
		}
		if hasHolds(BetweenWaves) {
			due = append(due, BetweenWaves)
		}
		c.Boundaries = len(c.Entered)
		if len(due) > 0 {
			return nil, due
		}
	}

	if !c.Disturbed || !hasHolds(BetweenUnits) {
		return moves, nil
	}
	needsHold := func(move Move) bool { return move.Disrupts && c.flight(move.ID) == nil }
	// Repairs go first: the hold may be waiting for the very unit that they bring back.
	if free := slices.DeleteFunc(slices.Clone(moves), needsHold); len(free) > 0 || len(moves) == 0 {
		return free, nil
	}
	c.Disturbed = false
	return nil, []Point{BetweenUnits}
}

// Closing lists the points that follow a tier's last move. A tier of one wave still has its afterFirstWave holds.
func (c *Cursor) Closing() []Point {
	if len(c.Entered) > 0 && c.Boundaries == 0 {
		return []Point{AfterFirstWave, After, During}
	}
	return []Point{After, During}
}
