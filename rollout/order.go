package rollout

import (
	"cmp"
	"slices"

	"stagger.dev/stagger/config/plan"
)

// NoZone is the wave of units that have no zone. It goes last, and its moves claim NoZoneClaim.
const NoZone = "no zone"

// NoZoneClaim keeps units without a zone to one at a time, since any two of them may share a failure domain.
func NoZoneClaim() Claim { return Claim{Of: "units with no zone", Count: 1, Limit: 1} }

// Ordering groups units into waves as a tier's order asks.
type Ordering struct {
	Order plan.Order
	// Zones go first, in this order. The rest follow by name.
	Zones []string
}

// Place is where a unit stands.
type Place struct {
	// Group is the unit's workload or pool, as a wave would be named after it: "pool TestA".
	Group string
	// Rank is the group's position in the tier.
	Rank int
	Zone string
	// Spread marks a unit that is itself in several zones, such as a Deployment. It gets a wave of its own.
	Spread bool
}

// Slot is a wave's name and its position among the waves. Slots are comparable, and equal within a wave.
type Slot struct {
	Name        string
	class, rank int
}

// SlotOf returns the wave of a unit.
func (o Ordering) SlotOf(place Place) Slot {
	const namedZone, otherZone, ownWave, noZone = 0, 1, 2, 3
	switch {
	case o.Order == plan.Parallel:
		return Slot{Name: "all zones"}
	case o.Order == plan.Sequential, place.Spread:
		return Slot{Name: place.Group, class: ownWave, rank: place.Rank}
	case place.Zone == "":
		return Slot{Name: NoZone, class: noZone}
	}
	if i := slices.Index(o.Zones, place.Zone); i >= 0 {
		return Slot{Name: "zone " + place.Zone, class: namedZone, rank: i}
	}
	return Slot{Name: "zone " + place.Zone, class: otherZone}
}

// Compare orders waves.
func (s Slot) Compare(other Slot) int {
	return cmp.Or(cmp.Compare(s.class, other.class), cmp.Compare(s.rank, other.rank), cmp.Compare(s.Name, other.Name))
}
