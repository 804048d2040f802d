package workloads

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// Start may be repeated: an operation has its one position in the object's history, and a pod is stopped by its UID.
func (k *Kind) Start(ctx context.Context, request rollout.Request, move rollout.Move) (rollout.Outcome, error) {
	own, err := rollout.Unpack[detail](move.Detail)
	if err != nil {
		return rollout.Outcome{}, err
	}
	t, err := k.connect(ctx, request, fromCaches)
	switch {
	case err != nil:
		return rollout.Outcome{}, err
	case own.UID != "":
		return k.startOnPod(ctx, t, move, own)
	case own.Act == restrain:
		return rollout.Outcome{}, apps.Restrain(ctx, t.cluster, own.Target, own.Restraint, t.holder())
	}
	var outcome rollout.Outcome
	if own.Operation != nil {
		outcome, err = t.do(ctx, *own.Operation)
	}
	if done := err == nil && outcome == (rollout.Outcome{}); done && own.Releases {
		err = apps.Release(ctx, t.cluster, own.Target)
	}
	return outcome, err
}

// do makes the entry and the write of an operation.
func (t *tier) do(ctx context.Context, operation changes.Operation) (rollout.Outcome, error) {
	edit, stopping, err := t.editFor(ctx, operation)
	if err != nil {
		return rollout.Outcome{}, err
	}
	if needless, err := t.needless(ctx, operation, edit); needless || err != nil {
		return rollout.Outcome{Declined: "another look at " + operation.Target.String()}, err
	}
	if failure := t.beforeStop(ctx, stopping...); failure != nil {
		return rollout.Outcome{Failure: failure}, nil
	}
	switch err := t.ledger.Do(ctx, operation, edit); {
	case errors.Is(err, changes.ErrOvertaken):
		return rollout.Outcome{Declined: "the rollback record to be read again"}, nil
	case t.schemaLags(operation.Target, err):
		return rollout.Outcome{Declined: "the API server to take up the new definition of " + operation.Target.Kind}, nil
	case err != nil:
		return rollout.Outcome{}, err
	}
	return rollout.Outcome{}, t.storeManifests(ctx)
}

// needless reports whether the rollout's first write would change nothing, since somebody has made the same change to
// a supporting object after its dry run. That write would replace the record of the run before.
func (t *tier) needless(ctx context.Context, operation changes.Operation, edit changes.Edit) (bool, error) {
	first := t.Recorded == 0 && len(t.histories.Targets()) == 0
	if !first || operation.Purpose != changes.Change || apps.IsWorkload(operation.Target) || edit.Replace {
		return false, nil
	}
	effect, err := t.ledger.ForeseeAgain(ctx, operation.Target, nil, edit)
	return !effect.Differs, err
}

// editFor returns what an operation writes, and the pods that Recreate will stop for it.
func (t *tier) editFor(ctx context.Context, operation changes.Operation) (edit changes.Edit, stopping []*corev1.Pod, err error) {
	if err := t.resolve(ctx); err != nil {
		return edit, nil, err
	}
	o := object{Target: operation.Target}
	known := slices.Concat(t.workloads, t.supports)
	if at := slices.IndexFunc(known, func(o object) bool { return o.Target == operation.Target }); at >= 0 {
		o = known[at]
	}
	if !apps.IsWorkload(o.Target) {
		return t.edit(o, nil), nil, nil
	}
	m, err := t.readMember(ctx, o, 0)
	if err != nil || m.state == nil {
		return t.edit(o, nil), nil, err
	}
	return t.workloadEdit(m, operation.Purpose), podsStoppedBy(m, operation.Purpose), nil
}

// workloadEdit returns what an operation writes to a workload that exists. An adoption writes nothing, and an undo takes
// its patch from the history.
func (t *task) workloadEdit(m *member, purpose changes.Purpose) changes.Edit {
	w := m.state.Workload
	switch purpose {
	case changes.Prepare:
		return t.switchEdit(w, cmp.Or(t.switchTo(m.object, w), w.Strategy))
	case changes.Change:
		edit := t.edit(m.object, w)
		edit.Outdated = oldRevisions(m.state)
		return edit
	default:
		return changes.Edit{}
	}
}

// podsStoppedBy returns the pods of a Deployment that Recreate stops at once for an operation: the old ones for the switch
// to it, and all for another template.
func podsStoppedBy(m *member, purpose changes.Purpose) (pods []*corev1.Pod) {
	if m.Target.Kind != apps.Deployment {
		return nil
	}
	for _, p := range m.state.Places {
		stops := m.state.Strategy == apps.Recreate && m.templateToCome
		if purpose == changes.Prepare {
			stops = !p.Updated
		}
		if stops && p.Pod != nil {
			pods = append(pods, p.Pod)
		}
	}
	return pods
}

// oldRevisions returns the revisions of the pods that an earlier change to an OnDelete workload has not reached.
func oldRevisions(state *apps.State) (revisions []string) {
	onDelete := state.Strategy == apps.OnDelete || state.Has(apps.Driven)
	if !state.Observed || !onDelete {
		return nil
	}
	for _, p := range state.Places {
		if !p.Updated && !slices.Contains(revisions, apps.Revision(p.Pod)) {
			revisions = append(revisions, apps.Revision(p.Pod))
		}
	}
	return revisions
}
