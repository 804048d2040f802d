package shard

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Action is what is to be done to a shard.
type Action int

// The actions.
const (
	// Nothing is left to do.
	Nothing Action = iota
	// Wait for the shard to become healthy.
	Wait
	// Yield to a backup, a restore or a traffic switch.
	Yield
	// CoolDown until the gates would buffer another reparent.
	CoolDown
	// Halt the rollout.
	Halt
	// Repair restarts a tablet that is down anyway.
	Repair
	// Restart restarts a healthy tablet.
	Restart
	// Reparent moves the primary.
	Reparent
)

// Acts reports whether the action changes the shard.
func (a Action) Acts() bool { return a >= Repair }

// Restarts reports whether the action stops a tablet's pod.
func (a Action) Restarts() bool { return a == Repair || a == Restart }

// Decision is the next action, with its reason or its tablets.
type Decision struct {
	Action Action
	// Reason is the cause of a Halt. For the actions that wait, it reads well after "waits for".
	Reason string
	// BlocksWrites marks a Halt that Rules.AllowBlockedWrites would lift.
	BlocksWrites bool
	// Tablet is the one to restart, or the primary to move to Successor.
	Tablet, Successor Tablet
}

// Rules are what a decision depends on beside the shard.
type Rules struct {
	Now time.Time
	// Cooldown is how long after a failover the gates don't buffer another.
	Cooldown time.Duration
	// Disturbed is when a reparent last ended, successful or not. One that failed starts the cooldown too, and leaves no
	// trace in the topology.
	Disturbed time.Time
	// AllowBlockedWrites permits stopping the last acker, or a primary that has no successor.
	AllowBlockedWrites bool
	// Undoing also repairs tablets that are Ready but unhealthy, since the change is what broke them.
	Undoing bool
}

// Next decides how to go on restarting the shard's outdated pods: one at a time, the primary's last and only after a
// reparent.
func (s Shard) Next(rules Rules) Decision {
	outdated := s.filter(func(t Tablet) bool { return t.Pod.Outdated && !t.Pod.Skipped })
	if len(outdated) == 0 {
		return Decision{}
	}
	if fault := s.PrimaryFault(); fault != "" {
		return Decision{Action: Halt, Reason: fault}
	}
	if reason := s.busyWith(); reason != "" {
		return Decision{Action: Yield, Reason: reason}
	}
	if dead, ok := s.find(func(t Tablet) bool { return t.Pod.Skipped && t.Alias != "" && !t.Status.Answered }); ok {
		return Decision{Action: Halt, Reason: fmt.Sprintf("Vitess neither reparents nor reports backups while the skipped %s has a record; "+
			"run: vtctldclient DeleteTablets %s", dead, dead.Alias)}
	}
	if trouble := s.Trouble(); trouble != "" {
		if i := slices.IndexFunc(outdated, func(t Tablet) bool { return s.mayRepair(t, rules) }); i >= 0 {
			return Decision{Action: Repair, Tablet: outdated[i]}
		}
		return Decision{Action: Wait, Reason: trouble}
	}
	if _, unknown := s.find(func(t Tablet) bool { return t.Status.BackupUnknown }); unknown {
		return Decision{Action: Wait, Reason: fmt.Sprintf("vtctld to tell whether shard %s is being backed up", s.Name)}
	}
	if i := slices.IndexFunc(outdated, func(t Tablet) bool { return t.Type != Primary }); i >= 0 {
		return s.restart(outdated[i], rules)
	}
	return s.reparent(rules)
}

// busyWith names work that a restart would ruin, or that would make a reparent fail.
func (s Shard) busyWith() string {
	for _, t := range s.Tablets {
		switch {
		case t.Pod.Skipped, t.Pod.Hopeless, t.Pod.Name == "":
		case t.Type == Restore:
			return fmt.Sprintf("the restore of %s to end", t)
		case t.Type == Backup, t.Status.BackingUp:
			return fmt.Sprintf("the backup of %s to end", t)
		}
	}
	if s.Cutover != "" {
		return fmt.Sprintf("the workflow %s to finish switching traffic", s.Cutover)
	}
	return ""
}

