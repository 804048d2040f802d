package locks

import (
	"context"
	"slices"

	"stagger.dev/stagger/rollout"
)

const disruptionLease = "stagger-disruption"

// DisruptionWait says what TryDisruption would wait for. It reads only, and from the cache.
func (l *Locks) DisruptionWait(
	ctx context.Context, owner rollout.Owner, cluster rollout.Cluster, mode rollout.LockMode,
) (waitsFor string, err error) {
	if mode == "" {
		return "", nil
	}
	_, cached, err := l.cachedDisruption(ctx, cluster)
	if err != nil {
		return "", err
	}
	_, waitsFor, err = l.join(ctx, cached, holderOf(owner), mode)
	return waitsFor, err
}

// TryDisruption takes the cluster's disruption lock, or says what it waits for. A sole holder can go from shared to
// exclusive, and an exclusive one stays so. Repeating it is safe.
func (l *Locks) TryDisruption(
	ctx context.Context, owner rollout.Owner, cluster rollout.Cluster, mode rollout.LockMode,
) (waitsFor string, err error) {
	if mode == "" {
		return "", nil
	}
	s, cached, err := l.cachedDisruption(ctx, cluster)
	if err != nil {
		return "", err
	}
	err = s.change(ctx, disruptionLease, cached, func(current *lease) (next *lease, err error) {
		next, waitsFor, err = l.join(ctx, current, holderOf(owner), mode)
		return next, err
	})
	return waitsFor, err
}

// ReleaseDisruption lets go of the disruption lock, if the rollout holds it.
func (l *Locks) ReleaseDisruption(ctx context.Context, owner rollout.Owner, cluster rollout.Cluster) error {
	s, cached, err := l.cachedDisruption(ctx, cluster)
	if err != nil {
		return err
	}
	return s.leave(ctx, disruptionLease, cached, holderOf(owner).is)
}

func (l *Locks) cachedDisruption(ctx context.Context, cluster rollout.Cluster) (store, *lease, error) {
	s, err := l.open(ctx, cluster)
	if err != nil {
		return s, nil, err
	}
	cached, err := s.cache.Get(ctx, disruptionLease)
	return s, cached, err
}

// join returns the Lease with us among its holders, or as it is and what stands in the way.
func (l *Locks) join(ctx context.Context, current *lease, me Holder, mode rollout.LockMode) (next *lease, waitsFor string, err error) {
	others := slices.DeleteFunc(holdersOf(current), me.is)
	if current != nil && admits(modeOf(current), len(others), mode) {
		next = current.DeepCopy()
		setHolders(next, append(others, me)...)
		return next, "", nil
	}
	var blocking []string
	for _, other := range others {
		blocks, err := l.blocks(ctx, me, other)
		if err != nil {
			return current, "", err
		}
		if blocks {
			blocking = append(blocking, other.seenBy(me))
		}
	}
	if len(blocking) > 0 {
		slices.Sort(blocking)
		return current, "the disruption lock, held by " + rollout.Enumerate(blocking, 3), nil
	}
	// Whoever else is named has closed, so the lock is made anew.
	next = newLease(disruptionLease, Disruption)
	next.Annotations[modeAnnotation] = string(mode)
	setHolders(next, me)
	return next, "", nil
}

// admits reports whether a lock in one mode, with so many other holders, can be joined in another mode as it is.
func admits(present rollout.LockMode, others int, wanted rollout.LockMode) bool {
	bothShare := present == rollout.Shared && wanted == rollout.Shared
	oursAlone := others == 0 && present.Covers(wanted)
	return bothShare || oursAlone
}

// modeOf returns the mode of the disruption lock. It takes a mode that it doesn't know for the stricter one.
func modeOf(l *lease) rollout.LockMode {
	if rollout.LockMode(l.Annotations[modeAnnotation]) == rollout.Shared {
		return rollout.Shared
	}
	return rollout.Exclusive
}
