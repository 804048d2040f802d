package nodes

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// A group is a provider's group, judged against the goal.
type group struct {
	pool.Group
	// name is for people: "pool TestA".
	name     string
	rank     int
	provider pool.Provider
	scope    pool.Scope
	// baseline is nil until the group is prepared.
	baseline *pool.Baseline
	// units are in the order in which they would be replaced.
	units []*unit
	byID  map[string]*unit
	// flights are those that replace a member.
	flights []*flight
	// replaced counts the members that were outdated at first and are gone.
	replaced int
}

// A unit is a member, judged against the goal.
type unit struct {
	pool.Member
	// name is the node's, if there is one.
	name, zone string
	slot       rollout.Slot
	mark       *mark
	flight     *flight
	// due says that it is to be replaced. A unit that is not outdated is due if a surge has left one too many.
	due                            bool
	original, skipped, hostsWorker bool
	// mayRecover says that a node to be replaced has not been unready for long, so it is waited for and not replaced as broken.
	mayRecover bool
}

func (u *unit) ready() bool { return joined(u.Node) && kube.NodeReady(u.Node) && !u.Starting }

// asked reports whether the provider is, or may be, replacing it.
func (u *unit) asked() bool { return u.Leaving || !u.Asked.IsZero() }

// stray reports whether the unit is marked as being replaced though no move is in flight for it.
func (u *unit) stray() bool { return u.mark != nil && u.flight == nil && !u.Leaving }

// waiting reports whether a move has yet to be started for it.
func (u *unit) waiting() bool { return u.flight == nil && !u.skipped && (u.due || u.stray()) }

func joined(node *corev1.Node) bool {
	return node != nil && !hasTaint(node, "node.cloudprovider.kubernetes.io/uninitialized")
}

func (v *view) judge(g *group) {
	for _, f := range v.flights {
		if f.Group == g.ID && f.Member != "" {
			g.flights = append(g.flights, f)
		}
	}
	g.byID = map[string]*unit{}
	for _, member := range g.Members {
		if v.only == "" || member.ID == v.only {
			u := v.unitOf(g, member)
			g.units, g.byID[u.ID] = append(g.units, u), u
		}
	}
	slices.SortFunc(g.units, func(a, b *unit) int {
		return cmp.Or(a.slot.Compare(b.slot), falseFirst(a.ready(), b.ready()), falseFirst(a.hostsWorker, b.hostsWorker), cmp.Compare(a.name, b.name))
	})
	g.compareWithBaseline()
	if v.request.Goal.Undo {
		g.limitUndo()
	}
	g.retireSurplus()
}

func (v *view) unitOf(g *group, member pool.Member) *unit {
	u := &unit{Member: member, name: member.ID, zone: v.zoneOf(g, member), mark: markOn(member.Node)}
	u.slot, u.original = v.slot(g, u.zone), g.baseline == nil || g.baseline.Has(member.ID)
	aged := false
	if node := member.Node; node != nil {
		u.name, u.hostsWorker = node.Name, v.workers[node.Name]
		u.Leaving = u.Leaving || node.DeletionTimestamp != nil || hasTaint(node, "ToBeDeletedByClusterAutoscaler")
		if isOld := u.original || v.request.Goal.Undo; isOld && !kube.NodeReady(node) {
			left := kube.NodeBrokenIn(node, v.request.Tier.Timeout(), time.Now())
			u.mayRecover = left > 0
			v.recheckIn(left)
		}
		age := time.Duration(g.scope.Pool.OlderThan)
		aged = age > 0 && u.original && v.request.Began.Sub(node.CreationTimestamp.Time) > age
	}
	if i := slices.IndexFunc(g.flights, func(f *flight) bool { return f.Member == member.ID || f.Node == u.name }); i >= 0 {
		u.flight = g.flights[i]
	}
	u.skipped = slices.Contains(v.request.Skip, u.name)
	// Whoever asks for machines in an elastic group also gives up on them.
	u.due = (member.Outdated || aged) && !u.skipped && !u.Leaving && (member.Node != nil || !g.Elastic)
	return u
}

func (g *group) compareWithBaseline() {
	if g.baseline == nil {
		// Draining is only worth anything in the cluster where the machines' pods are.
		if len(g.units) > 0 && !g.Elastic && !slices.ContainsFunc(g.units, func(u *unit) bool { return u.Node != nil }) {
			g.Refusal = cmp.Or(g.Refusal, "none of its machines is a node of cluster "+g.scope.Request.Cluster.Name+"; check that it is this cluster's")
		}
		return
	}
	if g.baseline.UID != g.UID {
		g.Refusal = "it is not the one that this rollout began with: it has been made anew, or the settings now lead elsewhere; abort, and run the plan again"
	}
	g.replaced = len(g.baseline.Outdated)
	for _, u := range g.units {
		if _, was := slices.BinarySearch(g.baseline.Outdated, u.ID); was && !u.Leaving {
			g.replaced--
		}
	}
}

// limitUndo keeps a rollback to what the rollout has brought about.
func (g *group) limitUndo() {
	if g.baseline == nil {
		g.Group = pool.Group{ID: g.ID, Elastic: true}
		g.units, g.byID = nil, nil
		return
	}
	if g.replaced == 0 && (g.Elastic || !slices.ContainsFunc(g.units, func(u *unit) bool { return !u.original })) {
		g.Revert, g.Irreversible = "", ""
		for _, u := range g.units {
			u.due = false
		}
	}
	for _, u := range g.units {
		u.due = u.due && !u.original && g.Revert == "" && g.Irreversible == ""
		// An action that failed or never ended must not halt the rollback as well. Cleanup sees to its node.
		u.skipped = u.skipped || g.InPlace && u.mark != nil
	}
}

// retireSurplus makes units due if a surge added more than there are due units left to give back, for example because
// an outdated node was skipped. Lowering the group's size instead would let the provider pick a victim, undrained.
func (g *group) retireSurplus() {
	excess := g.freeSurplus() - g.unasked() - g.Missing
	if excess <= 0 {
		return
	}
	candidates := slices.DeleteFunc(slices.Clone(g.units), func(u *unit) bool { return u.due || u.skipped || u.asked() || u.original })
	slices.SortStableFunc(candidates, func(a, b *unit) int { return falseFirst(a.flight == nil, b.flight == nil) })
	for _, u := range candidates[:min(excess, len(candidates))] {
		u.due = true
	}
}

// freeSurplus is the surplus that no request on its way gives back.
func (g *group) freeSurplus() int {
	return g.Surplus - g.count(func(u *unit) bool { return u.Shrinks && !u.Leaving })
}

// unasked counts the due units that the provider has yet to hear of.
func (g *group) unasked() int { return g.count(func(u *unit) bool { return u.due && !u.asked() }) }

func (g *group) count(holds func(*unit) bool) (n int) {
	for _, u := range g.units {
		if holds(u) {
			n++
		}
	}
	return n
}

func (g *group) unit(member string) *unit { return g.byID[member] }

// owed returns the flights whose member has gone or is going, and that expect another in its place.
func (g *group) owed() []*flight {
	return slices.DeleteFunc(slices.Clone(g.flights), func(f *flight) bool {
		u := g.unit(f.Member)
		return f.Shrink || u != nil && !u.Leaving
	})
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
