package vitess

import (
	"cmp"
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// Cleanup takes back releases that the operator has not carried out, and gives the Deployments their own settings
// back. It needs vtctld only to leave no shard half way through a reparent. A second run finds nothing to do.
func (k *Kind) Cleanup(ctx context.Context, request rollout.Request) (rollout.Leftovers, error) {
	c, err := k.connect(ctx, request, *request.Tier.Vitess)
	if err != nil {
		return rollout.Leftovers{}, err
	}
	return cleaner{c}.cleanUp(ctx)
}

// cleaner removes a rollout's marks from a tier.
type cleaner struct{ connection }

func (c cleaner) cleanUp(ctx context.Context) (leftovers rollout.Leftovers, err error) {
	if err := c.source().refresh(ctx); err != nil {
		return leftovers, err
	}
	if err := c.ledger().HandBack(ctx); err != nil {
		return leftovers, err
	}
	deployments, err := c.source().deployments(ctx)
	if err != nil {
		return leftovers, err
	}
	if c.hasOperator() {
		if err := c.withdrawReleases(ctx, deployments); err != nil {
			return leftovers, err
		}
	}
	// In a renewal the tablets are still half rolled, so the gates stay paused.
	if !c.Renewing {
		if leftovers.Left, err = c.restoreDeployments(ctx, deployments); err != nil {
			return leftovers, err
		}
	}
	flights, err := rollout.Follow[detail](c.Flights)
	if err != nil {
		return leftovers, err
	}
	leftovers.Left = append(leftovers.Left, c.mendShards(ctx, flights)...)
	histories, err := c.ledger().Read(ctx)
	for _, target := range histories.Targets() {
		if len(histories.Of(target).NotUndone()) > 0 {
			leftovers.Changed = append(leftovers.Changed, target.String())
		}
	}
	return leftovers, err
}

func (c cleaner) withdrawReleases(ctx context.Context, deployments []*apps.Workload) error {
	pods, err := c.operator().pods(ctx)
	if err != nil {
		return err
	}
	levels, err := c.operator().hierarchy(ctx)
	if err != nil {
		return err
	}
	var objects []metav1.Object
	for _, w := range deployments {
		objects = append(objects, w.Object)
	}
	for _, pod := range pods {
		if !terminating(pod) {
			objects = append(objects, pod)
		}
	}
	for _, object := range levels.all() {
		objects = append(objects, object)
	}
	releases := c.releaser()
	for _, object := range objects {
		if !releases.hasReleased(object) {
			continue
		}
		if err := releases.withdraw(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

// restoreDeployments removes the marks that are safe to remove, and describes the others.
func (c cleaner) restoreDeployments(ctx context.Context, deployments []*apps.Workload) (left []string, err error) {
	var levels hierarchy
	if c.hasOperator() {
		if levels, err = c.operator().hierarchy(ctx); err != nil {
			return nil, err
		}
	}
	mixedMySQL := levels.mixedMySQL()
	for _, w := range deployments {
		if !has(w.Object, originalAnnotation) {
			continue
		}
		state, err := apps.Inspect(ctx, c.cluster, w, time.Now())
		if err != nil {
			return nil, err
		}
		if reason := whyMarkStays(&component{State: state}, mixedMySQL); reason != "" {
			left = append(left, reason)
		} else if err := c.marks().apply(ctx, w.Target.Name, restore); err != nil {
			return nil, err
		}
	}
	return left, nil
}

// whyMarkStays is empty if a Deployment may have its own settings back. It stays paused if resuming it could restart gates ahead
// of their tablets, and keeps the safe strategy while it rolls.
func whyMarkStays(c *component, mixedMySQL bool) string {
	before := originalOf(c.Object.(*appsv1.Deployment))
	templateMayChange := mixedMySQL && c.server() == "vtgate"
	mayRestart := c.stale() || templateMayChange
	switch {
	case before.Paused:
		return ""
	case c.Paused() && mayRestart:
		return fmt.Sprintf("%s stays paused, as resuming it could restart its pods; the next rollout rolls it, "+
			"or run: kubectl -n %s rollout resume %s", c.Target, c.Target.Namespace, c.Target)
	case c.stale() && before.Strategy != nil:
		return fmt.Sprintf("%s keeps maxUnavailable: 0, as its own strategy would stop gates before their successors "+
			"are ready; the next rollout that completes puts that back from the annotation %s", c.Target, originalAnnotation)
	}
	return ""
}

// mendShards sees to the primaries of the moves that an abort cuts short, and names the shards where it could not.
func (c cleaner) mendShards(ctx context.Context, flights []flight) (left []string) {
	for _, f := range flights {
		if !f.Own.unsettlesPrimary() {
			continue
		}
		primary := cmp.Or(f.Own.To, f.Own.From)
		if err := c.mendShard(ctx, f.Own.Shard, f.Own.From, primary); err != nil {
			left = append(left, unmended(f.Own.Shard, primary, err))
		}
	}
	return left
}

func (c cleaner) mendShard(ctx context.Context, name shard.Name, from, to string) error {
	snap, err := c.source().read(ctx)
	if err != nil {
		return err
	}
	g := snap.group(name)
	if g == nil {
		return nil
	}
	r := c.reparenter(g, snap.gatePods)
	a, err := r.assess(ctx)
	if err != nil {
		return err
	}
	if primary, _ := a.Primary(); primary.Status.Answered && !a.HalfReparented() {
		return nil
	}
	return r.mend(ctx, a.Shard, from, to)
}
