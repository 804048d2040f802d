package vitess

import (
	"stagger.dev/stagger/activities/vitess/shard"
)

const (
	// maxAttempts is the number of stages, mends included, after which no new attempt at a reparent begins. Each may
	// interrupt writes, so a shard must not be made to flap.
	maxAttempts = 4
	// maxStages is the number up to which mends go on, since a shard must not be left half reparented.
	maxStages = 2 * maxAttempts
)

// reparentState is what has become of the last stage of a reparent.
type reparentState int

const (
	// tookEffect says that the shard has another primary.
	tookEffect reparentState = iota
	// cutOff says that the shard is half way, and is to be mended.
	cutOff
	// outOfAttempts says that a person has to take over.
	outOfAttempts
	// cameToNothing says that the reparent may be tried again.
	cameToNothing
)

// stateOfReparent goes by the shard unless vtctld has answered, since the answer may have been lost with the worker.
func stateOfReparent(f flight, s shard.Shard) reparentState {
	primary, _ := s.Primary()
	halfWay := s.HalfReparented()
	moved := !halfWay && primary.Alias != f.Own.From
	stages := f.Own.Attempt + 1
	switch {
	case f.Own.Answered || moved:
		return tookEffect
	case halfWay && stages < maxStages:
		return cutOff
	case stages >= maxAttempts && !f.ForEarlierGoal:
		return outOfAttempts
	}
	return cameToNothing
}

func (f follower) followReparent() report {
	if f.health == nil {
		return report{needsShard: true}
	}
	switch stateOfReparent(f.flight, f.health.Shard) {
	case tookEffect:
		r := f.completedUnless(f.health.Trouble())
		if f.ForEarlierGoal {
			r = f.completed()
		}
		r.Failure = f.health.primaryFailure()
		return r
	case cutOff:
		return f.nextAttempt(actMend, f.Own.To, "an interrupted reparent to be finished")
	case outOfAttempts:
		return report{Progress: f.Fails(shardFailure(f.Own.Shard, "%d attempts to reparent it to %s came to nothing; "+
			"run PlannedReparentShard by hand, then resume", maxAttempts, f.Own.To))}
	default:
		return f.retryReparent()
	}
}

// retryReparent tries again once the shard allows it, unless the shard no longer needs a reparent.
func (f follower) retryReparent() report {
	decision := f.health.next()
	switch {
	case f.ForEarlierGoal, decision.Action == shard.Nothing, decision.Action.Restarts():
		return f.completed()
	case decision.Action == shard.Reparent:
		return f.nextAttempt(actReparent, decision.Successor.Alias, "another attempt")
	}
	return f.waits(decision.Reason)
}

func (f follower) nextAttempt(stage act, successor, waitsFor string) report {
	next := f.Own
	next.Act = stage
	next.To = successor
	next.Attempt++
	return report{Progress: f.Continues(withDetail(f.Move, next), waitsFor)}
}
