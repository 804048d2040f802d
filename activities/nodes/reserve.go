package nodes

import (
	"context"
	"fmt"
	"slices"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/room"
	"stagger.dev/stagger/rollout"
)

// In a group that follows demand, a node's pods get their room before the node is cordoned. That is a move of its own, which
// disrupts nothing: it may take as long as a machine's boot, and the node's own move is admitted only afterwards.
//
// The nodes of such a group go in batches. No room is reserved while one of them is being drained, and none is drained while
// room is being reserved, or a placeholder could take the room that another has just left to its pod.

// needsRoom reports whether a unit's pods must have room elsewhere before they leave. Those of a node that is down have
// nothing to lose.
func (g *group) needsRoom(u *unit) bool {
	return g.Mode.FollowsDemand() && u.due && !u.asked() && kube.NodeReady(u.Node)
}

// keepsForRecovery reports whether a drained node stays until its pods are at work elsewhere. Until then an abort can give
// them their old place back. A pod with a local volume can't start again before its node has gone.
func (g *group) keepsForRecovery(u *unit) bool { return g.needsRoom(u) && !u.mark.LocalVolumes }

// hosts judges the nodes on which a group's placeholders run.
func (g *group) hosts(name string) room.Host {
	u := g.first(func(u *unit) bool { return u.name == name })
	if u == nil {
		return room.Host{NotYet: name + " is not yet known to be of " + g.name}
	}
	host := room.Host{Closed: u.due || u.Leaving || u.Node.Spec.Unschedulable}
	if !u.ready() {
		host.NotYet = u.whyDown()
	}
	return host
}

// demandOf returns the room that a unit needs.
func (s *session) demandOf(ctx context.Context, g *group, u *unit) (room.Demand, error) {
	tenants, err := s.drain.Tenants(ctx, u.name)
	// No witness is needed for a node that is out of service already, nor for the nodes that a rollback returns to.
	witness := !u.Node.Spec.Unschedulable && !s.request.Goal.Undo
	demand := room.Demand{Node: u.Node, Tenants: tenants, Witness: witness, Destination: g.Destination}
	if g.baseline != nil && g.baseline.Standard != nil {
		demand.Taints = g.baseline.Standard.Taints
	}
	return demand, err
}

// roomFor says whether a unit has the room that it needs.
func (s *session) roomFor(ctx context.Context, g *group, u *unit) (room.Status, error) {
	if u == nil || !g.needsRoom(u) {
		return room.Status{}, nil
	}
	demand, err := s.demandOf(ctx, g, u)
	return s.room.Judge(demand, g.hosts), err
}

// reserve carries out reserveStage.
func (s *session) reserve(ctx context.Context, g *group, member string) error {
	u := g.byID[member]
	if u == nil || !g.needsRoom(u) {
		return nil
	}
	demand, err := s.demandOf(ctx, g, u)
	if err != nil {
		return err
	}
	return s.room.Reserve(ctx, demand, s.room.Judge(demand, g.hosts))
}

// findCramped notes which of the units that would go next have no room for their pods.
func (s *session) findCramped(ctx context.Context) error {
	for _, g := range s.groups {
		if !g.Mode.FollowsDemand() {
			continue
		}
		for _, next := range s.picksOf(g, false) {
			status, err := s.roomFor(ctx, g, next.unit)
			if err != nil {
				return err
			}
			next.unit.cramped = !status.Reserved()
		}
	}
	return nil
}

// awaitsBatch reports whether a unit that needs room must wait for the rest of its batch, or for the batch before.
func (v *view) awaitsBatch(g *group, u *unit) bool {
	draining := len(g.flights) > 0
	if u.cramped {
		return draining
	}
	reserving := slices.ContainsFunc(v.flights, func(f *flight) bool { return f.Group == g.ID && f.RoomFor != "" })
	aboutToReserve := !draining && g.has(func(other *unit) bool { return other.cramped && other.slot == u.slot })
	return reserving || aboutToReserve
}

