package shard

import "slices"

// Regions has the cells of each alias of cells. A gate reads from the replicas of its own cell, and of the cells that share an
// alias with it.
type Regions [][]string

// Join reports whether a gate in one cell reads from the replicas of another.
func (r Regions) Join(a, b string) bool {
	return a == b || slices.ContainsFunc(r, func(cells []string) bool { return slices.Contains(cells, a) && slices.Contains(cells, b) })
}

// LoneReader returns a type of which a gate has only one tablet to read from, if the restart of the outdated pods takes that
// away. The gate reads from some cells, and routes to some types, or to all if none is given.
func (s Shard) LoneReader(readsFrom func(cell string) bool, routed []Type) Type {
	primary := s.primary()
	for _, kind := range []Type{Replica, ReadOnly} {
		readers := s.filter(func(t Tablet) bool { return t.usualType() == kind && readsFrom(t.Cell) && !t.Pod.Skipped })
		if len(readers) != 1 || !(Gate{Types: routed}).routesTo(kind) {
			continue
		}
		// A replica beside the primary takes its place, and then the old primary is the only replica.
		isPromoted := kind == Replica && primary.Pod.Outdated && readsFrom(primary.Cell)
		isRestarted := readers[0].Pod.Outdated && !readers[0].Pod.Hopeless
		if isRestarted || isPromoted {
			return kind
		}
	}
	return ""
}

// usualType takes a tablet that is being backed up or restored for the replica that it will most likely be again.
func (t Tablet) usualType() Type {
	if t.Type == Backup || t.Type == Restore {
		return Replica
	}
	return t.Type
}
