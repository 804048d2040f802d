package nodes

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/fitness"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// The taints with which others say that a node is not yet, or no longer, in use.
const (
	uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
	scaleDownTaint     = "ToBeDeletedByClusterAutoscaler"
	disruptedTaint     = "karpenter.sh/disrupted"
)

// A unit is a member of a group, judged against the goal.
type unit struct {
	pool.Member
	// name is the node's, if there is one, and otherwise the member's ID.
	name string
	zone string
	slot rollout.Slot
	// mark is set from the node's cordon until it is handed back.
	mark *mark
	// flight is the move that replaces the unit, or that replaced its predecessor on the same node.
	flight *flight
	// flaw is why its node, though Ready, doesn't work.
	flaw fitness.Flaw

	// countable is false of a machine that is still starting, in a mode in which that takes no place.
	countable bool
	// due says that it is to be replaced. A unit that is not outdated is due if a surge has left one too many.
	due bool
	// original says that it was there before the rollout.
	original bool
	// skipped says that it is left alone, and counts as neither outdated nor down.
	skipped     bool
	hostsWorker bool
	// mayRecover says that a node to be replaced has not been unready for long, so it is waited for and not replaced as broken.
	mayRecover bool
	// cramped says that it would go next, but that its pods have no room yet. Only findCramped sets it.
	cramped bool
}

// unitOf judges a member of a group whose flights are known.
func (v *view) unitOf(g *group, member pool.Member) *unit {
	u := &unit{
		Member:   member,
		name:     member.ID,
		zone:     v.zoneOf(g, member),
		mark:     markOn(member.Node),
		flaw:     g.flaws[member.ID],
		original: g.baseline == nil || g.baseline.Has(member.ID),
	}
	u.countable = !g.Mode.FollowsDemand() || !g.stillStarting(u)
	u.slot = v.slot(g, u.zone)
	v.recheckIn(member.Recheck)
	if u.Node != nil {
		v.judgeNode(u)
	}
	if i := slices.IndexFunc(g.flights, func(f *flight) bool { return f.Member == u.ID || f.Node == u.name }); i >= 0 {
		u.flight = g.flights[i]
	}
	u.skipped = slices.Contains(v.request.Skip, u.name)
	wanted := u.Outdated || v.tooOld(g, u)
	u.due = wanted && u.hasPlace()
	return u
}

// stillStarting reports whether a unit is on its way into service, and has never been of use.
func (g *group) stillStarting(u *unit) bool {
	booting := !u.ready() && !u.flaw.Hopeless && slices.Contains(g.unused, u.ID)
	return u.Node == nil || u.Starting || booting
}

// judgeNode adds to a unit what its node shows.
func (v *view) judgeNode(u *unit) {
	node := u.Node
	u.name = node.Name
	u.hostsWorker = v.workers[node.Name]
	if node.DeletionTimestamp != nil || hasTaint(node, scaleDownTaint) || hasTaint(node, disruptedTaint) {
		u.Leaving = true
	}
	v.recheckIn(u.flaw.Recheck)
	replaceable := u.original || v.request.Goal.Undo
	if !replaceable {
		return
	}
	var left time.Duration
	switch timeout := v.request.Tier.Timeout(); {
	case !kube.NodeReady(node):
		left = kube.NodeBrokenIn(node, timeout, v.now)
	case u.flaw.Why != "" && !u.flaw.Hopeless:
		left = kube.BrokenIn(u.flaw.Since, timeout, v.now)
	}
	u.mayRecover = left > 0
	v.recheckIn(left)
}

// tooOld reports whether the unit's node was past the pool's olderThan when the rollout began.
func (v *view) tooOld(g *group, u *unit) bool {
	limit := time.Duration(v.spec.Pools[g.rank].OlderThan)
	return limit > 0 && u.original && u.Node != nil && v.request.Began.Sub(u.Node.CreationTimestamp.Time) > limit
}

// joined reports whether there is a node, and its cloud has given it its labels.
func joined(node *corev1.Node) bool { return node != nil && !hasTaint(node, uninitializedTaint) }

// hasPlace reports whether the unit is one of those that make up the group's size.
func (u *unit) hasPlace() bool { return u.countable && !u.Leaving && !u.skipped }

// ready reports whether the unit is in service, and works. A cordon makes no difference.
func (u *unit) ready() bool {
	return joined(u.Node) && kube.NodeReady(u.Node) && !u.Starting && u.flaw.Why == ""
}

// down reports whether the unit has a place and is not in service.
func (u *unit) down() bool { return u.hasPlace() && !u.ready() }

// asked reports whether the provider is, or may be, replacing it.
func (u *unit) asked() bool { return u.Leaving || !u.Asked.IsZero() }

// cordoned reports whether its node has the mark, and takes no new pods.
func (u *unit) cordoned() bool { return u.mark != nil && u.Node.Spec.Unschedulable }

// interrupted reports whether the unit is marked as being replaced though no move is in flight for it. An earlier
// rollout, or a start whose answer was lost, has left it so.
func (u *unit) interrupted() bool { return u.mark != nil && u.flight == nil && !u.Leaving }

// waiting reports whether a move has yet to be started for it.
func (u *unit) waiting() bool {
	needsMove := u.due || u.interrupted()
	return needsMove && u.flight == nil && !u.skipped
}

// beingReplaced reports whether its flight is its own, and not that of its predecessor on the same node.
func (u *unit) beingReplaced() bool { return u.flight != nil && u.flight.Member == u.ID }

// whyDown reads well on its own: "node-1 is not ready".
func (u *unit) whyDown() string {
	switch {
	case !joined(u.Node):
		return withReason(u.name+" has not joined the cluster", u.Trouble)
	case !kube.NodeReady(u.Node):
		return withReason(u.name+" is not ready", u.Trouble)
	case u.flaw.Why != "":
		return withReason(u.name+" "+u.flaw.Why, u.Trouble)
	}
	return withReason(u.name+" is not in service", u.Trouble)
}

// inTurn orders the units of a group as they are replaced: by wave, and in a wave the broken ones first and those that
// host a worker last.
func inTurn(a, b *unit) int {
	return cmp.Or(
		a.slot.Compare(b.slot),
		falseFirst(a.ready(), b.ready()),
		falseFirst(a.hostsWorker, b.hostsWorker),
		cmp.Compare(a.name, b.name),
	)
}

// hopeless returns the failure of the first of the units that waiting won't help, or nil.
func hopeless(units ...*unit) *rollout.Failure {
	for _, u := range units {
		if u.Hopeless || u.Lost {
			return &rollout.Failure{Object: u.name, Cause: cmp.Or(u.Trouble, "has failed")}
		}
		if u.flaw.Hopeless {
			return &rollout.Failure{Object: u.name, Cause: u.flaw.Why}
		}
	}
	return nil
}

// withReason adds a provider's own words, if it has any.
func withReason(what, reason string) string {
	const maxReason = 500
	if reason == "" {
		return what
	}
	return what + ": " + rollout.Clip(reason, maxReason)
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
