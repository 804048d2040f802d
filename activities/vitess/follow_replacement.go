package vitess

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// followReplacement follows a tablet from its old pod to a new one that is healthy.
func (f follower) followReplacement(g *group) report {
	object := f.snap.tabletPods[f.Own.Name]
	pod, inGroup := g.pod(f.Own.Name)
	isOld := object != nil && string(object.UID) == f.Own.UID
	// After a change of goal, the move goes on only to make a restarted primary writable.
	mustReinstate := f.Own.unsettlesPrimary() && !pod.Hopeless
	scaledAway := object == nil && !inGroup && !slices.ContainsFunc(g.pods, isMissing)
	switch {
	case isOld && !terminating(object):
		return f.followRelease(g, object)
	case f.ForEarlierGoal && !mustReinstate:
		return f.completed()
	case isOld:
		return f.waits("the old pod to stop")
	case scaledAway:
		return f.completed()
	case object == nil || !inGroup:
		return f.waits("the new pod to be created")
	}
	if r, restoring := f.followRestore(pod); restoring {
		return r
	}
	if mustReinstate {
		return f.followLonePrimary()
	}
	return f.followNewPod(g, pod, object)
}

// followRelease watches a pod that the operator has yet to delete. The release is taken back if it is no longer safe: should
// the pod become the primary meanwhile, the operator would reparent by rules of its own.
func (f follower) followRelease(g *group, object *corev1.Pod) report {
	if !has(object, released) {
		return f.dropped()
	}
	if f.health == nil {
		return report{needsShard: true}
	}
	const waitsFor = "vitess-operator to drain the old pod"
	tablet, _ := f.health.OnPod(f.Own.Name)
	othersDown := slices.ContainsFunc(g.pods, func(pod shard.Pod) bool { return pod.Name != f.Own.Name && isDown(pod) })
	if f.ForEarlierGoal || othersDown || tablet.Type == shard.Primary {
		return f.continuesWith(actWithdraw, waitsFor)
	}
	return f.waits(waitsFor)
}

// followRestore keeps the move from timing out while the new pod's tablet restores from a backup. It looks for that only once
// the move is short of time, and takes a vtctld that does not answer for a no.
func (f follower) followRestore(pod shard.Pod) (r report, applies bool) {
	timeout := f.tier.Tier.Timeout()
	shortOfTime := f.TimeAllowed(f.tier.Tier)-f.Waited < timeout/2
	worthAsking := shortOfTime || f.Own.Act == actProlong
	switch {
	case pod.Hopeless, !worthAsking:
		return report{}, false
	case !f.asked:
		return report{needsShard: true}, true
	case f.health == nil:
		return report{}, false
	}
	tablet, _ := f.health.OnPod(pod.Name)
	if tablet.Type != shard.Restore || !tablet.Pod.IsAt(tablet.Hostname) {
		return report{}, false
	}
	waitsFor := "the restore of " + pod.Name + " to end"
	if !shortOfTime {
		return f.waits(waitsFor), true
	}
	r = f.continuesWith(actProlong, waitsFor)
	r.Next.Timeout = f.Waited + timeout*3/2
	return r, true
}

// followLonePrimary sees to a primary that was restarted for want of a successor. Its MySQL comes back read-only, and stays
// so unless there is a VTOrc.
func (f follower) followLonePrimary() report {
	if f.health == nil {
		return report{needsShard: true}
	}
	tablet, _ := f.health.OnPod(f.Own.Name)
	registeredAsPrimary := tablet.Alias == f.health.Recorded && tablet.Pod.IsAt(tablet.Hostname)
	if tablet.Trouble != "" && registeredAsPrimary {
		return f.continuesWith(actReinstate, tablet.Trouble)
	}
	return f.completedUnless(tablet.Trouble)
}

func (f follower) followNewPod(g *group, pod shard.Pod, object *corev1.Pod) report {
	// A further edit explains an outdated pod too, and has a failure of its own.
	outdatedAgain := pod.Outdated && !g.unopened() && f.snap.failure == nil
	switch {
	case isDown(pod):
		return f.blaming(f.waits("the new pod, which "+pod.Down), object, pod.Hopeless)
	case g.settling != "":
		return f.waits(g.settling)
	case outdatedAgain:
		return report{Progress: f.Fails(rollout.Fail("pod/"+pod.Name,
			"it is outdated again right after its restart, so restarts would never end; look for an admission webhook that changes it"))}
	case f.health == nil:
		return report{needsShard: true}
	}
	tablet, _ := f.health.OnPod(pod.Name)
	return f.completedUnless(tablet.Trouble)
}
