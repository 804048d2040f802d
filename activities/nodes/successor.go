package nodes

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/rollout"
)

// afterReplacement follows a node from the request to the provider until all that it carried is back in service. First
// the member goes, then its successor comes, and then the workloads recover.
func (v *view) afterReplacement(g *group, f *flight) finding {
	if u := g.departing(f); u != nil {
		return v.awaitDeparture(g, u, f)
	}
	switch {
	case g.Mode.KeepsNode():
		return v.awaitReturn(g, f)
	case f.ForEarlierGoal, g.Mode.SpansTwoPools():
		return v.awaitWorkloads(f)
	}
	return v.awaitArrival(g, f)
}

// departing returns the unit on which the provider is still at work for a flight, or nil. A node that stays may show as
// its own successor while its action still runs.
func (g *group) departing(f *flight) *unit {
	return g.first(func(u *unit) bool {
		actionGoesOn := g.Mode.KeepsNode() && u.flight == f && u.asked()
		stillThere := u.ID == f.Member && !u.Retired
		return stillThere || actionGoesOn
	})
}

// awaitDeparture waits for a member to go, or for its action to take effect.
func (v *view) awaitDeparture(g *group, u *unit, f *flight) finding {
	switch {
	case f.ForEarlierGoal && v.givesUpOn(u, f):
		return v.awaitWorkloads(f)
	case u.Hopeless, u.Lost:
		return decided(f.Fails(hopeless(u)))
	case g.Mode.KeepsNode():
		return decided(f.Waits(withReason(fmt.Sprintf("%s to take effect on %s", g.Version, u.name), u.Trouble)))
	}
	return decided(f.Waits(withReason(u.name+" to be removed", u.Trouble)))
}

// givesUpOn reports whether a flight for an earlier goal stops waiting for its member to go.
func (v *view) givesUpOn(u *unit, f *flight) bool {
	return u.Leaving || u.Hopeless || u.Lost || v.outlasted(f, v.actionPatience())
}

// awaitReturn waits for a node that has had its action to work, and hands it back. The action may also have removed the
// node, for another to join in its place.
func (v *view) awaitReturn(g *group, f *flight) finding {
	node := v.nodes.ByName[f.Node]
	// The action may have changed the node's labels, so that it is no longer a member.
	back := g.first(func(u *unit) bool { return u.name == f.Node })
	flawed := back != nil && back.flaw.Why != ""
	if m := markOn(node); m != nil && kube.NodeReady(node) && !flawed {
		f.Workloads = m.Workloads
		return decided(v.next(f, handBackStage, f.Node+" to be uncordoned"))
	}
	beyondHelp := flawed && back.flaw.Hopeless
	switch {
	case f.ForEarlierGoal && beyondHelp, f.ForEarlierGoal && v.outlasted(f, v.actionPatience()):
		return v.awaitWorkloads(f)
	case g.bornOutdated(f) != nil:
		return decided(f.Waits(unproven(g.bornOutdated(f))))
	case beyondHelp:
		return decided(f.Fails(hopeless(back)))
	case flawed:
		return decided(f.Waits(f.Node + " to work again: " + back.whyDown()))
	case node == nil:
		return v.awaitStandIn(g, f)
	case !kube.NodeReady(node):
		return decided(f.Waits(f.Node + " to be ready again"))
	}
	return v.awaitWorkloads(f)
}

// awaitStandIn waits for a working node in the place of one that its action has removed.
func (v *view) awaitStandIn(g *group, f *flight) finding {
	waitsFor := f.Node + ", or a node in its place, to join again"
	switch joining := g.joining(); {
	case hopeless(joining...) != nil:
		return decided(f.Fails(hopeless(joining...)))
	case len(joining) > 0:
		return decided(f.Waits(waitsFor + ": " + g.shortfall(joining)))
	case len(g.units) < f.Size:
		return decided(f.Waits(waitsFor))
	}
	return v.awaitWorkloads(f)
}

