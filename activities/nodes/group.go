package nodes

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"stagger.dev/stagger/activities/nodes/fitness"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// A group is a provider's group, judged against the goal.
type group struct {
	pool.Group
	// name is for people: "pool TestA".
	name string
	// rank is the index of its pool in the plan.
	rank int
	// baseline is nil until the group is prepared. It is shared, so never change it.
	baseline *pool.Baseline
	// flaws has, by member, why a new node that is Ready doesn't work.
	flaws map[string]fitness.Flaw
	// unused lists the young members that have had no pod yet, in a group that follows demand.
	unused []string

	// The rest is set by view.add.

	// units are in the order in which they would be replaced.
	units []*unit
	byID  map[string]*unit
	// flights are those that replace a member.
	flights []*flight
	// replaced counts the members that were outdated at first and are gone.
	replaced int
}

// add judges a group as it was read, and adds it to the view.
func (v *view) add(g *group) {
	v.recheckIn(g.Recheck)
	for _, f := range v.flights {
		if f.Group == g.ID && f.Member != "" {
			g.flights = append(g.flights, f)
		}
	}
	g.byID = map[string]*unit{}
	for _, member := range g.Members {
		if v.judges(member) {
			u := v.unitOf(g, member)
			g.units = append(g.units, u)
			g.byID[u.ID] = u
		}
	}
	slices.SortFunc(g.units, inTurn)
	if g.baseline == nil {
		g.refuseIfElsewhere(v.request.Cluster.Name)
	} else {
		g.compareWithBaseline()
	}
	if v.request.Goal.Undo {
		g.limitUndo()
	} else {
		g.refuseIfDriftingAnew(v.request.Began)
	}
	g.retireSurplus()
	v.groups = append(v.groups, g)
}

// refuseIfElsewhere refuses a group that has no node in the cluster. A drain is only worth anything where the machines'
// pods are.
func (g *group) refuseIfElsewhere(cluster string) {
	hasNode := func(u *unit) bool { return u.Node != nil }
	if len(g.units) > 0 && !g.Mode.FollowsDemand() && !g.has(hasNode) {
		g.Refusal = cmp.Or(g.Refusal, "none of its machines is a node of cluster "+cluster+"; check that it is this cluster's")
	}
}

// refuseIfDriftingAnew refuses an elastic group in which a node that came after the plan began is outdated. No move waits
// for such a node, so none would notice that the rollout is replacing its own work.
func (g *group) refuseIfDriftingAnew(began time.Time) {
	reborn := g.first(func(u *unit) bool {
		return u.due && u.Outdated && !u.original && u.Node != nil && u.Node.CreationTimestamp.After(began)
	})
	if reborn != nil && g.Mode == pool.Elastic && g.Refusal == "" {
		g.Refusal, g.Superseded = reborn.name+" "+g.whyEndless(), true
	}
}

// whyEndless reads well after the name of a new node that is outdated.
func (g *group) whyEndless() string {
	return fmt.Sprintf("is new, yet already outdated, so replacing nodes might never end; "+
		"find out why %s doesn't launch %s, or if that has changed meanwhile, run the plan again with --replace", g.name, g.Version)
}

func (g *group) compareWithBaseline() {
	if g.madeAnew() {
		g.Refusal = "it is not the one that this rollout began with: it has been made anew, or the settings now lead elsewhere; " +
			"abort, and run the plan again"
	}
	remaining := g.count(func(u *unit) bool { return g.baseline.WasOutdated(u.ID) && !u.Leaving })
	g.replaced = len(g.baseline.Outdated) - remaining
}

// madeAnew reports whether the group is another than the one that the rollout began with.
func (g *group) madeAnew() bool { return g.baseline != nil && g.baseline.UID != g.UID }

// limitUndo keeps a rollback to what the rollout has brought about.
func (g *group) limitUndo() {
	if g.baseline == nil {
		// The rollout never came to this group, so it is taken for one that is empty.
		g.Group = pool.Group{ID: g.ID, Mode: pool.OneForOne}
		g.units, g.byID = nil, nil
		return
	}
	if g.Mode.SpansTwoPools() {
		g.limitMigrationBack()
		return
	}
	launchedAny := !g.Mode.FollowsDemand() && g.has(func(u *unit) bool { return !u.original })
	touched := g.replaced > 0 || launchedAny
	if !touched {
		g.Revert, g.Irreversible = "", ""
	}
	for _, u := range g.units {
		if !touched || u.original || !g.reversible() {
			u.due = false
		}
		// An action that failed or never ended must not halt the rollback as well. Cleanup sees to its node.
		if g.Mode.RunsAction() && u.mark != nil {
			u.skipped = true
		}
	}
}

