package shard

import "slices"

// StillLedBy reports whether a tablet is the one writable primary, as it is when a reparent away from it came to nothing.
func (s Shard) StillLedBy(alias string) bool {
	primary := s.primary()
	return s.PrimaryFault() == "" && primary.Alias == alias && s.Recorded == alias && primary.Status.Answered && !primary.Status.ReadOnly
}

// HalfPromoted reports whether a tablet is the primary in its own record only, with every tablet there to put that right.
// Such a tablet never serves, and a planned reparent, which goes by the record, finds nothing wrong.
func (s Shard) HalfPromoted(alias string) bool {
	primary := s.primary()
	_, silent := s.find(func(t Tablet) bool { return !t.Status.Answered || t.Status.DiskStalled })
	return primary.Alias == alias && s.Recorded != alias && !primary.Status.Leads && !primary.servesWrites && !silent
}

// HalfReparented reports whether the shard is as an interrupted reparent leaves it: with no writable primary, or with
// replicas that follow another server. Vitess gives a reparent up when its caller goes away.
func (s Shard) HalfReparented() bool {
	primary := s.primary()
	if s.PrimaryFault() != "" || primary.Status.ReadOnly || s.Recorded != primary.Alias {
		return true
	}
	return slices.ContainsFunc(s.Tablets, func(t Tablet) bool { return s.followsAnother(t, primary) })
}

// followsAnother reports whether a replica that answers has stopped replicating, or has another source than the primary.
func (s Shard) followsAnother(t, primary Tablet) bool {
	if !t.Type.Serves() || t.is(primary) || !t.Status.Answered {
		return false
	}
	_, followsReplica := s.find(func(source Tablet) bool {
		return !source.is(primary) && source.Status.Answered && source.Status.ServerUUID == t.Status.SourceUUID
	})
	return followsReplica || !t.follows(primary)
}

// Stopped lists the aliases of the replicas that answer and do not replicate.
func (s Shard) Stopped() (aliases []string) {
	for _, t := range s.Tablets {
		isReplica := t.Type.Serves() && t.Type != Primary
		if isReplica && t.Status.Answered && !t.Status.Replicating {
			aliases = append(aliases, t.Alias)
		}
	}
	return aliases
}

// Delayed lists the aliases of the replicas that trail on purpose.
func (s Shard) Delayed() (aliases []string) {
	for _, t := range s.filter(func(t Tablet) bool { return t.Status.Delay > 0 }) {
		aliases = append(aliases, t.Alias)
	}
	return aliases
}
