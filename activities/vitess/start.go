package vitess

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

const unsettled = "the installation to settle"

func declined(waitsFor string) (rollout.Outcome, error) {
	return rollout.Outcome{Declined: waitsFor}, nil
}

// Start decides once more, from new answers of vtctld and the gates, and acts only if it comes to the same move.
// Repeating it is safe: a pod is named by its UID, a release by a resourceVersion, a reparent by the expected primary,
// and a change by its place in the rollback record.
func (k *Kind) Start(ctx context.Context, request rollout.Request, move rollout.Move) (rollout.Outcome, error) {
	t, err := k.open(ctx, request, *request.Tier.Vitess)
	if err != nil {
		return rollout.Outcome{}, err
	}
	t.deciding = time.Now()
	outcome, err := t.start(ctx, move)
	if apierrors.IsConflict(err) {
		return declined(unsettled)
	}
	return outcome, err
}

func (t *tier) start(ctx context.Context, move rollout.Move) (rollout.Outcome, error) {
	d, err := rollout.Unpack[detail](move.Detail)
	if err != nil {
		return rollout.Outcome{}, err
	}
	in, err := t.reread(ctx, move, d)
	switch {
	case err != nil && kube.Permanent(err) == nil:
		return declined("an outage to end: " + err.Error())
	case err != nil:
		return rollout.Outcome{}, err
	case in == nil, d.Shard != shard.Name{} && in.group(d.Shard) == nil:
		return declined(unsettled)
	}
	switch d.Act {
	case actChange:
		return t.startChange(ctx, in)
	case actHandshake:
		err = t.startHandshake(ctx, in, d.Name)
	case actHold:
		for i := 0; i < len(in.gates) && err == nil; i++ {
			err = t.setPaused(ctx, in.gates[i].Target.Name, true)
		}
	case actOpen:
		err = t.startOpen(ctx, in, in.group(d.Shard))
	case actReplace:
		return t.startReplace(ctx, in, d)
	case actWithdraw:
		if pod := in.tabletPods[d.Name]; pod != nil && string(pod.UID) == d.UID {
			err = t.withdraw(ctx, pod)
		}
	case actProlong:
	case actReinstate:
		if err := t.promote(ctx, d.Shard, d.From, d.From); err != nil {
			return declined(d.Name + " to become writable: " + err.Error())
		}
		d.Answered = true
		return rollout.Outcome{Move: stage(move, d)}, nil
	case actReparent, actMend:
		return t.startReparent(ctx, in, move, d)
	case actRoll:
		err = t.startRoll(ctx, in, in.service(d.Name))
	}
	return rollout.Outcome{}, err
}

// reread returns the installation, or nil if the move is no longer due. A move that passes from one phase to the next
// rests on all tablets at once, and on what is absent from several caches, so it takes a whole survey of live state.
func (t *tier) reread(ctx context.Context, move rollout.Move, d detail) (*installation, error) {
	isStage := slices.ContainsFunc(t.Flights, func(f rollout.Flight) bool { return f.ID == move.ID && !f.ForEarlierGoal })
	if d.Act == actHandshake || d.Act == actRoll && !isStage && move.Wave != controlWave {
		s, err := t.lookAgain(ctx)
		if err != nil || !slices.ContainsFunc(s.survey.Moves, func(m rollout.Move) bool { return m.ID == move.ID }) {
			return nil, err
		}
		return s.in, nil
	}
	in, err := t.read(ctx)
	if err != nil || !t.hasOperator() || d.Act != actOpen && d.Act != actRoll {
		return in, err
	}
	// A release hands on whatever the parent has by then, which must be the change that this rollout has checked.
	if current, err := t.isCurrent(ctx, in); err != nil || !current {
		return nil, err
	}
	return in, nil
}

// isCurrent reports whether the VitessCluster still has the spec that the installation was read with.
func (t *tier) isCurrent(ctx context.Context, in *installation) (bool, error) {
	live, err := t.clusterTarget().Get(ctx, t.cluster)
	return err == nil && live != nil && live.GetGeneration() == in.generation, err
}

