package plan

import (
	"slices"

	"stagger.dev/stagger/config/strict"
)

// maxWeight is the most that the Gateway API allows for a backend.
const maxWeight = 1_000_000

// validateSteps checks the steps, and that the tiers can do what their capacity and traffic ask for.
func (p *Plan) validateSteps(at strict.Field, approvals unique) {
	if at.Written() && len(p.Steps) == 0 {
		at.Refuse("is empty; leave it out to roll the default cluster")
	}
	hasCanary := slices.ContainsFunc(p.Tiers, func(t Tier) bool { return t.Traits().TakesShares })
	hasRoute := slices.ContainsFunc(p.Tiers, isCanaryWithRoute)
	names := unique{}
	for i, step := range p.Steps {
		at := at.Index(i)
		CheckName(at.Key("name"), step.Name)
		names.add(at.Key("name"), step.Name)
		if i == 0 && len(step.ExtendTo) == 0 {
			at.Key("extendTo").Refuse("the first step must reach a cluster; list names or label selectors")
		}
		checkClusterTerms(at.Key("extendTo"), step.ExtendTo)
		checkPositive(at.Key("maxParallelClusters"), step.MaxParallelClusters)
		step.validateCapacity(at.Key("capacity"), hasCanary, i == len(p.Steps)-1)
		step.validateTraffic(at.Key("traffic"), hasRoute)
		validateHolds(at.Key("before"), step.Before, approvals)
		validateDuring(at.Key("during"), step.During)
		validateHolds(at.Key("after"), step.After, approvals)
	}
}

func isCanaryWithRoute(t Tier) bool {
	return t.Workloads != nil && t.Workloads.Strategy == Canary && t.Workloads.HTTPRoute != ""
}

func (s Step) validateCapacity(at strict.Field, hasCanary, last bool) {
	switch {
	case s.Capacity == nil:
	case !hasCanary:
		at.Refuse("applies to tiers with strategy Canary, and the plan has none")
	case last:
		at.Refuse("the last step rolls its clusters fully, so it has no capacity; add a step after this one")
	default:
		s.Capacity.validate(at, 100)
	}
}

func (s Step) validateTraffic(at strict.Field, hasRoute bool) {
	switch {
	case s.Traffic == nil:
	case s.Capacity == nil:
		at.Refuse("needs capacity in the same step")
	case !hasRoute:
		at.Refuse("needs a Canary tier with an httpRoute; without one, traffic follows capacity")
	case s.Traffic.Incumbent > 0 && s.Capacity.Incumbent == 0:
		at.Key("incumbent").Refuse("sends traffic to a side that has no capacity")
	case s.Traffic.Contender > 0 && s.Capacity.Contender == 0:
		at.Key("contender").Refuse("sends traffic to a side that has no capacity")
	default:
		s.Traffic.validate(at, maxWeight)
	}
}

func (s Shares) validate(at strict.Field, limit int) {
	if s == (Shares{}) {
		at.Refuse("is zero on both sides, so nothing would serve")
	}
	if s.Incumbent < 0 || s.Incumbent > limit {
		at.Key("incumbent").Refuse("must be from 0 to %d", limit)
	}
	if s.Contender < 0 || s.Contender > limit {
		at.Key("contender").Refuse("must be from 0 to %d", limit)
	}
}
