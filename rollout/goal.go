package rollout

import (
	"slices"

	"stagger.dev/stagger/config/plan"
)

// Goal is the state that a tier is led to. The zero value is the plan's change, rolled fully.
type Goal struct {
	// Undo is the state before the rollout, as the rollback record has it.
	Undo bool `json:"undo,omitempty"`
	// Configuration limits Undo to the supporting objects of manifests, and restarts no pod. A kind that has none is only
	// asked whether it is irreversible.
	Configuration bool `json:"configuration,omitempty"`
	// Capacity and Traffic stop a Canary tier part of the way. The tier may come to them from any state, a promoted one
	// included. Traffic is zero if the step gives none.
	Capacity plan.Shares `json:"capacity,omitzero"`
	Traffic  plan.Shares `json:"traffic,omitzero"`
	// Withdraw says that a Canary tier has been stopped short of the goal, and may be led on to it later. Its cleanup gives
	// the contender's share back for a halt, and a monitoring survey asks only whether the contender's pods work.
	Withdraw bool `json:"withdraw,omitempty"`
	// Withhold, if set, is the whole goal: that no pod is replaced, whoever writes the templates. No cleanup follows it.
	Withhold Withholding `json:"withhold,omitempty"`
}

// Withholding is an occasion for withholding a tier.
type Withholding string

// The occasions.
const (
	// Ahead is for a change or a revert that may come at any time, so it waits for no window.
	Ahead Withholding = "ahead"
	// BeforeCommand is reached only in a window and outside a freeze, since the user's command follows it.
	BeforeCommand Withholding = "beforeCommand"
	// AfterCommand withholds again whatever that command has released.
	AfterCommand Withholding = "afterCommand"
)

// Partial reports whether the goal stops a canary part of the way.
func (g Goal) Partial() bool { return g.Capacity != plan.Shares{} }

// RouteStep is a step of the plan with its clusters resolved.
type RouteStep struct {
	plan.Step
	// Adds names the clusters that this step is the first to reach.
	Adds []string `json:"adds,omitempty"`
}

// Route is the steps of a rollout, in order. A plan without steps has one, which has no name.
type Route []RouteStep

// Goals gives the goal of each of a cluster's tiers at the end of a step. A tier that is still untouched then has the
// goal Undo, as all have at step -1. The result depends only on the plan, so it serves both directions.
func (r Route) Goals(step int, cluster string, tiers []plan.Tier) []Goal {
	canary := r.canaryGoal(step, cluster)
	untouched := canary.Undo
	goals := make([]Goal, len(tiers))
	for i, tier := range tiers {
		switch {
		case untouched:
			goals[i] = Goal{Undo: true}
		case tier.Traits().TakesShares:
			goals[i] = canary
			untouched = canary.Partial()
		}
	}
	return goals
}

// canaryGoal is the furthest goal that any step since the cluster's first has set, so that none moves it backwards.
func (r Route) canaryGoal(step int, cluster string) Goal {
	goal := Goal{Undo: true}
	for _, taken := range r[:step+1].reaching(cluster) {
		if taken.Capacity == nil {
			return Goal{}
		}
		next := Goal{Capacity: *taken.Capacity}
		if taken.Traffic != nil {
			next.Traffic = *taken.Traffic
		}
		if goal.Undo || !next.behind(goal) {
			goal = next
		}
	}
	return goal
}

// reaching returns the steps that a cluster takes part in: the one that adds it, and all after that.
func (r Route) reaching(cluster string) Route {
	if i := slices.IndexFunc(r, func(step RouteStep) bool { return slices.Contains(step.Adds, cluster) }); i >= 0 {
		return r[i:]
	}
	return nil
}

// behind reports whether the goal gives the contender less capacity than another, or a smaller part of the traffic.
func (g Goal) behind(other Goal) bool {
	lessCapacity := g.Capacity.Contender < other.Capacity.Contender
	if g.Traffic == (plan.Shares{}) || other.Traffic == (plan.Shares{}) {
		return lessCapacity
	}
	lessTraffic := g.Traffic.Contender*other.Traffic.Incumbent < other.Traffic.Contender*g.Traffic.Incumbent
	return lessCapacity || lessTraffic
}

// Checks lists the checks of the steps that a cluster takes part in.
func (r Route) Checks(cluster string) []plan.Check {
	var checks []plan.Check
	for _, step := range r.reaching(cluster) {
		checks = append(checks, ChecksIn(step.Before, step.During, step.After)...)
	}
	return checks
}

// ChecksIn lists the checks among holds.
func ChecksIn(holds ...[]plan.Hold) []plan.Check {
	var checks []plan.Check
	for _, hold := range slices.Concat(holds...) {
		if hold.Check != nil {
			checks = append(checks, *hold.Check)
		}
	}
	return checks
}

// SameCluster is the problem of a cluster whose identity another name has too.
func SameCluster(other string) string {
	return "it is the same cluster as " + other + ", and would be rolled twice; name it once"
}
