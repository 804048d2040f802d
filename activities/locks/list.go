package locks

import (
	"cmp"
	"context"
	"slices"
	"time"

	"stagger.dev/stagger/rollout"
)

// Listing is the locks and the freeze of one cluster.
type Listing struct {
	Freeze *Freeze `json:"freeze,omitempty"`
	// Locks has the disruption lock first, and then the targets by name.
	Locks []Lock `json:"locks,omitempty"`
}

// Lock is a lock that is held.
type Lock struct {
	Kind Kind `json:"kind"`
	// Target is set for a target's lock, and Mode for the disruption lock.
	Target  string           `json:"target,omitempty"`
	Mode    rollout.LockMode `json:"mode,omitempty"`
	Holders []Holder         `json:"holders"`
	Since   time.Time        `json:"since"`
	// Runner is who runs the holder of a target's lock, if that is known.
	Runner rollout.Runner `json:"runner,omitzero"`
}

func lockOf(l *lease) Lock {
	lock := Lock{Kind: kindOf(l), Target: l.Annotations[targetAnnotation], Holders: holdersOf(l), Since: acquired(l)}
	if lock.Kind == Disruption {
		lock.Mode = modeOf(l)
	} else {
		lock.Runner = ownerOf(l).Runner
	}
	return lock
}

// List reads a cluster's locks and its freeze.
func (l *Locks) List(ctx context.Context, cluster rollout.Cluster) (Listing, error) {
	s, err := l.open(ctx, cluster)
	if err != nil {
		return Listing{}, err
	}
	leases, err := s.list(ctx)
	var listing Listing
	for _, current := range leases {
		if kindOf(current) == frozen {
			listing.Freeze = freezeOf(current)
		} else {
			listing.Locks = append(listing.Locks, lockOf(current))
		}
	}
	slices.SortFunc(listing.Locks, func(a, b Lock) int { return cmp.Compare(a.Target, b.Target) })
	return listing, err
}
