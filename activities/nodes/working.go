package nodes

import (
	"context"
	"slices"
	"time"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/fitness"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// measure returns the standard that a group's due nodes set for their successors.
func (s *session) measure(ctx context.Context, g *group) (*fitness.Standard, error) {
	var samples []fitness.Sample
	for _, u := range g.units {
		if u.Node == nil || !u.due || hasHadAction(u.Member) {
			continue
		}
		sample, err := s.sample(ctx, u.Member)
		if err != nil {
			return nil, err
		}
		samples = append(samples, sample)
	}
	daemonSets, err := s.cluster.DaemonSets("").ByName(ctx)
	standard := fitness.Measure(samples, s.now)
	if standard != nil && !g.Mode.KeepsNode() {
		standard.DropPatchyAgents(samples, daemonSets, s.now)
	}
	return standard, err
}

// examine reads what a group's nodes and their pods say of its members.
func (s *session) examine(ctx context.Context, g *group) (err error) {
	if g.flaws, err = s.findFlaws(ctx, g); err != nil || !g.Mode.FollowsDemand() {
		return err
	}
	g.unused, err = s.findUnused(ctx, g)
	return err
}

// findUnused lists the members whose nodes have joined within a boot's time, and have no pod but their own.
func (s *session) findUnused(ctx context.Context, g *group) (unused []string, err error) {
	const longestBoot = 10 * time.Minute
	for _, member := range g.Members {
		if member.Node == nil || s.now.Sub(member.Node.CreationTimestamp.Time) > longestBoot {
			continue
		}
		sample, err := s.sample(ctx, member)
		if err != nil {
			return nil, err
		}
		if sample.Unused() {
			unused = append(unused, member.ID)
		}
	}
	return unused, nil
}

// findFlaws holds a group's new nodes to its standard. It returns the flaws by member.
func (s *session) findFlaws(ctx context.Context, g *group) (map[string]fitness.Flaw, error) {
	if g.baseline == nil || g.baseline.Standard == nil {
		return nil, nil
	}
	daemonSets, err := s.cluster.DaemonSets("").ByName(ctx)
	if err != nil {
		return nil, err
	}
	inspector := fitness.NewInspector(g.baseline.Standard, daemonSets, s.now)
	flaws := map[string]fitness.Flaw{}
	for _, member := range g.Members {
		if !s.judges(member) || !g.heldToStandard(member) {
			continue
		}
		sample, err := s.sample(ctx, member)
		if err != nil {
			return nil, err
		}
		flaws[member.ID] = inspector.Inspect(sample)
	}
	return flaws, nil
}

// heldToStandard reports whether a member is a successor whose node is Ready. That goes for one that was up to date before
// the rollout too, since it may be the broken work of an earlier one. But the nodes that stay differ among themselves, so of
// those only the ones that have had the action are judged.
func (g *group) heldToStandard(member pool.Member) bool {
	switch {
	case !kube.NodeReady(member.Node), member.Leaving:
		return false
	case g.Mode.KeepsNode():
		return !g.baseline.Has(member.ID) || hasHadAction(member)
	}
	ofOldPool := g.Mode.SpansTwoPools() && member.Outdated && !g.baseline.Has(member.ID)
	return !g.baseline.WasOutdated(member.ID) && !ofOldPool
}

// hasHadAction reports whether a member's node was cordoned as another member, and has not been handed back.
func hasHadAction(member pool.Member) bool {
	m := markOn(member.Node)
	return m != nil && m.Member != member.ID
}

func (s *session) sample(ctx context.Context, member pool.Member) (fitness.Sample, error) {
	pods, err := s.cluster.Pods("").OnNode(ctx, member.Node.Name)
	sample := fitness.Sample{Node: member.Node, Pods: pods}
	if m := markOn(member.Node); m != nil {
		sample.Earlier = m.Agents
		sample.Rebooted = m.Boot != member.Node.Status.NodeInfo.BootID
	}
	return sample, err
}

// addEvidence adds to the failure of a node the events and the logs of the agent that it is about.
func (s *session) addEvidence(ctx context.Context, failure *rollout.Failure) {
	_, u := s.unitOn(failure.Object)
	if u != nil && u.flaw.Agent != nil {
		failure.Evidence = slices.Concat(failure.Evidence, s.cluster.Explain(ctx, u.flaw.Agent).Evidence)
	}
}
