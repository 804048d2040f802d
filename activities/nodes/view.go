package nodes

import (
	"cmp"
	"slices"
	"time"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/activities/nodes/room"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// unknownZone is the zone of a machine that has no node yet and could come up in any. Its wave is its own, so that it
// keeps every other from moving.
const unknownZone = "?"

// A view is a tier as a session has read it. It is plain data, and its methods neither read the cluster nor the clock.
type view struct {
	request rollout.Request
	spec    *plan.NodePools
	now     time.Time
	// owner is in every mark. It leaves out the rollout's ID, so that a later rollout of the name removes what a
	// terminated one has left.
	owner string
	nodes pool.Nodes
	// workers names the nodes that host a Stagger worker.
	workers map[string]bool
	// stopped are the Deployments that drain.stopFirst has scaled down.
	stopped []drain.Stopped
	// placeholders hold room for the pods of the nodes that go next.
	placeholders []room.Placeholder
	// memo is the request's, and memoChanged says that this survey has added to it.
	memo        memo
	memoChanged bool
	// flights are set before the first group is added.
	flights []*flight
	groups  []*group
	// only, if set, is the one member that gets a unit. Counts over a group then mean nothing.
	only string
	// recheck is how soon time alone may change one of the decisions made so far.
	recheck time.Duration
}

func newView(request rollout.Request, now time.Time) *view {
	owner := kube.ObjectName("by", request.Owner.Name+"/"+request.Tier.Name)
	return &view{request: request, spec: request.Tier.NodePools, now: now, owner: owner}
}

func (v *view) recheckIn(wait time.Duration) { v.recheck = rollout.Sooner(v.recheck, wait) }

// judges reports whether a member gets a unit.
func (v *view) judges(member pool.Member) bool { return v.only == "" || member.ID == v.only }

// group returns the group with an ID, or nil.
func (v *view) group(id string) *group {
	if i := slices.IndexFunc(v.groups, func(g *group) bool { return g.ID == id }); i >= 0 {
		return v.groups[i]
	}
	return nil
}

// slot returns the wave of a group's nodes in a zone.
func (v *view) slot(g *group, zone string) rollout.Slot {
	ordering := rollout.Ordering{Order: v.spec.Order, Zones: v.spec.ZoneOrder}
	position := rollout.Position{Group: "pool " + v.spec.Pools[g.rank].Name, Rank: g.rank, Zone: zone, Spread: zone == unknownZone}
	return ordering.SlotOf(position)
}

// zoneOf returns the zone of a member, or with the zero value of one that is missing.
func (v *view) zoneOf(g *group, member pool.Member) string {
	label := cmp.Or(v.spec.ZoneLabel, plan.DefaultZoneLabel)
	switch {
	case joined(member.Node):
		return member.Node.Labels[label]
	case label != plan.DefaultZoneLabel:
		// A provider knows only the usual zones.
		return unknownZone
	}
	return cmp.Or(member.Zone, g.Zone, unknownZone)
}
