package workflows

import (
	"errors"
	"fmt"
	"slices"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// approve passes every awaited approval that the control matches. If there is none, it gives one ahead of time.
func (c *controls) approve(control rollout.Control) (decision, error) {
	if control.Cluster != "" && c.state.cluster(control.Cluster) == nil {
		return decision{}, noSuchCluster(&c.state.planRun, control.Cluster)
	}
	if c.state.Back != nil {
		return decision{}, errors.New("the rollout is rolling back, which waits for no approval")
	}
	awaited := where(c.state.openHolds(), func(run *holdRun) bool { return approves(control, *run.Shown) })
	if len(awaited) == 0 {
		return c.approveAhead(control)
	}
	var names []string
	for _, run := range awaited {
		names = append(names, run.Shown.Approval+holdLocation(*run.Shown))
	}
	return decision{"approved " + rollout.Enumerate(names, 5), func() {
		for _, run := range awaited {
			run.Approved = true
		}
	}}, nil
}

// approves reports whether a control matches a hold. A field that the control leaves out matches any.
func approves(control rollout.Control, hold rollout.HoldStatus) bool {
	nameMatches := control.Approval == "" || control.Approval == hold.Approval
	clusterMatches := control.Cluster == "" || control.Cluster == hold.Cluster
	return hold.Approval != "" && nameMatches && clusterMatches
}

// approveAhead accepts an approval before it is awaited, but only where that can mean just one hold.
func (c *controls) approveAhead(control rollout.Control) (decision, error) {
	state, name := c.state, control.Approval
	if name == "" {
		return decision{}, errors.New("no approval is awaited now; name one to give it ahead of time")
	}
	found, err := findApproval(state.Plan, name)
	given := grant{Approval: name, Cluster: control.Cluster}
	switch {
	case err != nil:
		return decision{}, err
	case found.repeats:
		return decision{}, fmt.Errorf("approval %s repeats, so it can be given only while it is awaited", name)
	case !found.ofTier && given.Cluster != "":
		return decision{}, fmt.Errorf("approval %s belongs to a step, not to a cluster; leave the cluster out", name)
	case found.ofTier && given.Cluster == "" && len(state.Clusters) > 1:
		return decision{}, fmt.Errorf("approval %s is not awaited now; name a cluster to give it there ahead of time", name)
	case found.ofTier && given.Cluster == "":
		given.Cluster = state.Clusters[0].name()
	}
	if slices.Contains(state.Granted, given) {
		return decision{verdict: name + " is approved already"}, nil
	}
	return decision{"approved " + name + " ahead of time", func() { state.Granted = append(state.Granted, given) }}, nil
}

// plannedApproval is an approval as the plan has it.
type plannedApproval struct {
	name string
	// ofTier says that it is given in each cluster, and repeats that it may be awaited there more than once.
	ofTier, repeats bool
}

// findApproval returns the plan's approval of a name, or an error that lists those that it has.
func findApproval(p plan.Plan, name string) (plannedApproval, error) {
	var names []string
	for _, approval := range approvalsOf(p) {
		if approval.name == name {
			return approval, nil
		}
		names = append(names, approval.name)
	}
	if len(names) == 0 {
		return plannedApproval{}, errors.New("the plan has no approvals")
	}
	return plannedApproval{}, fmt.Errorf("the plan has no approval %q; it has %s", name, rollout.Enumerate(names, 10))
}

func approvalsOf(p plan.Plan) []plannedApproval {
	var approvals []plannedApproval
	add := func(approval plannedApproval, lists ...[]plan.Hold) {
		for _, hold := range slices.Concat(lists...) {
			if hold.Approval != "" {
				approval.name = hold.Approval
				approvals = append(approvals, approval)
			}
		}
	}
	for _, step := range p.Steps {
		add(plannedApproval{}, step.Before, step.After)
	}
	for _, tier := range p.Tiers {
		add(plannedApproval{ofTier: true}, tier.Before, tier.AfterFirstWave, tier.After)
		add(plannedApproval{ofTier: true, repeats: true}, tier.BetweenUnits, tier.BetweenWaves)
	}
	return approvals
}
