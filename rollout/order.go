package rollout

import (
	"cmp"
	"slices"
	"strings"

	"stagger.dev/stagger/config/plan"
)

// NoZone is the wave of units that have no zone. It goes last, and its moves claim NoZoneClaim.
const NoZone = "no zone"

// leadersSuffix ends the name of a wave of units that go last.
const leadersSuffix = " (leaders)"

// HasNoZone reports whether the units of the wave have no zone.
func (s Slot) HasNoZone() bool { return strings.TrimSuffix(s.Name, leadersSuffix) == NoZone }

// NoZoneClaim keeps units without a zone to one at a time, since any two of them may share a failure domain.
func NoZoneClaim() Claim { return Claim{Of: "units with no zone", Count: 1, Limit: 1} }

// Ordering groups units into waves as a tier's order asks.
type Ordering struct {
	Order plan.Order
	// Zones go first, in this order. The rest follow by name.
	Zones []string
}

// Position is what decides a unit's wave.
type Position struct {
	// Group is the unit's workload or pool, as a wave would be named after it: "pool TestA".
	Group string
	// Rank is the group's position in the tier.
	Rank int
	Zone string
	// Spread marks a unit that is itself in several zones, such as a Deployment. It gets a wave of its own.
	Spread bool
	// Last marks a unit that a guard wants to go after all others, such as a leader.
	Last bool
}

// Slot is a wave's name and its position among the waves. Slots are comparable, and equal within a wave.
type Slot struct {
	Name string
	// round is 1 for the waves of the units that go last.
	round       int
	class, rank int
}

// SlotAt returns a slot for a tier kind that orders its waves itself. A lower rank goes first.
func SlotAt(rank int, name string) Slot { return Slot{Name: name, rank: rank} }

// SlotOf returns the wave of a unit. The units that go last make a second round through the same order.
func (o Ordering) SlotOf(position Position) Slot {
	slot := o.firstSlotOf(position)
	if position.Last {
		slot.Name, slot.round = slot.Name+leadersSuffix, 1
	}
	return slot
}

func (o Ordering) firstSlotOf(position Position) Slot {
	const namedZone, otherZone, ownWave, noZone = 0, 1, 2, 3
	switch {
	case o.Order == plan.Parallel:
		return Slot{Name: "all zones"}
	case o.Order == plan.Sequential, position.Spread:
		return Slot{Name: position.Group, class: ownWave, rank: position.Rank}
	case position.Zone == "":
		return Slot{Name: NoZone, class: noZone}
	}
	if i := slices.Index(o.Zones, position.Zone); i >= 0 {
		return Slot{Name: "zone " + position.Zone, class: namedZone, rank: i}
	}
	return Slot{Name: "zone " + position.Zone, class: otherZone}
}

// Compare orders waves.
func (s Slot) Compare(other Slot) int {
	return cmp.Or(
		cmp.Compare(s.round, other.round),
		cmp.Compare(s.class, other.class),
		cmp.Compare(s.rank, other.rank),
		cmp.Compare(s.Name, other.Name),
	)
}
