package vitess

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// followed is one move in flight under examination.
type followed struct {
	rollout.Flight
	detail
	progress rollout.Progress
	// concludes is as in the surveyor.
	concludes bool
}

func (f *followed) done() { f.progress.Done = true }

// void ends a move of which nothing shows, so that it can be offered again.
func (f *followed) void() {
	f.progress, f.concludes = f.Withdrawn(), true
}

func (f *followed) doneUnless(waitsFor string) {
	f.progress.Done, f.progress.WaitsFor = waitsFor == "", waitsFor
}

func (s *surveyor) followFlights(ctx context.Context) error {
	all := make([]followed, len(s.Flights))
	var reads contain.Group
	reads.SetLimit(readsAtOnce)
	for i, flight := range s.Flights {
		reads.Go(func() (err error) {
			all[i] = followed{Flight: flight, progress: rollout.Progress{ID: flight.ID}}
			if all[i].detail, err = rollout.Unpack[detail](flight.Detail); err != nil {
				return err
			}
			return s.follow(ctx, &all[i])
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	for _, f := range all {
		s.survey.Progress, s.concludes = append(s.survey.Progress, f.progress), s.concludes || f.concludes
		if !f.progress.Done && !f.progress.Untouched {
			s.flying, s.survey.Recheck = append(s.flying, f.detail), recheck
		}
		s.remember(f)
	}
	return nil
}

func (s *surveyor) remember(f followed) {
	switch {
	case f.progress.Untouched, f.progress.Withdrawn, f.ForEarlierGoal:
	case f.Act == actHandshake && f.progress.Done:
		if s.memo.Handshakes == nil {
			s.memo.Handshakes = map[string]int64{}
		}
		s.memo.Handshakes[f.Name] = f.Generation
	case (f.Act == actReplace || f.Act == actReparent) && !s.Goal.Undo && s.in.group(s.memo.First) == nil:
		s.memo.First = f.Shard
	}
}

func (s *surveyor) follow(ctx context.Context, f *followed) error {
	g := s.in.group(f.Shard)
	switch {
	case g != nil && (f.Act == actReplace || f.Act == actWithdraw || f.Act == actProlong || f.Act == actReinstate):
		return s.followReplace(ctx, f, g)
	case g != nil && (f.Act == actReparent || f.Act == actMend):
		return s.followReparent(ctx, f, g)
	case f.ForEarlierGoal:
		f.done()
	case f.Act == actRoll:
		s.followRoll(ctx, f)
	case f.Act == actHandshake && !f.Unconfirmed:
		objects := s.in.levels[f.Name]
		if i := slices.IndexFunc(objects, func(o metav1.Object) bool { return !settled(o) }); i >= 0 {
			f.progress.WaitsFor = "vitess-operator to update " + objects[i].GetName()
		} else {
			f.progress.Done, f.concludes = true, true
		}
	case f.Act == actHandshake, f.Act == actChange && len(s.in.change) > 0, g != nil && g.sealed(),
		f.Act == actHold && slices.ContainsFunc(s.in.gates, func(gates *service) bool { return !gates.Paused() }):
		f.void()
	case g != nil:
		f.doneUnless(g.settling)
	default:
		f.done()
	}
	return nil
}

func (s *surveyor) followReplace(ctx context.Context, f *followed, g *group) error {
	pod := s.in.tabletPods[f.Name]
	i := slices.IndexFunc(g.pods, func(p shard.Pod) bool { return p.Name == f.Name })
	switch {
	case pod != nil && string(pod.UID) == f.UID && !terminating(pod):
		return s.followRelease(ctx, f, g, pod)
	case f.ForEarlierGoal && (f.From == "" || f.Answered || i >= 0 && g.pods[i].Hopeless):
		f.done()
	case pod != nil && string(pod.UID) == f.UID:
		f.progress.WaitsFor = "the old pod to stop"
	case pod == nil && i < 0 && !slices.ContainsFunc(g.pods, func(p shard.Pod) bool { return p.UID == "" }):
		// The tablet has been scaled away.
		f.done()
	case pod == nil || i < 0:
		f.progress.WaitsFor = "the new pod to be created"
	case !g.pods[i].Hopeless && s.followRestore(ctx, f, g):
	case f.From != "" && !f.Answered && !g.pods[i].Hopeless:
		return s.followPrimary(ctx, f, g)
	case g.pods[i].Down != "":
		f.progress.WaitsFor = "the new pod, which " + g.pods[i].Down
		f.progress.Failure = s.explain(ctx, f, pod, g.pods[i].Hopeless)
	case g.settling != "":
		f.progress.WaitsFor = g.settling
	case g.pods[i].Outdated && !g.sealed() && s.in.failure == nil:
		f.progress.Failure = rollout.Fail("pod/"+f.Name, "it is outdated again right after its restart, so restarts would never end; "+
			"look for an admission webhook that changes it")
	default:
		a, err := s.assess(ctx, g, s.in.gatePods, lately)
		tablet, _ := a.OnPod(f.Name)
		f.doneUnless(tablet.Trouble)
		return err
	}
	return nil
}

// followRestore reports whether the new pod's tablet is restoring from a backup, and then keeps the move from timing out.
// It asks only once half of the move's time is gone.
func (s *surveyor) followRestore(ctx context.Context, f *followed, g *group) bool {
	due := cmp.Or(f.Timeout, s.Tier.Timeout())-f.Waited < s.Tier.Timeout()/2
	if !due && f.Act != actProlong {
		return false
	}
	a, err := s.assess(ctx, g, s.in.gatePods, lately)
	if tablet, _ := a.OnPod(f.Name); err != nil || tablet.Type != shard.Restore || !tablet.Pod.IsAt(tablet.Hostname) {
		return false
	}
	if f.progress.WaitsFor = "the restore of " + f.Name + " to end"; due {
		f.Act = actProlong
		f.progress.Next = stage(f.Move, f.detail)
		f.progress.Next.Timeout = f.Waited + s.Tier.Timeout()*3/2
	}
	return true
}

// followRelease watches a pod that the operator has yet to delete. Should it become the primary meanwhile, the operator
// would reparent by rules of its own.
func (s *surveyor) followRelease(ctx context.Context, f *followed, g *group, pod *corev1.Pod) error {
	if !has(pod, released) {
		f.void()
		return nil
	}
	f.progress.WaitsFor = "vitess-operator to drain the old pod"
	a, err := s.assess(ctx, g, s.in.gatePods, lately)
	tablet, _ := a.OnPod(f.Name)
	othersDown := slices.ContainsFunc(g.pods, func(p shard.Pod) bool { return p.Name != f.Name && p.Down != "" })
	if f.ForEarlierGoal || othersDown || tablet.Type == shard.Primary {
		f.Act = actWithdraw
		f.progress.Next = stage(f.Move, f.detail)
	}
	return err
}

// followPrimary sees to a primary that was restarted for want of a successor. Its MySQL comes back read-only, and stays
// so unless there is a VTOrc.
func (s *surveyor) followPrimary(ctx context.Context, f *followed, g *group) error {
	a, err := s.assess(ctx, g, s.in.gatePods, lately)
	tablet, _ := a.OnPod(f.Name)
	if f.doneUnless(tablet.Trouble); !f.progress.Done && tablet.Alias == a.Recorded && tablet.Pod.IsAt(tablet.Hostname) {
		f.Act = actReinstate
		f.progress.Next = stage(f.Move, f.detail)
	}
	return err
}

func (s *surveyor) followRoll(ctx context.Context, f *followed) {
	service := s.in.service(f.Name)
	switch {
	case service == nil:
		f.done()
	case service.sealed(), service.stray:
		f.void()
	case service.settling != "":
		f.progress.WaitsFor = service.settling
	case service.Paused() && service.stale():
		f.progress.WaitsFor, f.progress.Next = "its turn to resume", &f.Move
	default:
		f.doneUnless(service.waitsFor())
		f.concludes = f.progress.Done
		i := slices.IndexFunc(service.Places, func(p apps.Place) bool { return p.Updated && p.Hopeless != "" })
		if i < 0 {
			i = slices.IndexFunc(service.Places, func(p apps.Place) bool { return p.Updated && p.Pod != nil && !p.Available })
		}
		if i >= 0 {
			f.progress.Failure = s.explain(ctx, f, service.Places[i].Pod, service.Places[i].Hopeless != "")
		}
	}
}

// explain reports on a new pod that is hopeless or has used up its time.
func (s *surveyor) explain(ctx context.Context, f *followed, pod *corev1.Pod, hopeless bool) *rollout.Failure {
	timeout := cmp.Or(f.Timeout, s.Tier.Timeout())
	if f.Failed || !hopeless && f.Waited < timeout {
		return nil
	}
	failure := s.cluster.Explain(ctx, pod)
	if failure.TimedOut = !hopeless; failure.TimedOut {
		failure.Cause = fmt.Sprintf("timed out after %s: %s", timeout.Round(time.Second), failure.Cause)
	}
	return failure
}
