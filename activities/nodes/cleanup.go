package nodes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// Cleanup implements activities.Kind. It evicts nothing. Running it twice is safe, since it goes by the marks it finds.
func (k *Kind) Cleanup(ctx context.Context, request rollout.Request) (rollout.Leftovers, error) {
	request.Flights, request.Skip = nil, nil
	var leftovers rollout.Leftovers
	// What needs no provider comes first, so that a cloud's outage doesn't hold it up.
	unfinished, err := k.guards.Cleanup(ctx, request)
	if err != nil {
		return leftovers, err
	}
	left, err := k.restartStopped(ctx, request)
	if err != nil {
		return leftovers, err
	}
	v, unread, err := k.settle(ctx, request)
	if err != nil {
		return leftovers, err
	}
	leftovers.Left = slices.Concat(unfinished, left, unread)
	for _, g := range v.groups {
		if g.replaced > 0 && (!request.Goal.Undo || g.Revert+g.Irreversible != "" || g.unasked() > 0) {
			leftovers.Changed = append(leftovers.Changed, fmt.Sprintf("%s (%d of %d nodes)", g.name, g.replaced, len(g.baseline.Outdated)))
		} else if g.Changed && !request.Goal.Undo {
			leftovers.Changed = append(leftovers.Changed, fmt.Sprintf("%s (launches %s)", g.name, g.Version))
		}
		if err := v.giveBackSurplus(ctx, g); err != nil {
			return leftovers, err
		}
	}
	if left, err = v.unmark(ctx); err != nil {
		return leftovers, err
	}
	leftovers.Left = append(leftovers.Left, left...)
	left, err = v.cleanProviders(ctx)
	leftovers.Left = append(leftovers.Left, left...)
	return leftovers, err
}

// restartStopped waits out the grace period of each pod that is being stopped first, and scales its Deployment back.
func (k *Kind) restartStopped(ctx context.Context, request rollout.Request) (left []string, err error) {
	deadline := time.Now().Add(min(10*time.Minute, request.Tier.Timeout()+time.Minute))
	for {
		v, err := k.lookAtCluster(ctx, request)
		if err == nil {
			err = errors.Join(v.restart(ctx, func(drain.Stopped) bool { return true }), v.drain.RestoreCosts(ctx))
		}
		if err != nil {
			return nil, err
		}
		stopping := slices.DeleteFunc(v.stopped, func(s drain.Stopped) bool { return s.Due })
		if time.Now().After(deadline) || !slices.ContainsFunc(stopping, func(s drain.Stopped) bool { return !s.Overdue }) {
			for _, stopped := range stopping {
				left = append(left, stopped.Advice())
			}
			return left, nil
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

// settle waits for the requests to providers whose outcome is not yet known. It describes the pools that can't be read.
func (k *Kind) settle(ctx context.Context, request rollout.Request) (v *view, unread []string, err error) {
	launchBy := time.Now().Add(min(time.Minute, request.Tier.Timeout()))
	for {
		if v, err = k.lookAtCluster(ctx, request); err != nil {
			return nil, nil, err
		}
		unread = nil
		for rank := range v.spec.Pools {
			if err := v.readPool(ctx, rank); kube.Permanent(err) != nil {
				unread = append(unread, "not cleaned up at its provider: "+err.Error())
			} else if err != nil {
				return nil, nil, errors.Join(err, v.removeHints(ctx))
			}
		}
		if !slices.ContainsFunc(v.groups, func(g *group) bool {
			launching := g.Surplus > 0 && g.Missing > 0 && g.Trouble == "" && time.Now().Before(launchBy)
			return launching || g.count(func(u *unit) bool { return v.underWay(g, u) }) > 0
		}) {
			return v, unread, nil
		}
		if err := pause(ctx); err != nil {
			return nil, nil, err
		}
	}
}

func (v *view) underWay(g *group, u *unit) bool {
	switch {
	case u.Leaving, u.Hopeless:
		return false
	case !g.InPlace:
		// The provider stops saying Asked once it knows.
		return u.asked()
	case u.mark == nil || u.mark.By != v.owner:
		return false
	}
	return u.asked() && time.Since(u.Asked) < v.actionPatience()
}

func (v *view) cleanProviders(ctx context.Context) (left []string, err error) {
	if v.nodes, err = pool.ReadNodes(ctx, v.cluster); err != nil {
		return nil, err
	}
	for rank := range v.spec.Pools {
		provider, scope, _ := v.scope(rank)
		cleaner, cleans := provider.(pool.Cleaner)
		if !cleans || !slices.ContainsFunc(v.groups, func(g *group) bool { return g.rank == rank }) {
			continue
		}
		own, err := cleaner.Cleanup(ctx, scope)
		if failure := kube.Permanent(err); failure != nil {
			own = append(own, fmt.Sprintf("pool %s is not cleaned up at its provider: %v", scope.Pool.Name, failure))
		} else if err != nil {
			return nil, err
		}
		left = append(left, own...)
	}
	return left, nil
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(100 * time.Millisecond):
		return nil
	}
}
