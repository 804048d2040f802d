package vitess

import (
	"slices"

	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// maxNotes keeps a survey small in a Vitess cluster with much that is left alone.
const maxNotes = 20

// planner decides what comes next. It does no I/O: where it needs the health of shards, it returns a question, and its
// caller comes back with the answer.
type planner struct {
	tier
	snap   *snapshot
	memo   memo
	survey rollout.Survey
	// flying has the moves in flight that this survey does not end.
	flying []detail
	// first is the shard of the first wave, which may still change until the memo has it.
	first shard.Name
	// needsLiveState says that the survey draws a conclusion from something's absence, which a cache that lags would fake.
	needsLiveState bool

	question question
	// turn is set with the question whichShardsMayMove.
	turn turn
}

// question is what a planner has to know of the shards before it can decide.
type question int

const (
	noQuestion question = iota
	// whichShardsMayMove is answered batch by batch, through nextBatch and offerShards.
	whichShardsMayMove
	// mayGatesRoll and isTierHealthy both ask whether every shard is healthy, and are answered through noteHealth.
	mayGatesRoll
	isTierHealthy
	// unanswerable stands for any question while vtctld is known to be out of reach.
	unanswerable
)

func newPlanner(t tier, snap *snapshot, remembered memo) *planner {
	remembered.Begun = remembered.Begun || len(t.Flights) > 0 || len(snap.change) > 0 || snap.hasPendingChange()
	return &planner{tier: t, snap: snap, memo: remembered}
}

// noteFlight takes a follower's report into the survey and the memo.
func (p *planner) noteFlight(f flight, r report) {
	p.survey.Progress = append(p.survey.Progress, r.Progress)
	p.needsLiveState = p.needsLiveState || r.needsLiveState
	if r.InFlight() {
		p.flying = append(p.flying, f.Own)
		p.survey.Recheck = pollInterval
	}
	if r.Untouched || r.Dropped || f.ForEarlierGoal {
		return
	}
	if f.Own.Act == actHandshake && r.Done {
		if p.memo.Handshakes == nil {
			p.memo.Handshakes = map[string]int64{}
		}
		p.memo.Handshakes[f.Own.Name] = f.Own.Generation
	}
	// The first disruption settles which shard is the first wave. A replacement with a further stage may yet be dropped.
	replacing := f.Own.Act == actReplace && r.Next == nil
	disrupting := replacing || f.Own.Act == actReparent
	if disrupting && !p.Goal.Undo && p.snap.group(p.memo.First) == nil {
		p.memo.First = f.Own.Shard
	}
}

// A phase offers its moves, says what it waits for, or leaves a question. It reports whether it has anything left to do.
type phase func() (busy bool)

// phases lists the phases in their order. A change that reaches a gate or VTOrc only by way of the tablets is rolled after
// them in either order. The handshakes do nothing without the operator.
func (p *planner) phases() []phase {
	phases := []phase{p.makeChange, p.handshake(keyspaces)}
	if p.gatesFirst() {
		phases = append(phases, p.handshake(cells), p.rollEarlyGates, p.rollEarlyControl)
	}
	return append(phases, p.rollTablets, p.handshake(shards), p.rollControl, p.handshake(cells), p.rollGates, p.finish)
}

// advance runs the first phase that is not complete. No later one is even looked at, which is what keeps tablets and gates apart.
func (p *planner) advance() question {
	p.first = p.firstShard()
	p.survey.Failure = p.snap.failure
	if p.survey.Failure != nil || p.survey.Irreversible != "" {
		return noQuestion
	}
	for _, run := range p.phases() {
		if run() {
			break
		}
	}
	return p.question
}

// result returns the survey, once any question has been answered.
func (p *planner) result() rollout.Survey {
	result := p.survey
	result.Waves = p.waves()
	result.Memo = rollout.Pack(p.memo)
	result.Notes = p.snap.notes[:min(len(p.snap.notes), maxNotes)]
	return result
}

// makeChange writes to the VitessCluster, and waits for whatever blocks the whole tier.
func (p *planner) makeChange() bool {
	blocker := p.snap.blocker
	changeIsDue := len(p.snap.change) > 0
	// Of all that blocks the tier, only a wait for people comes before the change.
	comesFirst := blocker != nil && blocker.Patient
	switch {
	case p.flies(actChange):
	case changeIsDue && !comesFirst:
		p.offer(p.changeMove())
	case blocker != nil:
		p.survey.Blocker = blocker
		p.survey.Recheck = slowPollInterval
	default:
		return false
	}
	return true
}

// handshake returns the phase that makes sure that the operator has handed the change down to a resource. The operator
// reports a generation as observed even if it failed to mark a child, but it removes a release only by applying the parent's
// spec. So the phase releases the keyspaces, which restarts nothing, and at their turn the shards and cells that are not marked.
func (p *planner) handshake(resource string) phase {
	return func() bool {
		if p.flies(actHandshake) {
			return true
		}
		if resource == keyspaces {
			if unsettled := firstUnsettled(p.snap.hierarchy.keyspaces); unsettled != nil {
				p.wait("vitess-operator to update " + unsettled.GetName())
				return true
			}
		}
		if !p.needsHandshake(resource) {
			return false
		}
		p.offer(p.handshakeMove(resource))
		return true
	}
}

func (p *planner) needsHandshake(resource string) bool {
	objects := p.snap.hierarchy.of(resource)
	if len(objects) == 0 || !p.memo.Begun {
		return false
	}
	unconfirmed := p.memo.Handshakes[resource] != p.snap.generation
	switch {
	case resource == keyspaces:
		return unconfirmed || slices.ContainsFunc(objects, isScheduled)
	case p.Goal.Undo:
		// The specs of shards and cells show whether they are back.
		return false
	case resource == cells:
		// A cell that is marked is released when its gates roll.
		someUnmarked := slices.ContainsFunc(objects, func(cell *custom) bool { return !isScheduled(cell) })
		return unconfirmed && someUnmarked && !p.flies(actRoll)
	}
	return unconfirmed
}

// finish waits until all that was rolled is well.
func (p *planner) finish() bool {
	if len(p.flying) > 0 {
		return true
	}
	for _, c := range slices.Concat(p.snap.control, p.snap.gates) {
		if waitsFor := c.waitsFor(); waitsFor != "" && !c.ignored && !p.Goal.Undo {
			p.wait(waitsFor)
			return true
		}
	}
	switch {
	case p.waitForPods(isDown):
	case p.memo.Begun && !p.Goal.Undo:
		p.question = isTierHealthy
	default:
		// With nothing rolled, or a rollback that left some shard as it found it, Vitess's own health is not ours to judge.
		p.complete()
	}
	return true
}

func (p *planner) complete() {
	p.survey.Done = true
	p.needsLiveState = true
}

// noteHealth answers the questions mayGatesRoll and isTierHealthy. unhealthy is nil if every shard is healthy.
func (p *planner) noteHealth(unhealthy *assessment) {
	switch {
	case unhealthy != nil && unhealthy.primaryFailure() != nil:
		p.survey.Failure = unhealthy.primaryFailure()
	case unhealthy != nil:
		p.wait(unhealthy.Trouble())
	case p.question == mayGatesRoll:
		p.offerNextGates()
	default:
		p.complete()
	}
}

// waitForPods waits for the first tablet pod that is in the way, and reports whether there is one.
func (p *planner) waitForPods(inTheWay func(shard.Pod) bool) bool {
	for _, g := range p.snap.groups {
		for _, pod := range g.pods {
			if !pod.Skipped && inTheWay(pod) {
				p.wait(pod.Name + ", which " + pod.Down)
				return true
			}
		}
	}
	return false
}

func (p *planner) offer(move rollout.Move) {
	// A move with no wave would be admitted beside any other.
	if move.Wave != "" || len(p.flying) == 0 {
		p.survey.Moves = append(p.survey.Moves, move)
	}
}

func (p *planner) wait(waitsFor string) { p.block(rollout.Blocker{WaitsFor: waitsFor}) }

// block keeps the first blocker, unless that has no timeout and a later one has.
func (p *planner) block(blocker rollout.Blocker) {
	known := p.survey.Blocker
	morePressing := known != nil && known.Patient && !blocker.Patient
	if known == nil || morePressing {
		p.survey.Blocker = &blocker
	}
	if p.survey.Recheck == 0 {
		p.survey.Recheck = slowPollInterval
	}
}

func (p *planner) flies(wanted act) bool {
	return slices.ContainsFunc(p.flying, func(d detail) bool { return d.Act == wanted })
}
