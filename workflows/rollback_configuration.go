package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// restoreConfiguration restores the supporting objects of a cluster's tiers before any tier's pods are rolled back.
// Pods read their configuration when they start, and the tier that restarts them often comes after the one that has it.
// It stops where the rollback will: at an irreversible tier.
func (r *rollback) restoreConfiguration(ctx workflow.Context, cluster *clusterRun, tiers []*tierRun, goals []rollout.Goal) bool {
	for _, tier := range configurationFirst(&r.state.planRun, tiers, goals) {
		at := scope{cluster, tier}
		traits := r.state.spec(tier).Traits()
		if traits.MayBeIrreversible {
			why, answered := r.askIrreversible(ctx, at)
			if !answered {
				return false
			}
			if why != "" {
				return true
			}
		}
		// A tier's own rollback begins with its configuration.
		rollingBack := tier.Goal == rollout.Goal{Undo: true}
		if !traits.HasConfiguration || rollingBack {
			continue
		}
		aimBack(tier, configurationGoal())
		if !r.tiers.reach(ctx, at) {
			return false
		}
	}
	return true
}

func configurationGoal() rollout.Goal { return rollout.Goal{Undo: true, Configuration: true} }

// configurationFirst lists, last first, the tiers to visit before the ordinary rollback. The list ends at the earliest tier
// whose configuration is still to be restored. It is empty if that tier is the next to be undone anyway.
func configurationFirst(run *planRun, tiers []*tierRun, goals []rollout.Goal) []*tierRun {
	var toUndo []*tierRun
	needed := 0
	for i, tier := range slices.Backward(tiers) {
		if !goals[i].Undo {
			break
		}
		if !tier.mayCarryChange() {
			continue
		}
		if run.spec(tier).Irreversible || tier.Irreversible != "" {
			break
		}
		toUndo = append(toUndo, tier)
		restored := tier.Goal.Configuration && tier.Reached
		if len(toUndo) > 1 && run.spec(tier).Traits().HasConfiguration && !restored {
			needed = len(toUndo)
		}
	}
	return toUndo[:needed]
}

// askIrreversible asks a tier's kind whether the rollback will stop short of it. With no answer the rollout halts.
func (r *rollback) askIrreversible(ctx workflow.Context, at scope) (why string, answered bool) {
	request := r.state.request(at)
	request.Goal = configurationGoal()
	request.Memo = at.tier.Cursor.Memo
	why, err := execute[string](ctx, call{
		activity: rollout.ActivityIrreversible,
		summary:  fmt.Sprintf("Ask whether %s in %s can be undone", request.Tier.Name, request.Cluster.Name),
		cluster:  request.Cluster,
		attempts: attemptsFor(request.Tier.Timeout()),
	}, request)
	if err != nil && ctx.Err() == nil {
		r.steering.fail(ctx, at, rollout.Failure{Cause: "could not find out whether it can be undone: " + err.Error()})
	}
	return why, err == nil
}

// leaveRestored reports the tiers whose configuration was restored before a later tier turned out to be irreversible.
func (r *rollback) leaveRestored(cluster *clusterRun, tiers []*tierRun) {
	for _, tier := range tiers {
		if tier.Goal.Configuration {
			r.state.leave(scope{cluster, tier}, "its supporting objects had been restored before a later tier became irreversible")
		}
	}
}
