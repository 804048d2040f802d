package vitess

import (
	"cmp"
	"slices"
	"time"

	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// This file has the planner's phase for the tablets. It chooses the shards, and package shard chooses the tablet in each.

// stuckGrace is how long a half-rolled shard that is unhealthy still counts among the shards at work.
const stuckGrace = 30 * time.Second

// turn is the shards that may get a move in this survey.
type turn struct {
	// queue has those that have not been looked at yet, best first.
	queue []*group
	// room is how many more shards may be at work.
	room int
	// head is the shard whose wave is due if no move is offered.
	head shard.Name
}

// candidate is a shard whose turn it may be, with all that decides its move.
type candidate struct {
	*group
	health assessment
	// stuckFor is how long the shard has been waiting for its health or for a controller.
	stuckFor time.Duration
	// budgetWaitsFor is set if a disruption budget would refuse the eviction of the tablet that is next.
	budgetWaitsFor string
}

func (p *planner) atWork(g *group) bool {
	return slices.ContainsFunc(p.flying, func(d detail) bool { return d.Shard == g.name })
}

// queue lists the shards that have work and no move in flight: first those with a broken pod, if the change may have
// broken it, then those that run two versions, then those that are open.
func (p *planner) queue() []*group {
	var broken, halfRolled, open, unopened []*group
	for _, g := range p.snap.groups {
		switch {
		case !g.hasWork() || p.atWork(g):
		case p.Goal.Undo && slices.ContainsFunc(g.pods, isDown):
			broken = append(broken, g)
		case g.halfRolled():
			halfRolled = append(halfRolled, g)
		case !g.unopened():
			open = append(open, g)
		default:
			unopened = append(unopened, g)
		}
	}
	return slices.Concat(broken, halfRolled, open, unopened)
}

// firstShard returns the shard of the first wave, as far as it is known. A rollback has none.
func (p *planner) firstShard() shard.Name {
	if p.Goal.Undo {
		return shard.Name{}
	}
	if p.snap.group(p.memo.First) != nil {
		return p.memo.First
	}
	if i := slices.IndexFunc(p.snap.groups, p.atWork); i >= 0 {
		return p.snap.groups[i].name
	}
	if queue := p.queue(); len(queue) > 0 {
		return queue[0].name
	}
	return shard.Name{}
}

// firstIsUndecided reports whether any shard may still become the first wave.
func (p *planner) firstIsUndecided() bool { return !p.Goal.Undo && p.first != p.memo.First }

// rollTablets rolls one shard alone, and then the others, up to maxParallelShards at a time.
func (p *planner) rollTablets() bool {
	queue := p.queue()
	working := slices.DeleteFunc(slices.Clone(p.snap.groups), func(g *group) bool { return !p.atWork(g) })
	if len(queue)+len(working) == 0 {
		return false
	}
	if p.snap.vtctldOutage != nil {
		p.question = unanswerable
		return true
	}
	// A shard that only settles may turn out to need nothing.
	someHaveWork := slices.ContainsFunc(queue, func(g *group) bool { return g.settling == "" })
	if someHaveWork && p.pauseGates() {
		return true
	}
	room := p.maxShards()
	switch first := p.snap.group(p.first); {
	case p.Goal.Undo:
	case p.firstIsUndecided():
		room = 1
	case first.hasWork() || p.atWork(first):
		room = 1
		queue = slices.DeleteFunc(queue, func(g *group) bool { return g != first })
	}
	p.turn = turn{queue: queue, room: room - len(working), head: slices.Concat(working, queue)[0].name}
	p.question = whichShardsMayMove
	return true
}

// nextBatch returns no more shards than it takes to fill the room, and none once that is full.
func (p *planner) nextBatch() []*group {
	size := max(0, min(p.turn.room, len(p.turn.queue)))
	batch := p.turn.queue[:size]
	p.turn.queue = p.turn.queue[size:]
	return batch
}

// offerShards decides on a batch. A shard that is unhealthy takes no room: it waits alone.
func (p *planner) offerShards(batch []candidate) {
	for _, c := range batch {
		if takesRoom := p.offerShard(c); takesRoom {
			p.turn.room--
		}
	}
}

// nameDueWave ends the phase, after the last batch.
func (p *planner) nameDueWave() {
	p.survey.Due = p.waveOf(p.turn.head)
	if len(p.survey.Moves) > 0 {
		p.survey.Due = p.survey.Moves[0].Wave
	}
}

func (p *planner) offerShard(c candidate) (takesRoom bool) {
	decision := c.health.next()
	switch {
	case c.settling != "":
		p.wait(c.settling)
		return c.stuckFor < stuckGrace
	case c.unopened() && p.mayOpen(decision):
		p.proposeAsFirst(c.name)
		p.offer(p.openMove(c.name))
	case c.health.PrimaryFault() != "":
		p.survey.Failure = cmp.Or(p.survey.Failure, c.health.primaryFailure())
		p.wait(c.health.Trouble())
	case decision.Action == shard.Halt:
		p.survey.Failure = cmp.Or(p.survey.Failure, shardFailure(c.name, "%s", decision.Reason))
	case !decision.Action.Acts():
		p.block(rollout.Blocker{WaitsFor: decision.Reason, Patient: decision.Action != shard.Wait})
		brieflyUnhealthy := decision.Action == shard.Wait && c.halfRolled() && c.stuckFor < stuckGrace
		return brieflyUnhealthy || decision.Action == shard.CoolDown
	case decision.Action == shard.Reparent:
		p.proposeAsFirst(c.name)
		p.offer(p.reparentMove(c.health, decision))
	default:
		p.proposeAsFirst(c.name)
		p.offerReplacement(c, decision)
	}
	return true
}

// mayOpen reports whether a shard may be handed the change. A rollback takes it back whatever state the shard is in.
func (p *planner) mayOpen(decision shard.Decision) bool {
	return p.Goal.Undo || decision.Action.Acts() || decision.Action == shard.Nothing || decision.Action == shard.CoolDown
}

// proposeAsFirst makes the first shard that can move the first wave, until a move has settled which that is.
func (p *planner) proposeAsFirst(name shard.Name) {
	if p.firstIsUndecided() {
		p.first = name
	}
}

func (p *planner) offerReplacement(c candidate, decision shard.Decision) {
	waitsFor := c.budgetWaitsFor
	if p.operatorRestarts(c.group, decision) {
		// The operator would sit on the release, and carry it out long after the interlocks were checked.
		waitsFor = c.undrainable
	}
	if waitsFor != "" {
		p.wait(waitsFor)
		return
	}
	p.offer(p.replaceMove(c.name, decision))
}

// operatorRestarts reports whether a tablet is restarted by a release. The operator drains neither a shard with a tablet down
// nor a primary that has no successor, so such pods are evicted.
func (t tier) operatorRestarts(g *group, decision shard.Decision) bool {
	healthyReplica := decision.Action == shard.Restart && decision.Tablet.Type != shard.Primary
	someSkipped := slices.ContainsFunc(g.pods, func(pod shard.Pod) bool { return pod.Skipped })
	return t.hasOperator() && healthyReplica && !someSkipped
}

// needsBudget reports whether a decision leads to an eviction, which a disruption budget may refuse.
func (t tier) needsBudget(g *group, decision shard.Decision) bool {
	settledAndOpen := g.settling == "" && !g.unopened()
	return settledAndOpen && decision.Action.Restarts() && !t.operatorRestarts(g, decision) && !t.spec.IgnoreDisruptionBudgets
}
