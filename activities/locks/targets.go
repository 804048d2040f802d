package locks

import (
	"context"
	"errors"
	"slices"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// obstacle is a target's lock in other hands.
type obstacle struct {
	target string
	holder Holder
	lease  *lease
}

func targetLease(target string) string { return kube.ObjectName("stagger-lock", target) }

func newTargetLease(target string, owner rollout.Owner) *lease {
	held := newLease(targetLease(target), Target)
	held.Annotations[targetAnnotation] = target
	setHolders(held, holderOf(owner))
	setOwner(held, owner)
	return held
}

// TryTargets takes the locks of all the targets, or of none that it didn't have and says what it waits for. Repeating it
// is safe, and while it waits for the same thing makes no request to the cluster.
//
// While it waits, it marks the locks that the rollout holds, here and in others. If waits form a cycle, the rollout that
// began to wait last gets a *rollout.Failure.
func (l *Locks) TryTargets(
	ctx context.Context, owner rollout.Owner, cluster rollout.Cluster, targets []string, others []rollout.Cluster,
) (waitsFor string, err error) {
	return l.approach(ctx, owner, cluster, targets, others, l.tryToTake)
}

// TargetsWait is TryTargets without the taking. It still marks the rollout's own locks, which does no harm if it comes late.
func (l *Locks) TargetsWait(
	ctx context.Context, owner rollout.Owner, cluster rollout.Cluster, targets []string, others []rollout.Cluster,
) (waitsFor string, err error) {
	return l.approach(ctx, owner, cluster, targets, others, l.cachedObstacle)
}

// approach has try find what is in the way of some targets, and publishes and words the wait for that.
func (l *Locks) approach(
	ctx context.Context, owner rollout.Owner, cluster rollout.Cluster, targets []string, others []rollout.Cluster,
	try func(context.Context, store, rollout.Owner, []string) (*obstacle, error),
) (waitsFor string, err error) {
	s, err := l.open(ctx, cluster)
	if err != nil {
		return "", err
	}
	// With one order for all, of two rollouts that want the same targets one gets them, and not each a half.
	targets = slices.Compact(slices.Sorted(slices.Values(targets)))
	me := holderOf(owner)
	blocked, err := try(ctx, s, owner, targets)
	if err != nil {
		return "", err
	}
	err = l.trace(ctx, waitKey{me, s.cluster.Identity()}, blocked, append([]rollout.Cluster{cluster}, others...))
	if err != nil || blocked == nil {
		return "", err
	}
	return waitForLock(blocked.target, ownerOf(blocked.lease), me), nil
}

// cachedObstacle returns what the cache shows in the way of some targets, or nil.
func (l *Locks) cachedObstacle(ctx context.Context, s store, owner rollout.Owner, targets []string) (*obstacle, error) {
	cached, err := s.cache.List(ctx)
	if err != nil {
		return nil, err
	}
	return l.firstObstacle(ctx, holderOf(owner), targets, byName(cached))
}

// tryToTake takes the targets' locks, or returns what is in the way. It reads live only if the cache shows no obstacle.
func (l *Locks) tryToTake(ctx context.Context, s store, owner rollout.Owner, targets []string) (*obstacle, error) {
	me := holderOf(owner)
	blocked, err := l.cachedObstacle(ctx, s, owner, targets)
	if blocked != nil || err != nil {
		return blocked, err
	}
	err = s.contend(ctx, func() (settled bool, err error) {
		live, err := s.list(ctx)
		if err != nil {
			return false, err
		}
		leases := byName(live)
		blocked, err = l.firstObstacle(ctx, me, targets, leases)
		if blocked != nil || err != nil {
			return true, err
		}
		return s.takeAll(ctx, owner, targets, leases)
	})
	return blocked, err
}

// firstObstacle returns the first of the targets' locks that has another holder who still counts, or nil.
func (l *Locks) firstObstacle(ctx context.Context, me Holder, targets []string, leases map[string]*lease) (*obstacle, error) {
	passed := map[Holder]bool{me: true}
	for _, target := range targets {
		current := leases[targetLease(target)]
		for _, holder := range holdersOf(current) {
			if passed[holder] {
				continue
			}
			blocks, err := l.blocks(ctx, me, holder)
			if err != nil {
				return nil, err
			}
			if blocks {
				return &obstacle{target, holder, current}, nil
			}
			passed[holder] = true
		}
	}
	return nil, nil
}

// takeAll swaps each target's Lease for one of ours. If one swap fails, it gives back what was new.
func (s store) takeAll(ctx context.Context, owner rollout.Owner, targets []string, leases map[string]*lease) (bool, error) {
	var taken []*lease
	for _, target := range targets {
		current, next := leases[targetLease(target)], newTargetLease(target, owner)
		held := slices.Contains(holdersOf(current), holderOf(owner))
		if held {
			next = current.DeepCopy()
			setHolders(next, holderOf(owner))
			setOwner(next, owner)
		}
		if swapped, err := s.swap(ctx, current, next); !swapped {
			return false, errors.Join(err, s.giveBack(ctx, taken))
		}
		if !held {
			taken = append(taken, next)
		}
	}
	return true, nil
}

// giveBack deletes Leases that were just taken. It leaves one that has been written since: another attempt of the same
// rollout may have reported it held.
func (s store) giveBack(ctx context.Context, taken []*lease) error {
	for _, written := range slices.Backward(taken) {
		if _, err := s.swap(ctx, written, nil); err != nil {
			return err
		}
	}
	return nil
}

func byName(leases []*lease) map[string]*lease {
	named := make(map[string]*lease, len(leases))
	for _, l := range leases {
		named[l.Name] = l
	}
	return named
}
