package nodes

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// A finding is what the view can say of a flight: its progress, or what has to be read first.
type finding struct {
	progress rollout.Progress
	needs    fact
}

// A fact is something that is read only for the flights that need it, since it is costly or takes of a budget. The zero
// value is none.
type fact int

const (
	// liveNode is for followLiveNode.
	liveNode fact = iota + 1
	// roomStatus is for followRoom.
	roomStatus
	// drainStatus is for followDrain, once the node's pods have the room that they need.
	drainStatus
	// workloadRecovery is for followRecovery.
	workloadRecovery
)

func decided(progress rollout.Progress) finding { return finding{progress: progress} }

// follow says how far a move has come. What a node's move is due follows from the node, its mark and its provider, and
// not from the stage that was last started, since the answer to that may have been lost.
func (v *view) follow(f *flight) finding {
	g, u := v.subjectOf(f)
	switch {
	case f.Stage == tidyStage && v.untidy() && !f.ForEarlierGoal:
		return decided(v.again(f, tidyStage, "the nodes to be marked"))
	case g == nil:
		return decided(f.Completed())
	case f.Stage == prepareStage && g.unprepared() && !f.ForEarlierGoal && g.Refusal == "":
		return decided(v.again(f, prepareStage, g.name+" to be prepared"))
	case f.Stage == prepareStage:
		return decided(f.Completed())
	case f.Stage == surgeStage:
		return decided(v.followSurge(g, f))
	case f.RoomFor != "" && f.ForEarlierGoal, f.RoomFor != "" && g.Refusal != "":
		return decided(f.Completed())
	case f.RoomFor != "":
		return finding{needs: roomStatus}
	}
	// A Deployment that is scaled down comes before all else.
	for _, stopped := range v.stopped {
		if stopped.On(f.Node) && stopped.Due {
			return decided(v.next(f, restartStage, "a stopped pod's replacement to be allowed"))
		}
	}
	if u != nil && !u.asked() {
		return v.beforeReplacement(g, u, f)
	}
	return v.afterReplacement(g, f)
}

// subjectOf returns the group and the member that a flight is about. Each is nil if there is none, or it is gone.
func (v *view) subjectOf(f *flight) (*group, *unit) {
	g := v.group(f.Group)
	if g == nil {
		return nil, nil
	}
	return g, g.byID[f.Member]
}

// followSurge waits until the group has grown and its new nodes are in service, unless they are no longer of use.
func (v *view) followSurge(g *group, f *flight) rollout.Progress {
	joining := g.joining()
	// Repairs may have given a part of the surge back meanwhile. It grows again only for the nodes that are left.
	f.Surplus = min(f.Surplus, g.unasked())
	switch {
	case f.ForEarlierGoal, g.Refusal != "", g.unasked() == 0:
		return f.Completed()
	case g.Surplus < f.Surplus:
		return v.again(f, surgeStage, withReason(g.name+" to grow", g.Trouble))
	case hopeless(joining...) != nil:
		return f.Fails(hopeless(joining...))
	case g.Missing+len(joining) > 0:
		return f.Waits("the new node: " + g.shortfall(joining))
	}
	v.claimSurge(g, f)
	return f.Completed()
}

// beforeReplacement leads a node through its cordon and its drain. Up to here a move can still be given up.
func (v *view) beforeReplacement(g *group, u *unit, f *flight) finding {
	giveUp := f.ForEarlierGoal || !u.due || g.Refusal != ""
	switch {
	case giveUp && u.mark != nil:
		f.Workloads = u.mark.Workloads
		return decided(v.next(f, handBackStage, u.name+" to be uncordoned"))
	case giveUp:
		f.givenUp = true
		return v.awaitWorkloads(f)
	case g.Mode.KeepsNode() && string(u.Node.UID) != f.Object.UID:
		return decided(f.Waits(unproven(u)))
	case u.Node == nil:
		return decided(v.offerReplacement(g, u, f))
	case !u.cordoned() && f.Unconfirmed:
		// The engine may forget the move only on live state, since the cache may not show the cordon yet.
		return finding{needs: liveNode}
	case u.mark == nil && !f.Disrupts && u.wouldDisrupt():
		// It was down when it was admitted, and has come up since. Its cordon needs another admission.
		return decided(f.Dropped())
	case !u.cordoned():
		f.Node = u.name
		return decided(v.next(f, cordonStage, u.name+" to be cordoned"))
	}
	f.Node = u.name
	f.Began = u.mark.Since
	f.Workloads = u.mark.Workloads
	if u.inBalancers() && !f.holdsTraffic {
		return decided(v.offerWithdrawal(u, f))
	}
	return finding{needs: drainStatus}
}

func (v *view) offerWithdrawal(u *unit, f *flight) rollout.Progress {
	return v.next(f, withdrawStage, u.name+" to leave its load balancers")
}

// followLiveNode judges an unconfirmed move whose cordon the cache doesn't show.
func (v *view) followLiveNode(f *flight, live *corev1.Node) rollout.Progress {
	_, u := v.subjectOf(f)
	waitsFor := u.name + " to be cordoned"
	if markOn(live) != nil {
		return f.Waits(waitsFor)
	}
	f.Node = u.name
	return f.NotSeen(waitsFor)
}

// followDrain judges a move whose node is cordoned.
func (v *view) followDrain(f *flight, status drain.Status) rollout.Progress {
	g, u := v.subjectOf(f)
	v.recheckIn(status.Recheck)
	delay := v.balancerDelay(f)
	delayLeft := cmp.Or(u.mark.Withdrawn, u.mark.Since).Add(delay).Sub(v.now)
	switch {
	case status.Round.Due():
		f.round = status.Round
		return v.next(f, evictStage, status.WaitsFor)
	case status.WaitsFor != "":
		return f.Waits(status.WaitsFor)
	case u.inBalancers():
		// Whatever still serves here belongs to the node, and goes with it.
		return v.offerWithdrawal(u, f)
	case u.Traffic == pool.Draining, delay > 0 && delayLeft > 0:
		v.recheckIn(delayLeft)
		return f.Waits("load balancers to let go of " + u.name)
	}
	f.round = status.Last
	return v.offerReplacement(g, u, f)
}

// offerReplacement offers the point of no return. It is decided here, for all flights in turn, which of them shrink the
// group, because their starts run side by side.
func (v *view) offerReplacement(g *group, u *unit, f *flight) rollout.Progress {
	if waitsFor := cmp.Or(g.WaitsFor, u.BlockedBy); waitsFor != "" {
		return f.Waits(waitsFor)
	}
	f.Shrink = g.unasked() <= g.freeSurplus()
	// The flights that follow in this survey count this request as made.
	u.Asked = v.now
	u.Shrinks = f.Shrink
	if u.mark == nil {
		// A machine with no node has had no cordon, so this is the move's first write.
		return v.again(f, replaceStage, u.name+" to be replaced")
	}
	return v.next(f, replaceStage, u.name+" to be replaced")
}

// unproven is the wait for a node that an action has made anew. Giving it the action too might never end.
func unproven(u *unit) string {
	return "the new node " + u.name + " to show what the action's doneWhen asks"
}
