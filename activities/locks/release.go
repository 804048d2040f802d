package locks

import (
	"context"
	"slices"

	"stagger.dev/stagger/rollout"
)

// ReleaseAll releases every lock that the rollout holds in a cluster. Repeating it is safe.
func (l *Locks) ReleaseAll(ctx context.Context, owner rollout.Owner, cluster rollout.Cluster) error {
	_, err := l.release(ctx, cluster, holderOf(owner).is)
	if err != nil || owner.Runner.Hosting != rollout.Embedded {
		return err
	}
	return l.removeOwnSign(ctx, owner, cluster)
}

// release takes some holders off all locks, and returns those locks as they were.
func (l *Locks) release(ctx context.Context, cluster rollout.Cluster, leaves func(Holder) bool) ([]Lock, error) {
	s, err := l.open(ctx, cluster)
	if err != nil {
		return nil, err
	}
	leases, err := s.list(ctx)
	if err != nil {
		return nil, err
	}
	var released []Lock
	for _, current := range leases {
		if kindOf(current) == frozen || !slices.ContainsFunc(holdersOf(current), leaves) {
			continue
		}
		if err := s.leave(ctx, current.Name, current, leaves); err != nil {
			return released, err
		}
		released = append(released, lockOf(current))
	}
	return released, nil
}

// leave takes some holders off a Lease, and deletes it if they were the last.
func (s store) leave(ctx context.Context, name string, guess *lease, leaves func(Holder) bool) error {
	return s.change(ctx, name, guess, func(current *lease) (*lease, error) {
		staying := slices.DeleteFunc(holdersOf(current), leaves)
		switch len(staying) {
		case 0:
			return nil, nil
		case len(holdersOf(current)):
			return current, nil
		}
		next := current.DeepCopy()
		setHolders(next, staying...)
		return next, nil
	})
}

// Unlock takes a rollout's locks from it, whether or not it is still open, and returns them as they were. An empty
// Installation stands for any.
func (l *Locks) Unlock(ctx context.Context, cluster rollout.Cluster, holder Holder) ([]Lock, error) {
	leaves := func(h Holder) bool {
		ofInstallation := holder.Installation == "" || h.Installation == holder.Installation
		return ofInstallation && h.Rollout == holder.Rollout
	}
	released, err := l.release(ctx, cluster, leaves)
	if err != nil {
		return released, err
	}
	return released, l.removeSigns(ctx, cluster, leaves)
}
