package nodes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

func (v *view) progress(ctx context.Context) ([]rollout.Progress, error) {
	for _, f := range v.flights {
		if f.Node == "" {
			continue
		}
		if err := v.drain.Reserve(ctx, f.Node); err != nil {
			return nil, err
		}
	}
	all := make([]rollout.Progress, len(v.flights))
	for i, f := range v.flights {
		var err error
		all[i], err = v.progressOf(ctx, f)
		if failure := kube.Permanent(err); failure != nil {
			all[i] = f.failed(failure)
		} else if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (v *view) progressOf(ctx context.Context, f *flight) (rollout.Progress, error) {
	g := v.group(f.Group)
	switch {
	case f.Stage == tidyStage && v.untidy() && !f.ForEarlierGoal:
		return f.again(tidyStage, "the nodes to be marked"), nil
	case g == nil:
		return f.done(), nil
	case f.Stage == prepareStage && g.unprepared() && !f.ForEarlierGoal && g.Refusal == "":
		return f.again(prepareStage, g.name+" to be prepared"), nil
	case f.Stage == prepareStage:
		return f.done(), nil
	case f.Stage == surgeStage:
		return g.surgeProgress(f), nil
	}
	// A Deployment that is scaled down comes before all else.
	for _, stopped := range v.stopped {
		if stopped.On(f.Node) && stopped.Due {
			return f.next(restartStage, "a stopped pod's replacement to be allowed"), nil
		}
	}
	if u := g.unit(f.Member); u != nil && !u.asked() {
		return v.beforeReplacement(ctx, g, u, f)
	}
	return v.afterReplacement(ctx, g, f)
}

func (g *group) surgeProgress(f *flight) rollout.Progress {
	joining := g.joining()
	switch {
	case f.ForEarlierGoal, g.Refusal != "", g.unasked() == 0:
		return f.done()
	case g.Surplus < f.Surplus:
		return f.again(surgeStage, g.name+" to grow")
	case hopeless(joining) != nil:
		return f.failed(hopeless(joining))
	case g.Missing+len(joining) > 0:
		return f.waiting("the new node: " + g.shortfall(joining))
	}
	return f.done()
}

func (v *view) beforeReplacement(ctx context.Context, g *group, u *unit, f *flight) (rollout.Progress, error) {
	switch abandon := f.ForEarlierGoal || !u.due || g.Refusal != ""; {
	case abandon && u.mark != nil:
		f.Workloads = u.mark.Workloads
		return f.next(handBackStage, u.name+" to be uncordoned"), nil
	case abandon:
		return v.recovery(ctx, f)
	case g.InPlace && string(u.Node.UID) != f.Object.UID:
		return f.waiting(unproven(u)), nil
	case u.Node == nil:
		return v.replacement(g, u, f), nil
	case u.mark == nil || !u.Node.Spec.Unschedulable:
		return v.cordoning(ctx, u, f)
	}
	f.Node, f.Began, f.Workloads = u.name, u.mark.Since, u.mark.Workloads
	if u.Traffic == pool.Serving {
		return f.next(withdrawStage, u.name+" to leave its load balancers"), nil
	}
	step, err := v.drain.Next(ctx, drain.Target{Node: u.Node, Clinging: u.mark.Clinging})
	v.recheckIn(step.Recheck)
	delay := time.Until(u.mark.Since.Add(time.Duration(v.spec.Drain.LoadBalancerDelay)))
	switch {
	case err != nil:
		return rollout.Progress{}, err
	case step.Round.Due():
		f.round = step.Round
		return f.next(evictStage, step.WaitsFor), nil
	case step.WaitsFor != "":
		return f.waiting(step.WaitsFor), nil
	case u.Traffic == pool.Draining, delay > 0 && v.spec.Drain.LoadBalancerDelay > 0:
		v.recheckIn(delay)
		return f.waiting("load balancers to let go of " + u.name), nil
	}
	f.round = step.Last
	return v.replacement(g, u, f), nil
}

// cordoning reads the node live before it lets the engine forget a move, since the cache may not show the cordon yet.
func (v *view) cordoning(ctx context.Context, u *unit, f *flight) (rollout.Progress, error) {
	waitsFor := u.name + " to be cordoned"
	if f.Unconfirmed {
		live, err := v.cluster.Typed.CoreV1().Nodes().Get(ctx, u.name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return rollout.Progress{}, fmt.Errorf("read node %s: %w", u.name, err)
		}
		if markOn(live) != nil {
			return f.waiting(waitsFor), nil
		}
	}
	f.Node = u.name
	return f.again(cordonStage, waitsFor), nil
}

// replacement offers the point of no return. It is decided here, for all flights in turn, which of them shrink the
// group, because their starts run side by side.
func (v *view) replacement(g *group, u *unit, f *flight) rollout.Progress {
	if hold := cmp.Or(g.MayResend, u.Hold); hold != "" {
		return f.waiting(hold)
	}
	f.Shrink = g.unasked() <= g.freeSurplus()
	u.Asked, u.Shrinks = time.Now(), f.Shrink
	if u.mark == nil {
		return f.again(replaceStage, u.name+" to be replaced")
	}
	return f.next(replaceStage, u.name+" to be replaced")
}

// orphanedStops are the Deployments to scale back that no flight takes care of.
func (v *view) orphanedStops() []drain.Stopped {
	return slices.DeleteFunc(slices.Clone(v.stopped), func(s drain.Stopped) bool {
		return !s.Due || slices.ContainsFunc(v.flights, func(f *flight) bool { return s.On(f.Node) && !f.Failed })
	})
}
