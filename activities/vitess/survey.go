package vitess

import (
	"context"
	"fmt"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// Survey compares the Vitess cluster with the goal.
func (k *Kind) Survey(ctx context.Context, request rollout.Request) (rollout.Survey, error) {
	c, err := k.connect(ctx, request, *request.Tier.Vitess)
	if err != nil {
		return rollout.Survey{}, err
	}
	p, err := survey(ctx, c)
	if err == nil && p.needsLiveState {
		p, err = surveyLive(ctx, c)
	}
	if err != nil {
		return rollout.Survey{}, err
	}
	return p.result(), nil
}

// surveyLive is survey, from caches that are as fresh as the API server.
func surveyLive(ctx context.Context, c connection) (*planner, error) {
	if err := c.source().refresh(ctx); err != nil {
		return nil, err
	}
	return survey(ctx, c)
}

// survey reads the cluster, follows the moves in flight, and returns a planner that has decided what comes next.
func survey(ctx context.Context, c connection) (*planner, error) {
	snap, err := c.source().read(ctx)
	if err != nil {
		return nil, err
	}
	remembered, err := rollout.Unpack[memo](c.Memo)
	if err != nil {
		return nil, err
	}
	p := newPlanner(c.tier, snap, remembered)
	reader := surveyor{tier: c.tier, snap: snap, cluster: c.cluster, assessor: c.assessor(snap.gatePods), session: c.topology.session}

	flights, err := rollout.Follow[detail](c.Flights)
	if err != nil {
		return nil, err
	}
	reports, err := reader.followAll(ctx, flights)
	if err != nil {
		return nil, err
	}
	for i, f := range flights {
		p.noteFlight(f, reports[i])
	}
	if c.Goal.Undo {
		if p.survey.Irreversible, err = c.mysql().irreversible(ctx, snap); err != nil {
			return nil, err
		}
	}
	return p, decide(ctx, p, reader)
}

// shardReader answers a planner's questions.
type shardReader interface {
	// candidates assesses the shards whose turn it may be.
	candidates(ctx context.Context, groups []*group) ([]candidate, error)
	// firstUnhealthy returns a shard that has trouble, or nil.
	firstUnhealthy(ctx context.Context) (*assessment, error)
}

// decide runs a planner, and reads for it only the shards that it asks about. With hundreds of shards, reading all in each
// survey would swamp vtctld.
func decide(ctx context.Context, p *planner, reader shardReader) error {
	switch p.advance() {
	case whichShardsMayMove:
		for batch := p.nextBatch(); len(batch) > 0; batch = p.nextBatch() {
			candidates, err := reader.candidates(ctx, batch)
			if err != nil {
				return err
			}
			p.offerShards(candidates)
		}
		p.nameDueWave()
	case mayGatesRoll, isTierHealthy:
		unhealthy, err := reader.firstUnhealthy(ctx)
		if err != nil {
			return err
		}
		p.noteHealth(unhealthy)
	case unanswerable:
		return p.snap.vtctldOutage
	case noQuestion:
	}
	return nil
}

// surveyor fetches what a follower or a planner needs beyond the snapshot.
type surveyor struct {
	tier     tier
	snap     *snapshot
	cluster  *kube.Cluster
	assessor assessor
	session  *session
}

func (s surveyor) followAll(ctx context.Context, flights []flight) ([]report, error) {
	reports := make([]report, len(flights))
	var reads contain.Group
	reads.SetLimit(readsAtOnce)
	for i, f := range flights {
		reads.Go(func() (err error) {
			reports[i], err = s.follow(ctx, f)
			return err
		})
	}
	return reports, reads.Wait()
}

// follow judges a move from the snapshot alone if that is enough, and else once more with its shard assessed.
func (s surveyor) follow(ctx context.Context, f flight) (report, error) {
	judge := follower{tier: s.tier, snap: s.snap, flight: f}
	r := judge.follow()
	if r.needsShard {
		a, err := s.assessFlight(ctx, f)
		judge.asked = true
		judge.health = a
		r = judge.follow()
		if r.needsShard {
			return report{}, err
		}
	}
	switch {
	case r.hopelessPod != nil:
		r.Failure = s.cluster.Explain(ctx, r.hopelessPod)
	case r.overduePod != nil:
		r.Failure = s.cluster.ExplainOverdue(ctx, r.overduePod, f.TimeAllowed(s.tier.Tier))
	}
	return r, nil
}

// assessFlight assesses the shard of a move. For a reparent it adds what only the session knows.
func (s surveyor) assessFlight(ctx context.Context, f flight) (*assessment, error) {
	a, err := s.assessor.assess(ctx, s.snap.group(f.Own.Shard), shardMaxAge)
	if err != nil {
		return nil, err
	}
	if !f.Own.Act.reparents() {
		return &a, nil
	}
	switch stateOfReparent(f, a.Shard) {
	case tookEffect:
		s.assessor.timeFault(&a)
	case cameToNothing:
		// The attempt may yet be running, or may have made the gates buffer and so have begun their cooldown.
		a.rules.Disturbed = s.session.firstSeen(fmt.Sprint("attempt ", s.tier.Owner.ID, f.ID, f.Own.Attempt))
		s.session.noteDisturbance(a.Name, a.rules.Disturbed)
	case cutOff, outOfAttempts:
	}
	return &a, nil
}

func (s surveyor) candidates(ctx context.Context, groups []*group) ([]candidate, error) {
	assessments, err := s.assessor.assessAll(ctx, groups, shardMaxAge)
	if err != nil {
		return nil, err
	}
	candidates := make([]candidate, len(groups))
	for i, g := range groups {
		c := candidate{group: g, health: assessments[i]}
		decision := c.health.next()
		c.stuckFor = s.session.lasted("stuck "+g.name.String(), decision.Action == shard.Wait || g.settling != "")
		s.assessor.timeFault(&c.health)
		if s.tier.needsBudget(g, decision) {
			budgets, err := s.cluster.Budgets(ctx, s.tier.namespace)
			if err != nil {
				return nil, err
			}
			c.budgetWaitsFor = budgets.For(s.snap.tabletPods[decision.Tablet.Pod.Name]).WaitsFor
		}
		candidates[i] = c
	}
	return candidates, nil
}

// firstUnhealthy goes by older answers for the shards that are well, and confirms any trouble with a recent one.
func (s surveyor) firstUnhealthy(ctx context.Context) (*assessment, error) {
	all, err := s.assessor.assessAll(ctx, s.snap.groups, keyspaceMaxAge)
	if err != nil {
		return nil, err
	}
	for i, earlier := range all {
		if earlier.Trouble() == "" {
			continue
		}
		a, err := s.assessor.assess(ctx, s.snap.groups[i], shardMaxAge)
		if err != nil {
			return nil, err
		}
		if a.Trouble() != "" {
			s.assessor.timeFault(&a)
			return &a, nil
		}
	}
	return nil, nil
}
