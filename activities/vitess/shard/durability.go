package shard

import "strings"

// Durability is a keyspace's durability policy.
type Durability string

// needsAcker reports whether a write commits only once a replica, an acker, has acknowledged it.
func (d Durability) needsAcker() bool {
	return strings.HasPrefix(string(d), "semi_sync") || d.crossCell()
}

func (d Durability) crossCell() bool { return strings.HasPrefix(string(d), "cross_cell") }

// mayAck reports whether the policy lets a tablet acknowledge the writes of a primary.
func (d Durability) mayAck(primary, replica Tablet) bool {
	if d.crossCell() && replica.Cell == primary.Cell {
		return false
	}
	if replica.Type == ReadOnly {
		return strings.HasSuffix(string(d), "_with_rdonly_ack")
	}
	// The old primary is a replica once another has been promoted.
	return replica.Type == Replica || replica.Type == Primary
}

// policyHolds reports whether the policy leaves a primary enough ackers while one tablet is stopped, if all the others
// are well.
func (s Shard) policyHolds(primary, stopped Tablet) bool {
	if !s.Durability.needsAcker() {
		return true
	}
	ackers := s.count(func(t Tablet) bool {
		return !t.is(primary) && !t.is(stopped) && !t.Pod.Skipped && s.Durability.mayAck(primary, t)
	})
	return ackers >= max(1, s.primary().Status.AcksNeeded)
}

// acksRemain asks the same of what MySQL reports, which also covers policies that Stagger doesn't know.
func (s Shard) acksRemain(stopped Tablet) bool {
	primary := s.primary()
	others := s.count(func(t Tablet) bool {
		return !t.is(primary) && !t.is(stopped) && t.Trouble == "" && t.Status.Acks
	})
	return others >= primary.Status.AcksNeeded
}

// mayBeLastAcker is true of a broken tablet whose MySQL may still be all that keeps writes flowing.
func (s Shard) mayBeLastAcker(broken Tablet) bool {
	status := s.primary().Status
	if !status.Answered {
		return s.Durability.needsAcker()
	}
	return !s.acksRemain(broken) && status.Ackers == status.AcksNeeded
}