// mayRepair reports whether an outdated tablet may be restarted although its shard is unhealthy, because it is broken itself.
func (s Shard) mayRepair(t Tablet, rules Rules) bool {
	counted := s.filter(func(other Tablet) bool { return !other.Pod.Skipped })
	someLeave := slices.ContainsFunc(counted, func(other Tablet) bool { return other.Pod.Leaving })
	someAreDown := slices.ContainsFunc(counted, func(other Tablet) bool { return other.Pod.Down != "" || other.Pod.Name == "" })
	faultMayLieElsewhere := someAreDown || s.primary().Trouble != ""
	ready := t.Pod.Down == ""
	switch {
	case someLeave, t.Pod.Recovering, t.Trouble == "":
		return false
	case ready && !rules.Undoing:
		return false
	case t.Type == Primary:
		// A primary that is down is for VTOrc or a person to replace, if anything can replace it.
		return rules.AllowBlockedWrites && !ready && len(s.successors()) == 0
	case ready && faultMayLieElsewhere:
		// A Ready tablet may still serve, and every replica looks unhealthy when the primary or a gate is at fault.
		return false
	default:
		return rules.AllowBlockedWrites || !s.mayBeLastAcker(t)
	}
}

// restart decides on a replica of a healthy shard.
func (s Shard) restart(t Tablet, rules Rules) Decision {
	switch {
	case rules.AllowBlockedWrites:
	case !s.policyHolds(s.primary(), t):
		return Decision{Action: Halt, BlocksWrites: true, Reason: s.lastAcker(t)}
	case !s.acksRemain(t):
		return Decision{Action: Wait, Reason: fmt.Sprintf("a semi-sync acker other than %s", t)}
	}
	return Decision{Action: Restart, Tablet: t}
}

// reparent decides on the primary of a healthy shard.
func (s Shard) reparent(rules Rules) Decision {
	primary := s.primary()
	successors := s.successors()
	switch {
	case len(successors) == 0 && rules.AllowBlockedWrites:
		return Decision{Action: Restart, Tablet: primary}
	case len(successors) == 0:
		return Decision{Action: Halt, BlocksWrites: true, Reason: fmt.Sprintf(
			"no replica can take over from the primary %s, so its restart would stop writes: %s", primary, remedy)}
	case !s.policyHolds(successors[0], primary) && !rules.AllowBlockedWrites:
		return Decision{Action: Halt, BlocksWrites: true, Reason: s.lastAcker(primary)}
	case s.leftBehindBy(successors[0]) != "":
		return Decision{Action: Wait, Reason: fmt.Sprintf("%s to run MySQL %s too, since it may not replicate from a newer series",
			s.leftBehindBy(successors[0]), successors[0].Status.Version)}
	case s.leaderless != "":
		// A gate lets go of buffered queries only once every primary of the keyspace serves.
		return Decision{Action: Wait, Reason: fmt.Sprintf("the primary of shard %s/%s to serve", s.Name.Keyspace, s.leaderless)}
	case rules.Now.Before(primary.Term.Add(rules.Cooldown)), rules.Now.Before(rules.Disturbed.Add(rules.Cooldown)):
		return Decision{Action: CoolDown, Reason: fmt.Sprintf("the gates to be ready to buffer shard %s again", s.Name)}
	}
	return Decision{Action: Reparent, Tablet: primary, Successor: successors[0]}
}

// successors lists the replicas that could be promoted, best first. Vitess checks none of this for a named successor.
func (s Shard) successors() []Tablet {
	primary := s.primary()
	successors := s.filter(func(t Tablet) bool {
		return t.Type == Replica && t.promotable && !t.Pod.Skipped && t.Status.Delay == 0 && s.policyHolds(t, Tablet{})
	})
	slices.SortStableFunc(successors, func(a, b Tablet) int {
		return cmp.Or(
			prefer(s.policyHolds(a, primary), s.policyHolds(b, primary)),
			compareSeries(a, b),
			prefer(!a.Pod.Doomed, !b.Pod.Doomed),
			prefer(a.Cell == primary.Cell, b.Cell == primary.Cell),
		)
	})
	return successors
}

// prefer sorts true before false.
func prefer(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

const remedy = "add a replica, or accept that with allowBlockedWrites: true"

func (s Shard) lastAcker(t Tablet) string {
	return fmt.Sprintf("restarting %s would stop the last semi-sync acker under the policy %s and block writes: %s",
		t, s.Durability, remedy)
}

// Obstacle says why the shard's outdated pods can't all be restarted without blocking writes, even when it is healthy.
func (s Shard) Obstacle() string {
	s.Tablets = slices.Clone(s.Tablets)
	for i, t := range s.Tablets {
		s.Tablets[i].Type = t.usualType()
	}
	for _, t := range s.filter(func(t Tablet) bool { return t.Pod.Outdated }) {
		if t.Type != Primary && !s.policyHolds(s.primary(), t) {
			return s.lastAcker(t)
		}
	}
	if decision := s.reparent(Rules{}); s.primary().Pod.Outdated && decision.Action == Halt {
		return decision.Reason
	}
	return ""
}
