package vitess

import (
	"cmp"
	"context"
	"slices"
	"time"

	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

const (
	// electionGrace lets somebody else's reparent pass through its moment with two primaries.
	electionGrace = 3 * time.Second
	// hiccup is how long a half-rolled shard that is unhealthy keeps its place among the shards at work.
	hiccup = 30 * time.Second
)

func (s *surveyor) atWork(g *group) bool {
	return slices.ContainsFunc(s.flying, func(d detail) bool { return d.Shard == g.name })
}

// queue lists the shards that have work and no move in flight: first those with a broken pod, if the change may have
// broken it, then those that run two versions, then those that are open.
func (s *surveyor) queue() []*group {
	var broken, halfRolled, open, sealed []*group
	for _, g := range s.in.groups {
		switch {
		case !g.hasWork() || s.atWork(g):
		case s.Goal.Undo && slices.ContainsFunc(g.pods, func(p shard.Pod) bool { return p.Down != "" }):
			broken = append(broken, g)
		case g.halfRolled():
			halfRolled = append(halfRolled, g)
		case !g.sealed():
			open = append(open, g)
		default:
			sealed = append(sealed, g)
		}
	}
	return slices.Concat(broken, halfRolled, open, sealed)
}

func (s *surveyor) firstShard() shard.Name {
	if s.Goal.Undo {
		return shard.Name{}
	}
	if s.in.group(s.memo.First) != nil {
		return s.memo.First
	}
	if i := slices.IndexFunc(s.in.groups, s.atWork); i >= 0 {
		return s.in.groups[i].name
	}
	if queue := s.queue(); len(queue) > 0 {
		return queue[0].name
	}
	return shard.Name{}
}

func (s *surveyor) rollTablets(ctx context.Context) (bool, error) {
	queue := s.queue()
	working := slices.DeleteFunc(slices.Clone(s.in.groups), func(g *group) bool { return !s.atWork(g) })
	if len(queue)+len(working) == 0 {
		return false, nil
	}
	if s.in.unreached != nil {
		return true, s.in.unreached
	}
	// A shard that only settles may turn out to need nothing.
	if slices.ContainsFunc(queue, func(g *group) bool { return g.settling == "" }) && s.holdGates() {
		return true, nil
	}
	room := s.maxShards()
	switch first := s.in.group(s.first); {
	case s.Goal.Undo:
	case s.first != s.memo.First:
		room = 1
	case first.hasWork() || s.atWork(first):
		room, queue = 1, slices.DeleteFunc(queue, func(g *group) bool { return g != first })
	}
	err := s.offerShards(ctx, queue, room-len(working))
	s.survey.Due = s.waveOf(slices.Concat(working, queue)[0].name)
	if len(s.survey.Moves) > 0 {
		s.survey.Due = s.survey.Moves[0].Wave
	}
	return true, err
}

// offerShards reads no more shards than it takes to fill the room. One that is unhealthy takes none: it waits alone.
func (s *surveyor) offerShards(ctx context.Context, queue []*group, room int) error {
	for room > 0 && len(queue) > 0 {
		batch := queue[:min(room, len(queue))]
		queue = queue[len(batch):]
		assessments, err := s.assessAll(ctx, batch, s.in.gatePods, lately)
		if err != nil {
			return err
		}
		for i, g := range batch {
			takesRoom, err := s.offerShard(ctx, g, assessments[i])
			if err != nil {
				return err
			}
			if takesRoom {
				room--
			}
		}
	}
	return nil
}

func (s *surveyor) offerShard(ctx context.Context, g *group, a assessment) (takesRoom bool, err error) {
	decision := a.next()
	stuck := s.session.lasted("stuck "+g.name.String(), decision.Action == shard.Wait || g.settling != "")
	failure := s.primaryFailure(a)
	switch {
	case g.settling != "":
		s.wait(g.settling, false)
		return stuck < hiccup, nil
	case g.sealed() && (s.Goal.Undo || decision.Action.Acts() || decision.Action == shard.Nothing || decision.Action == shard.CoolDown):
		s.lead(g)
		s.offer(s.openMove(g))
	case a.PrimaryFault() != "":
		s.survey.Failure = cmp.Or(s.survey.Failure, failure)
		s.wait(a.Trouble(), false)
	case decision.Action == shard.Halt:
		s.survey.Failure = cmp.Or(s.survey.Failure, rollout.Fail("shard "+g.name.String(), "%s", decision.Reason))
	case !decision.Action.Acts():
		s.wait(decision.Reason, decision.Action != shard.Wait)
		return decision.Action == shard.CoolDown || decision.Action == shard.Wait && g.halfRolled() && stuck < hiccup, nil
	case decision.Action == shard.Reparent:
		s.lead(g)
		s.offer(s.reparentMove(a, decision))
	default:
		s.lead(g)
		return true, s.offerReplace(ctx, g, decision)
	}
	return true, nil
}

// lead makes the first shard that can move the first wave, until a move has settled which that is.
func (s *surveyor) lead(g *group) {
	if !s.Goal.Undo && s.first != s.memo.First {
		s.first = g.name
	}
}

func (s *surveyor) offerReplace(ctx context.Context, g *group, decision shard.Decision) error {
	move := s.replaceMove(g.name, decision)
	var waitsFor string
	if s.releases(g, decision) {
		// The operator would sit on the release, and carry it out long after the interlocks were checked.
		waitsFor = g.undrainable
	} else if !s.spec.IgnoreDisruptionBudgets {
		budgets, err := s.cluster.Budgets(ctx, s.namespace)
		if err != nil {
			return err
		}
		waitsFor = budgets.For(s.in.tabletPods[move.Unit]).WaitsFor
	}
	if waitsFor != "" {
		s.wait(waitsFor, false)
	} else {
		s.offer(move)
	}
	return nil
}

// releases reports whether the operator is to restart a tablet. It drains neither a shard with a tablet down nor a
// primary that has no successor, so such pods are evicted.
func (t *tier) releases(g *group, decision shard.Decision) bool {
	return t.hasOperator() && decision.Action == shard.Restart && decision.Tablet.Type != shard.Primary &&
		!slices.ContainsFunc(g.pods, func(pod shard.Pod) bool { return pod.Skipped })
}

// primaryFailure halts for a shard that has no primary, or several, once that has lasted.
func (t *tier) primaryFailure(a assessment) *rollout.Failure {
	fault := a.PrimaryFault()
	if t.session.lasted("election "+a.Name.String(), fault != "") < electionGrace {
		return nil
	}
	return rollout.Fail("shard "+a.Name.String(), "%s", fault)
}
