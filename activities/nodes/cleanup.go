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
	// What needs no provider comes first, so that a cloud's outage doesn't delay it.
	unfinished, err := k.guards.Cleanup(ctx, request)
	if err != nil {
		return leftovers, err
	}
	stillStopped, err := k.restartStopped(ctx, request)
	if err != nil {
		return leftovers, err
	}
	s, unread, err := k.settle(ctx, request)
	if err != nil {
		return leftovers, err
	}
	leftovers.Left = slices.Concat(unfinished, stillStopped, unread)
	leftovers.Changed = s.changed()
	for _, g := range s.groups {
		if err := s.giveBackSurplus(ctx, g); err != nil {
			return leftovers, err
		}
	}
	stillMarked, err := s.unmark(ctx)
	if err != nil {
		return leftovers, err
	}
	atProviders, err := s.cleanProviders(ctx)
	leftovers.Left = slices.Concat(leftovers.Left, stillMarked, atProviders)
	return leftovers, err
}

// restartStopped waits out the grace period of each pod that is being stopped first, and scales its Deployment back. It
// describes the Deployments that it gives up on.
func (k *Kind) restartStopped(ctx context.Context, request rollout.Request) (left []string, err error) {
	deadline := time.Now().Add(min(10*time.Minute, request.Tier.Timeout()+time.Minute))
	for {
		s, err := k.openCluster(ctx, request)
		if err != nil {
			return nil, err
		}
		all := func(drain.Stopped) bool { return true }
		if err := errors.Join(s.restart(ctx, all), s.drain.UnmarkPods(ctx)); err != nil {
			return nil, err
		}
		worthWaiting := slices.ContainsFunc(s.stopped, func(stopped drain.Stopped) bool { return !stopped.Due && !stopped.Overdue })
		if !worthWaiting || time.Now().After(deadline) {
			return s.stillStopped(), nil
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

// stillStopped describes the Deployments that can't be scaled back yet.
func (v *view) stillStopped() (advice []string) {
	for _, stopped := range v.stopped {
		if !stopped.Due {
			advice = append(advice, stopped.Advice())
		}
	}
	return advice
}

// settle waits for the requests to providers whose outcome is not yet known. It describes the pools that can't be read.
func (k *Kind) settle(ctx context.Context, request rollout.Request) (*session, []string, error) {
	launchBy := time.Now().Add(min(time.Minute, request.Tier.Timeout()))
	for {
		s, err := k.openCluster(ctx, request)
		if err != nil {
			return nil, nil, err
		}
		unread, err := s.readReadablePools(ctx)
		if err != nil {
			// The hints can go without a provider.
			return nil, nil, errors.Join(err, s.removeHints(ctx))
		}
		if !s.outcomeUnknown(launchBy) {
			return s, unread, nil
		}
		if err := pause(ctx); err != nil {
			return nil, nil, err
		}
	}
}

// readReadablePools is readPools, but goes on past a pool that can never be read, and describes it.
func (s *session) readReadablePools(ctx context.Context) (unread []string, err error) {
	for rank := range s.spec.Pools {
		err := s.readPool(ctx, rank)
		if kube.Permanent(err) != nil {
			unread = append(unread, "not cleaned up at its provider: "+err.Error())
		} else if err != nil {
			return nil, err
		}
	}
	return unread, nil
}

// cleanProviders has the providers of the pools that could be read remove their own marks. They see the nodes unmarked.
func (s *session) cleanProviders(ctx context.Context) (left []string, err error) {
	if err := s.readNodes(ctx); err != nil {
		return nil, err
	}
	for rank, spec := range s.spec.Pools {
		cleaner, cleans := providerAs[pool.Cleaner](s, rank)
		wasRead := slices.ContainsFunc(s.groups, func(g *group) bool { return g.rank == rank })
		if !cleans || !wasRead {
			continue
		}
		own, err := cleaner.Cleanup(ctx, s.scope(rank))
		if failure := kube.Permanent(err); failure != nil {
			own = append(own, fmt.Sprintf("pool %s is not cleaned up at its provider: %v", spec.Name, failure))
		} else if err != nil {
			return nil, err
		}
		left = append(left, own...)
	}
	return left, nil
}

// pause is the wait between two looks of a cleanup.
func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(100 * time.Millisecond):
		return nil
	}
}