// limitMigrationBack is limitUndo for a migration, whose provider says which nodes a rollback drains.
func (g *group) limitMigrationBack() {
	for _, u := range g.units {
		u.due = u.due && g.reversible()
		// A new pool that doesn't work is the usual reason for the rollback, and must not hold it up.
		brokenAndUnused := u.down() && !u.due && !g.baseline.WasOutdated(u.ID)
		if brokenAndUnused || !u.Asked.IsZero() {
			u.skipped = true
		}
	}
}

// reversible reports whether a rollback could replace the group's new members now.
func (g *group) reversible() bool { return g.Revert == "" && g.Irreversible == "" }

// retireSurplus makes units due if a surge added more than there are due units left to give back, for example because
// an outdated node was skipped. Lowering the group's size instead would let the provider pick a victim, undrained.
func (g *group) retireSurplus() {
	excess := g.freeSurplus() - g.unasked() - g.Missing
	if excess <= 0 {
		return
	}
	spares := g.where(func(u *unit) bool { return !u.original && !u.due && !u.skipped && !u.asked() })
	// Those in flight go first, so that every survey picks the same ones.
	slices.SortStableFunc(spares, func(a, b *unit) int { return falseFirst(a.flight == nil, b.flight == nil) })
	for _, u := range spares[:min(excess, len(spares))] {
		u.due = true
	}
}

// freeSurplus is the surplus that no request on its way gives back.
func (g *group) freeSurplus() int {
	return g.Surplus - g.count(func(u *unit) bool { return u.Shrinks && !u.Leaving })
}

// unasked counts the due units that the provider has yet to hear of.
func (g *group) unasked() int { return g.count(func(u *unit) bool { return u.due && !u.asked() }) }

// owed returns the flights whose member has gone or is going, and that expect another in its place.
func (g *group) owed() (flights []*flight) {
	if g.Mode.FollowsDemand() {
		return nil
	}
	for _, f := range g.flights {
		u := g.byID[f.Member]
		gone := u == nil || u.Leaving
		if gone && !f.Shrink {
			flights = append(flights, f)
		}
	}
	return flights
}

// joining returns the units that are up to date but not in service, less those that a flight takes care of.
func (g *group) joining() []*unit {
	return g.where(func(u *unit) bool { return u.down() && !u.due && u.flight == nil })
}

// zoneSizes counts, in each zone, the units that are not leaving.
func (g *group) zoneSizes() map[string]int {
	sizes := map[string]int{}
	for _, u := range g.units {
		if !u.Leaving {
			sizes[u.zone]++
		}
	}
	return sizes
}

func (g *group) whyShort() string {
	return withReason(g.name+" lacks "+rollout.Count(g.Missing, "machine"), g.Trouble)
}

// shortfall describes what keeps the group from its full strength: its missing machines, or one of the units that are
// down. It prefers whichever the provider has a reason for.
func (g *group) shortfall(down []*unit) string {
	missingForAReason := g.Missing > 0 && g.Trouble != ""
	if len(down) == 0 || missingForAReason {
		return g.whyShort()
	}
	troubled := slices.IndexFunc(down, func(u *unit) bool { return u.Trouble != "" })
	return down[max(0, troubled)].whyDown()
}

func (g *group) has(matches func(*unit) bool) bool { return slices.ContainsFunc(g.units, matches) }

// first returns the first unit that matches, or nil.
func (g *group) first(matches func(*unit) bool) *unit {
	if i := slices.IndexFunc(g.units, matches); i >= 0 {
		return g.units[i]
	}
	return nil
}

func (g *group) where(matches func(*unit) bool) []*unit {
	return slices.DeleteFunc(slices.Clone(g.units), func(u *unit) bool { return !matches(u) })
}

func (g *group) count(matches func(*unit) bool) (n int) {
	for _, u := range g.units {
		if matches(u) {
			n++
		}
	}
	return n
}
