package workflows

import (
	"errors"
	"fmt"
	"slices"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func (r *root) decideApprove(control rollout.Control) (ruling, error) {
	if control.Cluster != "" && r.cluster(control.Cluster) == nil {
		return ruling{}, r.noSuchCluster(control.Cluster)
	}
	if r.Back != nil {
		return ruling{}, errors.New("the rollout is rolling back, which waits for no approval")
	}
	var waiting []*holdRun
	var names []string
	for _, run := range r.openHolds() {
		hold := *run.Shown
		if hold.Approval != "" && (control.Approval == "" || control.Approval == hold.Approval) &&
			(control.Cluster == "" || control.Cluster == hold.Cluster) {
			waiting, names = append(waiting, run), append(names, hold.Approval+holdPlace(hold))
		}
	}
	if len(waiting) == 0 {
		return r.decideApproveAhead(control)
	}
	return ruling{"approved " + rollout.Enumerate(names, 5), func() {
		for _, run := range waiting {
			run.Approved = true
		}
	}}, nil
}

// decideApproveAhead accepts an approval before it is awaited, but only where that can mean just one hold.
func (r *root) decideApproveAhead(control rollout.Control) (ruling, error) {
	name := control.Approval
	if name == "" {
		return ruling{}, errors.New("no approval is awaited now; name one to give it ahead of time")
	}
	approvals := approvalsOf(r.Plan)
	i := slices.IndexFunc(approvals, func(a approval) bool { return a.name == name })
	if i < 0 {
		return ruling{}, noSuchApproval(name, approvals)
	}
	key := grant{Approval: name, Cluster: control.Cluster}
	switch found := approvals[i]; {
	case found.repeats:
		return ruling{}, fmt.Errorf("approval %s repeats, so it can be given only while it is awaited", name)
	case !found.ofTier && key.Cluster != "":
		return ruling{}, fmt.Errorf("approval %s belongs to a step, not to a cluster; leave the cluster out", name)
	case found.ofTier && key.Cluster == "" && len(r.Clusters) > 1:
		return ruling{}, fmt.Errorf("approval %s is not awaited now; name a cluster to give it there ahead of time", name)
	case found.ofTier && key.Cluster == "":
		key.Cluster = r.Clusters[0].Cluster.Name
	}
	if slices.Contains(r.Granted, key) {
		return ruling{verdict: name + " is approved already"}, nil
	}
	return ruling{"approved " + name + " ahead of time", func() { r.Granted = append(r.Granted, key) }}, nil
}

type approval struct {
	name            string
	ofTier, repeats bool
}

func approvalsOf(p plan.Plan) []approval {
	var approvals []approval
	add := func(kind approval, holds ...[]plan.Hold) {
		for _, hold := range slices.Concat(holds...) {
			if kind.name = hold.Approval; kind.name != "" {
				approvals = append(approvals, kind)
			}
		}
	}
	for _, step := range p.Steps {
		add(approval{}, step.Before, step.After)
	}
	for _, tier := range p.Tiers {
		add(approval{ofTier: true}, tier.Before, tier.AfterFirstWave, tier.After)
		add(approval{ofTier: true, repeats: true}, tier.BetweenUnits, tier.BetweenWaves)
	}
	return approvals
}

func noSuchApproval(name string, approvals []approval) error {
	if len(approvals) == 0 {
		return errors.New("the plan has no approvals")
	}
	names := make([]string, len(approvals))
	for i, a := range approvals {
		names[i] = a.name
	}
	return fmt.Errorf("the plan has no approval %q; it has %s", name, rollout.Enumerate(names, 10))
}
