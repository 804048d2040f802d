package nodes

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// Start implements activities.Kind. Running it twice is safe: nodes are changed by compare-and-swap, pods are named by
// their UID, and a provider acts on a member once.
func (k *Kind) Start(ctx context.Context, request rollout.Request, move rollout.Move) (rollout.Outcome, error) {
	d, err := rollout.Unpack[detail](move.Detail)
	if err != nil {
		return rollout.Outcome{}, err
	}
	round, err := rollout.Unpack[drain.Round](move.Fresh)
	if err != nil {
		return rollout.Outcome{}, err
	}
	v, err := k.lookFor(ctx, request, d)
	if err != nil {
		return rollout.Outcome{}, err
	}
	declined, err := v.start(ctx, d, round)
	return rollout.Outcome{Declined: declined}, err
}

// lookFor reads what a stage needs. One that acts on a member judges no other and no flight, since it may be one of hundreds.
func (k *Kind) lookFor(ctx context.Context, request rollout.Request, d detail) (*view, error) {
	if d.Member == "" {
		return k.look(ctx, request)
	}
	v, err := k.lookAtCluster(ctx, request)
	if err != nil || d.Stage == evictStage || d.Stage == restartStage {
		return v, err
	}
	v.only = d.Member
	return v, v.readPools(ctx)
}

const unsettledCluster = "the pool to settle"

func (v *view) start(ctx context.Context, d detail, round drain.Round) (declined string, err error) {
	g := v.group(d.Group)
	switch {
	case d.Stage == tidyStage:
		return "", v.tidy(ctx)
	case d.Stage == evictStage:
		return v.drain.Perform(ctx, round)
	case d.Stage == restartStage:
		return "", v.restart(ctx, func(s drain.Stopped) bool { return s.On(d.Node) })
	case g == nil:
		return unsettledCluster, nil
	case d.Stage == prepareStage:
		return "", g.prepare(ctx)
	case d.Stage == surgeStage:
		return "", g.cloud().Surge(ctx, g.scope, g.ID, d.Surplus)
	case d.Stage == withdrawStage:
		return "", g.cloud().Withdraw(ctx, g.scope, pool.Order{Group: g.ID, Member: d.Member})
	case d.Stage == cordonStage:
		return "", v.cordon(ctx, d.Node, d.Member)
	case d.Stage == handBackStage:
		return "", v.handBack(ctx, g, v.nodes.ByName[d.Node])
	case d.Stage == replaceStage:
		return v.replace(ctx, g, pool.Order{Group: g.ID, Member: d.Member, Shrink: d.Shrink}, round)
	}
	return "", fmt.Errorf("the move has the stage %q, which only a newer worker knows", d.Stage)
}

// cloud is asked for only of a group that can surge or has load balancers.
func (g *group) cloud() pool.Cloud { return g.provider.(pool.Cloud) }

// prepare records the baseline before the first write.
func (g *group) prepare(ctx context.Context) error {
	baseline := pool.Baseline{UID: g.UID, Earlier: g.Earlier}
	for _, u := range g.units {
		if u.due || u.Outdated && !u.Leaving {
			baseline.Outdated = append(baseline.Outdated, u.ID)
		} else {
			baseline.Current = append(baseline.Current, u.ID)
		}
	}
	if err := g.scope.Record(ctx, g.ID, baseline); err != nil {
		return err
	}
	if cloud, ok := g.provider.(pool.Cloud); ok {
		return cloud.Prepare(ctx, g.scope, g.ID)
	}
	return nil
}

// tidy brings a batch of nodes' hints up to date, and finishes what skipped units have left half done.
func (v *view) tidy(ctx context.Context) error {
	const batch, atOnce = 100, 10
	var writes contain.Group
	writes.SetLimit(atOnce)
	started := 0
	for _, g := range v.groups {
		for _, u := range g.units {
			if !v.messy(g, u) || started == batch {
				continue
			}
			started++
			writes.Go(func() error {
				if v.abandoned(u) {
					return v.handBack(ctx, g, u.Node)
				}
				return v.edit(ctx, u.Node, func(node *corev1.Node) { g.hintsFor(u).apply(node, v.owner) })
			})
		}
	}
	err := writes.Wait()
	for _, stopped := range v.orphanedStops() {
		err = errors.Join(err, v.drain.Restart(ctx, stopped))
	}
	return err
}

func (v *view) restart(ctx context.Context, wanted func(drain.Stopped) bool) (err error) {
	for _, stopped := range v.stopped {
		if stopped.Due && wanted(stopped) {
			err = errors.Join(err, v.drain.Restart(ctx, stopped))
		}
	}
	return err
}

// cordon does nothing for a member that has no node.
func (v *view) cordon(ctx context.Context, name, member string) error {
	if v.nodes.ByName[name] == nil {
		return nil
	}
	before, err := v.drain.Remember(ctx, name)
	if err != nil {
		return err
	}
	return v.edit(ctx, v.nodes.ByName[name], func(node *corev1.Node) {
		cordon(node, mark{By: v.owner, Member: member, Since: time.Now(), Before: before})
	})
}

// handBack returns a node to service. The mark goes last, so that it shows a hand-back that was cut short.
func (v *view) handBack(ctx context.Context, g *group, node *corev1.Node) error {
	m := markOn(node)
	if m == nil {
		return nil
	}
	if cloud, ok := g.provider.(pool.Cloud); ok {
		if err := cloud.Rejoin(ctx, g.scope, pool.Order{Group: g.ID, Member: m.Member}); err != nil {
			return err
		}
	}
	return v.edit(ctx, node, func(node *corev1.Node) {
		handBack(node)
		hints{}.apply(node, v.owner)
	})
}

func (v *view) replace(ctx context.Context, g *group, order pool.Order, last drain.Round) (declined string, err error) {
	u := g.unit(order.Member)
	switch {
	case u == nil:
		return "", nil
	case u.Node == nil:
	case u.mark == nil || !u.Node.Spec.Unschedulable:
		return u.name + " to be cordoned", nil
	default:
		if waitsFor, err := v.drain.Confirm(ctx, drain.Target{Node: u.Node, Clinging: u.mark.Clinging}); waitsFor != "" || err != nil {
			return waitsFor, err
		}
		if waitsFor, err := v.drain.Finish(ctx, last); waitsFor != "" || err != nil {
			return waitsFor, err
		}
	}
	return "", g.provider.Replace(ctx, g.scope, order)
}

func (v *view) edit(ctx context.Context, node *corev1.Node, edit func(*corev1.Node)) error {
	_, err := pool.EditNode(ctx, v.cluster, node, edit)
	return err
}