func (t *tier) unseal(ctx context.Context, o opening) error {
	for _, w := range o.writes {
		if err := changes.Open(t.cluster, t.Request).Do(ctx, w.step, w.edit); err != nil {
			return err
		}
	}
	if o.release == nil {
		return nil
	}
	return t.release(ctx, o.release)
}

func (t *tier) startChange(ctx context.Context, in *installation) (rollout.Outcome, error) {
	// A change that has begun was checked then, and its JSON Patch may not apply a second time.
	if len(in.change) > 0 && !t.Goal.Undo && !in.change[0].begun {
		if err := t.recheckCluster(ctx); err != nil {
			return rollout.Outcome{}, err
		}
		if err := t.recordBaseline(ctx, in, in.change[0].step); err != nil {
			return rollout.Outcome{}, err
		}
		if current, err := t.isCurrent(ctx, in); err != nil || !current {
			return rollout.Outcome{Declined: unsettled}, err
		}
	}
	return rollout.Outcome{}, t.unseal(ctx, opening{writes: in.change})
}

func (t *tier) startHandshake(ctx context.Context, in *installation, resource string) error {
	var writes contain.Group
	writes.SetLimit(readsAtOnce)
	for _, object := range in.levels[resource] {
		if resource != keyspaces && has(object, scheduled) {
			continue
		}
		// The status of hundreds of shards never stands still, and what they may be handed has just been checked.
		writes.Go(func() error { return t.release(ctx, unversioned(object)) })
	}
	return writes.Wait()
}

func (t *tier) startOpen(ctx context.Context, in *installation, g *group) error {
	if err := t.recheckWorkloads(ctx, in, g.writes); err != nil {
		return err
	}
	if !t.Goal.Undo {
		if err := t.recordMySQL(ctx, in, g); err != nil {
			return err
		}
	}
	return t.unseal(ctx, g.opening)
}

func (t *tier) startReplace(ctx context.Context, in *installation, d detail) (rollout.Outcome, error) {
	g := in.group(d.Shard)
	a, err := t.assess(ctx, g, in.gatePods, 0)
	if err != nil {
		return declined("vtctld to answer: " + err.Error())
	}
	decision := a.next()
	if decision.Action != shard.Restart && decision.Action != shard.Repair || decision.Tablet.Pod.UID != d.UID || g.sealed() || g.settling != "" {
		return declined(reasonOf(decision, d.Shard))
	}
	if err := t.prepareMySQL(ctx, in, g, decision.Tablet); err != nil {
		return rollout.Outcome{}, err
	}
	pod := in.tabletPods[d.Name]
	if t.releases(g, decision) {
		return rollout.Outcome{}, t.release(ctx, pod)
	}
	remove := t.cluster.Evict
	if t.spec.IgnoreDisruptionBudgets {
		remove = t.cluster.Delete
	}
	removal, err := remove(ctx, pod)
	return rollout.Outcome{Declined: removal.WaitsFor}, err
}

// startRoll leaves a Deployment paused while the operator has yet to write its template. A later stage resumes it.
func (t *tier) startRoll(ctx context.Context, in *installation, s *service) error {
	if s == nil || s.stray {
		return nil
	}
	if t.Goal.Undo && s.release != nil && !s.perShard {
		// No pod restarts until what the release has handed on has been compared with the baseline.
		if err := t.setPaused(ctx, s.Target.Name, true); err != nil {
			return err
		}
		return t.release(ctx, unversioned(s.release))
	}
	if err := t.recheckWorkloads(ctx, in, s.writes); err != nil {
		return err
	}
	// The operator would put its own strategy back.
	if s.cell != "" && !t.hasOperator() {
		if err := t.keepCapacity(ctx, s.Target.Name); err != nil {
			return err
		}
	}
	if err := t.unseal(ctx, s.opening); err != nil || s.release != nil {
		return err
	}
	return t.setPaused(ctx, s.Target.Name, false)
}
