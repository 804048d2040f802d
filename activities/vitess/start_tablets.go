package vitess

import (
	"context"
	"errors"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/activities/vitess/vtctld"
	"stagger.dev/stagger/rollout"
)

// This file has the starts of the moves within a shard.

func (s *starter) openShard(ctx context.Context) error {
	if err := recheckWorkloads(ctx, s.connection, s.snap, s.group.writes); err != nil {
		return err
	}
	if !s.Goal.Undo {
		if err := s.mysql().record(ctx, s.snap, s.group); err != nil {
			return err
		}
	}
	return s.open(ctx, s.group.opening)
}

// replace restarts a tablet, if its shard, read afresh, still calls for that.
func (s *starter) replace(ctx context.Context) (rollout.Outcome, error) {
	a, err := s.assessor(s.snap.gatePods).assess(ctx, s.group, fresh)
	if err != nil {
		return declined("vtctld to answer: " + err.Error())
	}
	decision := a.next()
	if !callsForReplacement(s.group, decision, s.detail) {
		return declined(whyNot(decision, s.detail.Shard))
	}
	pod := s.snap.tabletPods[s.detail.Name]
	if failure := tooOldFor(decision.Tablet, pod, s.snap.nextMySQL[s.detail.Name]); failure != nil {
		return rollout.Outcome{}, failure
	}
	if !s.Goal.Undo {
		if err := s.mysql().prepareRestart(ctx, s.snap, s.group, decision.Tablet); err != nil {
			return rollout.Outcome{}, err
		}
	}
	if s.operatorRestarts(s.group, decision) {
		return rollout.Outcome{}, s.releaser().release(ctx, pod)
	}
	removal, err := s.cluster.StopPod(ctx, pod, kube.BudgetRule(s.spec.IgnoreDisruptionBudgets))
	return rollout.Outcome{Declined: removal.WaitsFor}, err
}

// callsForReplacement reports whether the very pod of a move is next, and its successor would get the change.
func callsForReplacement(g *group, decision shard.Decision, d detail) bool {
	isNext := decision.Action.Restarts() && decision.Tablet.Pod.UID == d.UID
	return isNext && !g.unopened() && g.settling == ""
}

func (s *starter) withdraw(ctx context.Context) error {
	pod := s.snap.tabletPods[s.detail.Name]
	if pod == nil || string(pod.UID) != s.detail.UID {
		return nil
	}
	return s.releaser().withdraw(ctx, pod)
}

func (s *starter) reinstate(ctx context.Context) (rollout.Outcome, error) {
	if err := s.reparenter(s.group, s.snap.gatePods).reinstate(ctx, s.detail.From); err != nil {
		return declined(s.detail.Name + " to become writable: " + err.Error())
	}
	return s.outcome(true), nil
}

// reparent makes or mends a reparent, if the shard, read afresh, still calls for this very one.
func (s *starter) reparent(ctx context.Context) (rollout.Outcome, error) {
	d := s.detail
	r := s.reparenter(s.group, s.snap.gatePods)
	a, err := r.assess(ctx)
	if err != nil {
		return declined("vtctld to answer: " + err.Error())
	}
	decision := a.next()
	switch {
	case d.Act == actMend && a.HalfReparented():
		err = r.mend(ctx, a.Shard, d.From, d.To)
	case d.Act == actReparent && callsForReparent(decision, d):
		err = r.reparent(ctx, d.From, d.To)
	default:
		return declined(whyNot(decision, d.Shard))
	}
	if _, refused := errors.AsType[*vtctld.Refusal](err); refused {
		return rollout.Outcome{}, haltOnRefusal(d.Shard, err)
	}
	// Mending leaves an old primary that takes writes where it is, and then the reparent is still to come.
	primaryStayed := d.Act == actMend && a.StillLedBy(d.From)
	return s.outcome(err == nil && !primaryStayed), err
}

func callsForReparent(decision shard.Decision, d detail) bool {
	return decision.Action == shard.Reparent && decision.Tablet.Alias == d.From && decision.Successor.Alias == d.To
}

// outcome notes in the move whether vtctld has reported it complete.
func (s *starter) outcome(answered bool) rollout.Outcome {
	d := s.detail
	d.Answered = answered
	return rollout.Outcome{Move: new(withDetail(s.move, d))}
}

// whyNot says what a move waits for if its shard has come to another decision. A halt is for the next survey to report.
func whyNot(decision shard.Decision, name shard.Name) string {
	if decision.Reason == "" || decision.Action == shard.Halt {
		return "shard " + name.String() + " to settle"
	}
	return decision.Reason
}
