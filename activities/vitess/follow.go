package vitess

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/rollout"
)

// follower judges one move in flight. It does no I/O: where the snapshot is not enough, its report asks for the move's shard,
// and its caller runs it again with that.
type follower struct {
	tier tier
	snap *snapshot
	flight
	// asked says that vtctld has been asked about the shard. health is its answer, or nil.
	asked  bool
	health *assessment
}

// report is a follower's verdict.
type report struct {
	rollout.Progress
	// needsShard says that there is no verdict without the shard's health.
	needsShard bool
	// needsLiveState is as in the planner.
	needsLiveState bool
	// hopelessPod or overduePod is set if the move has failed for a new pod. The evidence has yet to be fetched.
	hopelessPod, overduePod *corev1.Pod
}

func (f follower) completed() report { return report{Progress: f.Completed()} }

func (f follower) waits(waitsFor string) report { return report{Progress: f.Waits(waitsFor)} }

func (f follower) completedUnless(waitsFor string) report {
	return report{Progress: f.CompletedUnless(waitsFor)}
}

// dropped ends a move of which nothing shows, so that it can be offered again.
func (f follower) dropped() report { return report{Progress: f.Dropped(), needsLiveState: true} }

// continuesWith asks for the move's next stage.
func (f follower) continuesWith(stage act, waitsFor string) report {
	next := f.Own
	next.Act = stage
	return report{Progress: f.Continues(withDetail(f.Move, next), waitsFor)}
}

// blaming fails the move for a new pod that is hopeless or has used up its time. A move that has failed gets another try.
func (f follower) blaming(r report, pod *corev1.Pod, hopeless bool) report {
	switch {
	case f.Failed:
	case hopeless:
		r.hopelessPod = pod
	case f.Overdue(f.tier.Tier):
		r.overduePod = pod
	}
	return r
}

func (f follower) follow() report {
	g := f.snap.group(f.Own.Shard)
	switch {
	case g != nil && f.Own.Act.replacesTablet():
		return f.followReplacement(g)
	case g != nil && f.Own.Act.reparents():
		return f.followReparent()
	case f.ForEarlierGoal:
		return f.completed()
	case g != nil && g.unopened():
		return f.dropped()
	case g != nil:
		return f.completedUnless(g.settling)
	}
	switch f.Own.Act {
	case actRoll:
		return f.followRoll()
	case actHandshake:
		return f.followHandshake()
	case actChange:
		return f.completedIf(len(f.snap.change) == 0)
	case actPauseGates:
		return f.completedIf(!slices.ContainsFunc(f.snap.gates, func(gates *component) bool { return !gates.Paused() }))
	default:
		// The move's shard is gone.
		return f.completed()
	}
}

// completedIf judges a move that is a single write.
func (f follower) completedIf(written bool) report {
	if !written {
		return f.dropped()
	}
	return f.completed()
}

func (f follower) followHandshake() report {
	// A release that has been consumed looks like one that was never made.
	if f.Unconfirmed {
		return f.dropped()
	}
	if unsettled := firstUnsettled(f.snap.hierarchy.of(f.Own.Name)); unsettled != nil {
		return f.waits("vitess-operator to update " + unsettled.GetName())
	}
	return report{Progress: f.Completed(), needsLiveState: true}
}

func (f follower) followRoll() report {
	c := f.snap.component(f.Own.Name)
	switch {
	case c == nil:
		return f.completed()
	case c.unopened(), c.diverged:
		return f.dropped()
	case c.settling != "":
		return f.waits(c.settling)
	case c.pausedBehind():
		return report{Progress: f.Continues(f.Move, "its turn to resume")}
	}
	r := f.completedUnless(c.waitsFor())
	r.needsLiveState = r.Done
	if slow := c.slowPlace(); slow != nil {
		return f.blaming(r, slow.Pod, slow.Hopeless != "")
	}
	return r
}