// reserveMove returns the move that reserves room for a unit. It takes the share of the budget that the unit's own move will.
func (g *group) reserveMove(u *unit, claim rollout.Claim) rollout.Move {
	return rollout.Move{
		ID:      "reserve/" + u.ID,
		Summary: fmt.Sprintf("Make room for the pods of %s of %s", u.name, g.name),
		Wave:    u.slot.Name,
		Mends:   u.down(),
		Claims:  []rollout.Claim{claim},
		Detail:  rollout.Pack(detail{Stage: reserveStage, Group: g.ID, RoomFor: u.ID}),
	}
}

// followRoom judges a move whose unit lacks room.
func (v *view) followRoom(f *flight, u *unit, status room.Status) rollout.Progress {
	switch {
	case !status.Due():
		return v.group(f.Group).awaitRoom(u, f, status)
	case f.RoomFor != "":
		return v.again(f, reserveStage, "placeholders to be created")
	}
	return v.next(f, reserveStage, "placeholders to be created")
}

// awaitRoom waits for a placeholder, and names what keeps the group from giving it a working node.
func (g *group) awaitRoom(u *unit, f *flight, status room.Status) rollout.Progress {
	// A placeholder that has no node may be waiting for any of the machines that are on their way.
	awaited := g.where(func(other *unit) bool { return !other.due && !other.Leaving && !other.skipped && !other.ready() })
	if host := status.Awaited.Spec.NodeName; host != "" {
		awaited = slices.DeleteFunc(awaited, func(other *unit) bool { return other.name != host })
	}
	if failure := hopeless(awaited...); failure != nil {
		return f.Fails(failure)
	}
	why := status.Why
	if len(awaited) > 0 {
		why = g.shortfall(awaited)
	}
	return f.Waits(fmt.Sprintf("room for the pods of %s: %s", u.name, withReason(why, g.Trouble)))
}

// explainNoRoom turns a wait for room that has timed out into a failure, with what the scheduler and the autoscaler said.
func (s *session) explainNoRoom(ctx context.Context, f *flight, u *unit, progress rollout.Progress, status room.Status) rollout.Progress {
	waits := progress.Failure == nil && status.Why != "" && !status.Due()
	if !waits || f.Failed || !f.Overdue(s.request.Tier) {
		return progress
	}
	failure := rollout.TimedOutWaiting(f.TimeAllowed(s.request.Tier), progress.WaitsFor)
	failure.Object, failure.Unit = u.name, u.name
	if !status.Awaited.Taken() {
		report := s.cluster.Explain(ctx, status.Awaited.Pod)
		failure.Evidence = append([]string{"the placeholder " + report.Error()}, report.Evidence...)
	}
	return f.Fails(failure)
}

// hostsPlaceholder reports whether a unit's node holds room for the pods of another.
func (v *view) hostsPlaceholder(u *unit) bool {
	return slices.ContainsFunc(v.placeholders, func(p room.Placeholder) bool { return p.Spec.NodeName == u.name })
}

// release deletes some of the tier's placeholders.
func (s *session) release(ctx context.Context, placeholders []room.Placeholder) error {
	if len(placeholders) == 0 {
		return nil
	}
	return s.room.Release(ctx, placeholders...)
}

// orphanedPlaceholders are those whose node is not to be drained, or not for now.
func (v *view) orphanedPlaceholders() []room.Placeholder {
	return slices.DeleteFunc(slices.Clone(v.placeholders), func(p room.Placeholder) bool {
		g, u := v.unitOn(p.From())
		if u == nil || !g.needsRoom(u) {
			return false
		}
		return u.BlockedBy == "" || u.flight != nil
	})
}

// roomGuard frees a pod's room right before the pod is stopped.
type roomGuard struct {
	guard.NoOpinion
	room *room.Room
}

// Clear implements guard.Guard. It keeps the room if the eviction is going to be refused. Should the pod go all the same, the
// next survey finds its placeholder useless.
func (r roomGuard) Clear(ctx context.Context, stop guard.Stop) (waitsFor string, err error) {
	placeholder, found := r.room.Of(stop.Pod)
	if !found {
		return "", nil
	}
	if refusal, err := stop.Cluster.TryEviction(ctx, stop.Pod); refusal != "" && err == nil {
		return "", nil
	}
	return "", r.room.Release(ctx, placeholder)
}
