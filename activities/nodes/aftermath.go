package nodes

import (
	"context"
	"fmt"
	"slices"
	"time"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// afterReplacement follows a node from the request to the provider until all that it carried is back in service.
func (v *view) afterReplacement(ctx context.Context, g *group, f *flight) (rollout.Progress, error) {
	if i := slices.IndexFunc(g.units, func(u *unit) bool { return u.ID == f.Member || g.InPlace && u.flight == f && u.asked() }); i >= 0 {
		return v.departure(ctx, g, g.units[i], f)
	}
	node := v.nodes.ByName[f.Node]
	switch m := markOn(node); {
	case g.InPlace && m != nil && kube.NodeReady(node):
		f.Workloads = m.Workloads
		return f.next(handBackStage, f.Node+" to be uncordoned"), nil
	case f.ForEarlierGoal && (!g.InPlace || v.outlasted(f, v.actionPatience())):
	case g.InPlace && g.bornOutdated(f) != nil:
		return f.waiting(unproven(g.bornOutdated(f))), nil
	case g.InPlace && node != nil && !kube.NodeReady(node):
		return f.waiting(f.Node + " to be ready again"), nil
	case g.InPlace && node == nil && (len(g.units) < f.Size || len(g.joining()) > 0):
		return f.waiting(f.Node + ", or a node in its place, to join again"), nil
	case !g.InPlace:
		if progress, arrived := g.arrival(f); !arrived {
			return progress, nil
		}
	}
	return v.recovery(ctx, f)
}

func (v *view) departure(ctx context.Context, g *group, u *unit, f *flight) (rollout.Progress, error) {
	switch {
	case f.ForEarlierGoal && (u.Leaving || u.Hopeless || v.outlasted(f, v.actionPatience())):
		return v.recovery(ctx, f)
	case u.Hopeless:
		return f.failed(hopeless([]*unit{u})), nil
	case g.InPlace:
		return f.waiting(withReason(fmt.Sprintf("%s to take effect on %s", g.Version, u.name), u.Trouble)), nil
	}
	return f.waiting(withReason(u.name+" to be removed", u.Trouble)), nil
}

// arrival waits for a Ready node in the place of the flight's. Machines don't say whom they replace, so the flights of
// a group take them in turn.
func (g *group) arrival(f *flight) (progress rollout.Progress, arrived bool) {
	owed, joining := g.owed(), g.joining()
	later := len(owed) - 1 - slices.Index(owed, f)
	if g.Elastic {
		joining, later = g.launchedFor(f), 0
	}
	switch reborn := g.bornOutdated(f); {
	case reborn != nil:
		return f.failed(rollout.Fail(reborn.name, "is new, yet already outdated, so replacing nodes might never end; "+
			"find out why %s doesn't launch %s, or if that has changed meanwhile, run the plan again with --replace", g.name, g.Version)), false
	case g.Missing+len(joining) == 0 && g.strayed(f):
		return f.failed(rollout.Fail(g.name, "the replacement of %s came up in another zone, and zone %s is emptying; "+
			"check the capacity there, or go on with --skip-unit %[1]s", f.Unit, f.Zone)), false
	case f.Shrink, g.Missing+len(joining) <= later:
		return rollout.Progress{}, true
	case hopeless(joining) != nil:
		return f.failed(hopeless(joining)), false
	}
	return f.waiting(fmt.Sprintf("the replacement of %s: %s", f.Unit, g.shortfall(joining))), false
}

// strayed reports whether the flight's zone has lost a node to another, and is now behind by more than one. A provider
// that evens out zones would then terminate nodes undrained.
func (g *group) strayed(f *flight) bool {
	if g.Elastic || f.Shrink || g.Zone != "" {
		return false
	}
	sizes := g.zoneSizes()
	own := sizes[f.Zone]
	return own < f.InZone && slices.ContainsFunc(g.units, func(u *unit) bool { return !u.original && sizes[u.zone] > own+1 })
}

// zoneSizes counts the units that are not leaving.
func (g *group) zoneSizes() map[string]int {
	sizes := map[string]int{}
	for _, u := range g.units {
		if !u.Leaving {
			sizes[u.zone]++
		}
	}
	return sizes
}

// unproven is the wait for a node that an action has made anew. Giving it the action too might never end.
func unproven(u *unit) string {
	return "the new node " + u.name + " to show what the action's doneWhen asks"
}

// launchedFor returns the machines of an elastic group that were asked for during a flight's drain and are not in
// service. Later ones are left out, or a busy group would never let the flight end.
func (g *group) launchedFor(f *flight) []*unit {
	const afterDrain = 30 * time.Second
	return slices.DeleteFunc(slices.Clone(g.units), func(u *unit) bool {
		return u.ready() || u.Leaving || u.skipped || u.Born.Before(f.Began.Truncate(time.Second)) || u.Born.After(f.Since.Add(afterDrain))
	})
}

func (g *group) bornOutdated(f *flight) *unit {
	for _, u := range g.units {
		if u.due && u.Outdated && !u.original && u.flight == nil && u.Node != nil && u.Node.CreationTimestamp.After(f.Began) {
			return u
		}
	}
	return nil
}

// recovery waits for the workloads that the drain disturbed. A flight for an earlier goal waits only briefly: the
// pods may be stuck on the very nodes that the rollback is to replace.
func (v *view) recovery(ctx context.Context, f *flight) (rollout.Progress, error) {
	recovery, err := v.drain.Recovered(ctx, f.Workloads, f.Since)
	v.recheckIn(recovery.Recheck)
	for _, stopped := range v.stopped {
		if stopped.On(f.Node) {
			recovery.WaitsFor = stopped.WaitsFor()
		}
	}
	switch {
	case err != nil:
		return rollout.Progress{}, err
	case recovery.WaitsFor == "", f.ForEarlierGoal && (recovery.Hopeless != nil || v.outlasted(f, min(time.Minute, v.request.Tier.Timeout()))):
		return f.done(), nil
	case recovery.Hopeless != nil && !f.Failed:
		return f.failed(v.cluster.Explain(ctx, recovery.Hopeless)), nil
	}
	return f.waiting(recovery.WaitsFor), nil
}

// actionPatience is how long a rollback or a cleanup waits for a node whose action is under way.
func (v *view) actionPatience() time.Duration { return min(5*time.Minute, v.request.Tier.Timeout()) }

// outlasted reports whether a flight has waited this long since its latest stage. It ends early enough that the
// flight can't time out.
func (v *view) outlasted(f *flight, patience time.Duration) bool {
	left := time.Until(f.Since.Add(patience))
	v.recheckIn(left)
	return left <= 0 || f.Waited >= v.request.Tier.Timeout()
}
