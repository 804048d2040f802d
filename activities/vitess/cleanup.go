package vitess

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// Cleanup takes back releases that the operator has not carried out, and gives the Deployments their own settings
// back. It needs vtctld only to leave no shard half way through a reparent. A second run finds nothing to do.
func (k *Kind) Cleanup(ctx context.Context, request rollout.Request) (rollout.Leftovers, error) {
	var leftovers rollout.Leftovers
	t, err := k.open(ctx, request, *request.Tier.Vitess)
	if err != nil {
		return leftovers, err
	}
	if err := t.refresh(ctx); err != nil {
		return leftovers, err
	}
	deployments, err := t.deployments(ctx)
	if err != nil {
		return leftovers, err
	}
	if t.hasOperator() {
		if err := t.withdrawAll(ctx, deployments); err != nil {
			return leftovers, err
		}
	}
	// In a renewal the tablets are still half rolled, so the gates stay paused.
	if !request.Renewing {
		if leftovers.Left, err = t.restoreAll(ctx, deployments); err != nil {
			return leftovers, err
		}
	}
	leftovers.Left = append(leftovers.Left, t.mendAll(ctx)...)
	histories, err := changes.Open(t.cluster, request).Read(ctx)
	for _, target := range histories.Targets() {
		if len(histories.Of(target).NotUndone()) > 0 {
			leftovers.Changed = append(leftovers.Changed, target.String())
		}
	}
	return leftovers, err
}

// mendAll sees to the primaries of the moves that an abort cuts short, and names the shards where it could not.
func (t *tier) mendAll(ctx context.Context) (left []string) {
	for _, flight := range t.Flights {
		if d, _ := rollout.Unpack[detail](flight.Detail); d.From != "" && !d.Answered {
			if err := t.mendShard(ctx, d); err != nil {
				left = append(left, unmended(d.Shard, cmp.Or(d.To, d.From), err))
			}
		}
	}
	return left
}

func (t *tier) mendShard(ctx context.Context, d detail) error {
	in, err := t.read(ctx)
	if err != nil || in.group(d.Shard) == nil {
		return err
	}
	g := in.group(d.Shard)
	a, err := t.assess(ctx, g, in.gatePods, 0)
	if primary, _ := a.Primary(); err != nil || primary.Status.Answered && !a.HalfReparented() {
		return err
	}
	return t.mend(ctx, g, in, a.Shard, d.From, cmp.Or(d.To, d.From))
}

func (t *tier) deployments(ctx context.Context) ([]*apps.Workload, error) {
	if t.hasOperator() {
		return apps.Select(ctx, t.cluster, t.namespace, t.ownLabels(), apps.Deployment)
	}
	var all []*apps.Workload
	for _, component := range []*plan.VitessWorkloads{t.spec.Control, t.spec.Gates} {
		if component == nil {
			continue
		}
		selector, err := labels.Parse(component.Selector)
		if err != nil {
			return nil, err
		}
		selected, err := apps.Select(ctx, t.cluster, t.namespace, selector, apps.Deployment)
		if err != nil {
			return nil, err
		}
		all = append(all, selected...)
	}
	return all, nil
}

func (t *tier) withdrawAll(ctx context.Context, deployments []*apps.Workload) error {
	var objects []metav1.Object
	for _, w := range deployments {
		objects = append(objects, w.Object)
	}
	pods, err := t.cluster.Pods(t.namespace).Select(ctx, t.ownLabels())
	for _, pod := range slices.DeleteFunc(slices.Clone(pods), terminating) {
		objects = append(objects, pod)
	}
	for _, resource := range []string{keyspaces, shards, cells} {
		if err != nil {
			return err
		}
		listed, unread := t.custom(resource).Select(ctx, t.ownLabels())
		for _, object := range listed {
			objects = append(objects, object)
		}
		err = unread
	}
	for i := 0; i < len(objects) && err == nil; i++ {
		if objects[i].GetAnnotations()[released] == t.releaseMark() {
			err = t.withdraw(ctx, objects[i])
		}
	}
	return err
}

// restoreAll leaves a Deployment paused if resuming it would restart gates ahead of their tablets, and leaves it the safe
// strategy while it rolls.
func (t *tier) restoreAll(ctx context.Context, deployments []*apps.Workload) (left []string, err error) {
	var mixed bool
	if t.hasOperator() {
		all, err := t.readLevels(ctx)
		if err != nil {
			return nil, err
		}
		mixed = all.mixedMySQL()
	}
	for _, w := range deployments {
		if !has(w.Object, originalAnnotation) {
			continue
		}
		state, err := apps.Inspect(ctx, t.cluster, w, time.Now())
		if err != nil {
			return nil, err
		}
		switch s, before := (service{State: state}), originalOf(w.Object.(*appsv1.Deployment)); {
		case before.Paused:
			err = t.restore(ctx, w.Target.Name)
		case s.Paused() && (s.stale() || mixed && w.Object.GetLabels()[componentLabel] == "vtgate"):
			left = append(left, fmt.Sprintf("%s stays paused, as resuming it could restart its pods; the next rollout rolls it, "+
				"or run: kubectl -n %s rollout resume %s", w.Target, t.namespace, w.Target))
		case s.stale() && before.Strategy != nil:
			left = append(left, fmt.Sprintf("%s keeps maxUnavailable: 0, as its own strategy would stop gates before their successors "+
				"are ready; the next rollout that completes puts that back from the annotation %s", w.Target, originalAnnotation))
		default:
			err = t.restore(ctx, w.Target.Name)
		}
		if err != nil {
			return nil, err
		}
	}
	return left, nil
}
