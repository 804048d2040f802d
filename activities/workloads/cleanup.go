package workloads

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/rollout"
)

// Cleanup lets the guards finish their work, lifts the restraints that hold nothing back, and lists what carries the change.
func (k *Kind) Cleanup(ctx context.Context, request rollout.Request) (leftovers rollout.Leftovers, err error) {
	t, err := k.connect(ctx, request, fromCaches)
	if err != nil {
		return leftovers, err
	}
	if leftovers.Left, err = k.guards.Cleanup(ctx, request); err != nil {
		return leftovers, err
	}
	if err := t.ledger.HandBack(ctx); err != nil {
		return leftovers, err
	}
	if err := t.listChanged(ctx, &leftovers); err != nil {
		return leftovers, err
	}
	err = t.liftRestraints(ctx, &leftovers)
	return leftovers, err
}

func (t *tier) listChanged(ctx context.Context, leftovers *rollout.Leftovers) error {
	histories, err := t.ledger.Read(ctx)
	if err != nil {
		return err
	}
	for _, target := range histories.Targets() {
		history := histories.Of(target)
		switch {
		case len(history.NotUndone()) > 0:
			leftovers.Changed = append(leftovers.Changed, t.nameOf(target))
		case history.Spared():
			spared := target.String() + " was created by the rollout and may hold data; delete it if it is not needed"
			leftovers.Left = append(leftovers.Left, spared)
		}
	}
	return nil
}

// held returns the workloads that have the tier's mark.
func (t *tier) held(ctx context.Context) ([]*apps.Workload, error) {
	var held []*apps.Workload
	kinds := t.kinds()
	for _, namespace := range slices.Sorted(maps.Keys(kinds)) {
		found, err := apps.Select(ctx, t.cluster, namespace, labels.Set{apps.HolderLabel: t.holder()}.AsSelector(), kinds[namespace]...)
		if err != nil {
			return nil, err
		}
		held = append(held, found...)
	}
	return held, nil
}

// heldNow is held from caches that have just been compared with the API server. A tier that restrains nothing is spared that.
func (t *tier) heldNow(ctx context.Context) ([]*apps.Workload, error) {
	// The manifests may be lost with the rollback record. What the plan names is still found.
	if err := t.resolve(ctx); err != nil && !isFailure(err) {
		return nil, err
	}
	held, err := t.held(ctx)
	restrainsNothing := len(held) == 0 && !t.spec.Restrains() && !t.hasDeclaredSystem(ctx)
	if err != nil || restrainsNothing {
		return nil, err
	}
	if err := t.refresh(ctx); err != nil && !isFailure(err) {
		return nil, err
	}
	return t.held(ctx)
}

func isFailure(err error) bool {
	_, is := errors.AsType[*rollout.Failure](err)
	return is
}

func (t *tier) liftRestraints(ctx context.Context, leftovers *rollout.Leftovers) error {
	held, err := t.heldNow(ctx)
	if err != nil {
		return err
	}
	for _, w := range held {
		if err := t.lift(ctx, w, leftovers); err != nil {
			return err
		}
	}
	return nil
}

// lift releases a workload if that replaces no pod, and otherwise lists it.
func (t *tier) lift(ctx context.Context, w *apps.Workload, leftovers *rollout.Leftovers) error {
	state, err := apps.Inspect(ctx, t.cluster, w, t.now)
	if err != nil {
		return err
	}
	if !state.Observed {
		return fmt.Errorf("the controller has yet to observe %s, so nothing shows whether it has old pods", w.Target)
	}
	restraint := t.restraintToLeave(state)
	if restraint == apps.Free {
		return apps.ReleaseIdle(ctx, t.cluster, w)
	}
	if hasOldPods(state) || t.CommandOpen {
		leftovers.Withheld = append(leftovers.Withheld, t.nameOf(w.Target))
	}
	return apps.Restrain(ctx, t.cluster, w.Target, restraint, t.holder())
}

// restraintToLeave returns the restraint that a workload keeps after the tier.
func (t *task) restraintToLeave(state *apps.State) apps.Restraint {
	notReached := func(p apps.Place) bool { return isOld(p) && !t.skipsPod(state.Target, &p) }
	switch {
	case state.Has(apps.Free):
		return apps.Free
	case t.CommandOpen, slices.ContainsFunc(state.Places, notReached):
		return apps.Withheld
	case hasOldPods(state):
		// Only skipped pods are old. Under a partition every pod that died would come back as old as they are.
		return state.Restraint()
	case t.keepsWithheld():
		return apps.Withheld
	}
	return apps.Free
}