// awaitArrival waits for a working node in the place of the flight's. In a group that follows demand, that came before the drain.
func (v *view) awaitArrival(g *group, f *flight) finding {
	if reborn := g.bornOutdated(f); reborn != nil {
		return decided(f.Fails(&rollout.Failure{Object: reborn.name, Cause: g.whyEndless()}))
	}
	if f.Shrink || g.Mode.FollowsDemand() {
		return v.awaitWorkloads(f)
	}
	// Machines don't say whom they replace, so the flights of a group take them in turn.
	owed := g.owed()
	forLater := len(owed) - 1 - slices.Index(owed, f)
	joining := g.joining()
	lacking := g.Missing + len(joining)
	replacement := "the replacement of " + f.Unit + ": "
	switch {
	case lacking == 0 && g.leftItsZone(f):
		return decided(f.Fails(rollout.Fail(g.name, "the replacement of %s came up in another zone, and zone %s is emptying; "+
			"check the capacity there, or go on with --skip-unit %[1]s", f.Unit, f.Zone)))
	case lacking <= forLater && v.claimArrival(g, f):
		return v.awaitWorkloads(f)
	case hopeless(joining...) != nil:
		return decided(f.Fails(hopeless(joining...)))
	case lacking == 0:
		const lowered = " has been made smaller, as an autoscaler does when a machine fails to launch or to join"
		return decided(f.Waits(replacement + withReason("none has come, and "+g.name+lowered, g.Trouble)))
	}
	return decided(f.Waits(replacement + g.shortfall(joining)))
}

// leftItsZone reports whether the flight's zone has lost a node to another, and is now behind by more than one. A
// provider that evens out zones would then terminate nodes undrained.
func (g *group) leftItsZone(f *flight) bool {
	if g.Zone != "" {
		return false
	}
	sizes := g.zoneSizes()
	own := sizes[f.Zone]
	return own < f.InZone && g.has(func(u *unit) bool { return !u.original && sizes[u.zone] > own+1 })
}

// bornOutdated returns an outdated node that has joined since the flight began, or nil.
func (g *group) bornOutdated(f *flight) *unit {
	return g.first(func(u *unit) bool {
		joinedSince := !u.original && u.Node != nil && u.Node.CreationTimestamp.After(f.Began)
		return joinedSince && u.due && u.Outdated && u.flight == nil
	})
}

// awaitWorkloads waits for the workloads that the drain disturbed. A flight for an earlier goal waits only briefly: the
// pods may be stuck on the very nodes that the rollback is to replace.
func (v *view) awaitWorkloads(f *flight) finding {
	if f.ForEarlierGoal && v.outlasted(f, min(time.Minute, v.request.Tier.Timeout())) {
		return decided(f.Completed())
	}
	return finding{needs: workloadRecovery}
}

// wentWithNode reports whether a pod's node is gone, or is the one whose machine the flight has removed. Such a pod can
// read as Ready for another minute, since it has no kubelet to say otherwise.
func (v *view) wentWithNode(f *flight, pod *corev1.Pod) bool {
	if pod.Spec.NodeName == "" {
		return false
	}
	node := v.nodes.ByName[pod.Spec.NodeName]
	if node == nil {
		return true
	}
	g, u := v.subjectOf(f)
	machineRemoved := u == nil && !g.Mode.KeepsNode()
	return machineRemoved && string(node.UID) == f.Object.UID
}

// followRecovery judges a move by its workloads. If it returns a culprit, the move fails with a report on that pod.
func (v *view) followRecovery(f *flight, recovery drain.Recovery) (progress rollout.Progress, culprit *corev1.Pod) {
	v.recheckIn(recovery.Recheck)
	waitsFor := recovery.WaitsFor
	for _, stopped := range v.stopped {
		if stopped.On(f.Node) {
			waitsFor = stopped.WaitsFor()
		}
	}
	switch {
	case recovery.Hopeless != nil && f.ForEarlierGoal:
		return f.Completed(), nil
	case recovery.Hopeless != nil && !f.Failed:
		return rollout.Progress{}, recovery.Hopeless
	case waitsFor == "" && f.givenUp:
		return f.Dropped(), nil
	}
	return f.CompletedUnless(waitsFor), nil
}

// actionPatience is how long a rollback or a cleanup waits for a node whose action is under way.
func (v *view) actionPatience() time.Duration { return min(5*time.Minute, v.request.Tier.Timeout()) }

// outlasted reports whether a flight has waited this long since its latest stage. It is also true once the flight is
// overdue, so that the caller ends it before the engine fails it.
func (v *view) outlasted(f *flight, patience time.Duration) bool {
	left := f.Since.Add(patience).Sub(v.now)
	v.recheckIn(left)
	return left <= 0 || f.Overdue(v.request.Tier)
}
