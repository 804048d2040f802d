package nodes

import "stagger.dev/stagger/rollout"

// maxSurge is how many nodes the group may have on top of its size.
func (v *view) maxSurge(g *group) int {
	switch {
	case !g.CanSurge:
		return 0
	case v.spec.MaxSurge == nil:
		return 1
	}
	size := g.count(func(u *unit) bool { return !u.Leaving }) + g.Missing - g.Surplus
	return v.spec.MaxSurge.Of(size)
}

// maxUnavailable is how far the group may fall below its size in a wave. It is at least 1 where there is no surge, or no
// node could be replaced.
func (v *view) maxUnavailable(g *group, slot rollout.Slot) int {
	amount := 0
	if v.spec.MaxUnavailable != nil {
		size := g.count(func(u *unit) bool {
			ofOtherPool := g.Mode.SpansTwoPools() && !u.Outdated
			return u.slot == slot && !u.Leaving && !ofOtherPool
		}) - g.Surplus
		amount = v.spec.MaxUnavailable.Of(size)
	}
	if v.maxSurge(g) == 0 {
		return max(1, amount)
	}
	return amount
}

// limit is how many healthy nodes of the group may be in flight in a wave. A surge adds to it only as its nodes become
// Ready, since they count as down until then.
func (v *view) limit(g *group, slot rollout.Slot) int {
	return v.maxUnavailable(g, slot) + g.Surplus - g.downUnclaimed()
}

// downUnclaimed counts the machines that are down or missing, less those that a flight has claimed the budget for. A
// repair claims none of it.
func (g *group) downUnclaimed() int {
	down := g.Missing + g.count(func(u *unit) bool {
		claimed := u.beingReplaced() && !u.flight.Repair
		return u.down() && !claimed
	})
	// The claim of a flight whose member has gone covers the replacement that it waits for.
	for _, f := range g.owed() {
		if !f.Repair {
			down--
		}
	}
	return max(0, down)
}

// repairLimit is how many nodes that are down already may be in flight. They cost no budget, but go a few at a time, so
// that a replacement which fails stops the rest.
func (v *view) repairLimit(g *group, slot rollout.Slot) int { return max(1, v.maxUnavailable(g, slot)) }
