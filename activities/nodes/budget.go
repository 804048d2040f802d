package nodes

import (
	"cmp"
	"slices"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// maxSurge is how many nodes the group may have on top of its size.
func (v *view) maxSurge(g *group) int {
	switch {
	case g.NoSurge != "":
		return 0
	case v.spec.MaxSurge == nil:
		return 1
	}
	return v.spec.MaxSurge.Of(g.count(func(u *unit) bool { return !u.Leaving }) + g.Missing - g.Surplus)
}

// maxUnavailable is at least 1 where there is no surge, or no node could be replaced.
func (v *view) maxUnavailable(g *group, slot rollout.Slot) int {
	amount := 0
	if v.spec.MaxUnavailable != nil {
		amount = v.spec.MaxUnavailable.Of(g.count(func(u *unit) bool { return u.slot == slot && !u.Leaving }) - g.Surplus)
	}
	if v.maxSurge(g) == 0 {
		return max(1, amount)
	}
	return amount
}

// limit is how many healthy nodes of the group may be in flight in a wave. A surge adds to it only as its nodes become
// Ready, since they count as down until then.
func (v *view) limit(g *group, slot rollout.Slot) int {
	down := g.Missing + g.count(func(u *unit) bool {
		inFlight := u.flight != nil && u.flight.Member == u.ID && !u.flight.Repair
		return g.isDown(u) && !inFlight
	})
	// A flight already holds a claim for the replacement that it waits for.
	for _, f := range g.owed() {
		if !f.Repair {
			down--
		}
	}
	return v.maxUnavailable(g, slot) + g.Surplus - max(0, down)
}

// repairLimit is how many nodes that are down already may be in flight. They cost no budget, but go a few at a time, so
// that a replacement which fails stops the rest.
func (v *view) repairLimit(g *group, slot rollout.Slot) int { return max(1, v.maxUnavailable(g, slot)) }

// isDown doesn't hold for a Ready node that somebody else has cordoned.
func (g *group) isDown(u *unit) bool {
	return !u.ready() && !u.Leaving && !u.skipped && (u.Node != nil || !g.Elastic)
}

// joining returns the units that are up to date but not in service, less those that a flight takes care of.
func (g *group) joining() []*unit {
	return slices.DeleteFunc(slices.Clone(g.units), func(u *unit) bool { return !g.isDown(u) || u.due || u.flight != nil })
}

// whyDown reads well on its own: "node-1 is not ready".
func (u *unit) whyDown() string {
	switch {
	case !joined(u.Node):
		return withReason(u.name+" has not joined the cluster", u.Trouble)
	case !kube.NodeReady(u.Node):
		return withReason(u.name+" is not ready", u.Trouble)
	}
	return withReason(u.name+" is not in service", u.Trouble)
}

func (g *group) whyShort() string {
	return withReason(g.name+" lacks "+rollout.Count(g.Missing, "machine"), g.Trouble)
}

// shortfall describes the worst of what keeps the group from its full strength.
func (g *group) shortfall(units []*unit) string {
	slices.SortStableFunc(units, func(a, b *unit) int { return falseFirst(a.Trouble == "", b.Trouble == "") })
	if len(units) == 0 || g.Missing > 0 && g.Trouble != "" {
		return g.whyShort()
	}
	return units[0].whyDown()
}

func hopeless(units []*unit) *rollout.Failure {
	for _, u := range units {
		if u.Hopeless {
			return &rollout.Failure{Object: u.name, Cause: cmp.Or(u.Trouble, "has failed")}
		}
	}
	return nil
}

func withReason(what, reason string) string {
	const maxReason = 500
	if reason == "" {
		return what
	}
	return what + ": " + rollout.Clip(reason, maxReason)
}
