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
func (r *root) restoreConfiguration(ctx workflow.Context, c *clusterRun, tiers []*tierRun, goals []rollout.Goal) bool {
	for _, t := range r.configurationFirst(tiers, goals) {
		at := place{c, t}
		traits := r.spec(t).Traits()
		if traits.MayBeIrreversible {
			if why, known := r.askIrreversible(ctx, at); why != "" || !known {
				return known
			}
		}
		// A tier's own rollback begins with its configuration.
		rollingBack := t.Goal == rollout.Goal{Undo: true}
		if !traits.HasConfiguration || rollingBack {
			continue
		}
		if !t.Goal.Configuration {
			t.Cursor.Skip = nil
			t.aim(configurationGoal())
		}
		if !r.reach(ctx, at) {
			return false
		}
	}
	return true
}

func configurationGoal() rollout.Goal { return rollout.Goal{Undo: true, Configuration: true} }

// configurationFirst lists the tiers that the rollback will undo, last first, down to the earliest whose configuration
// is still to be restored. It lists none if that tier is the next to be undone anyway.
func (r *root) configurationFirst(tiers []*tierRun, goals []rollout.Goal) []*tierRun {
	var due []*tierRun
	needed := 0
	for i, t := range slices.Backward(tiers) {
		untouched := t.Phase == rollout.Pending || t.Phase == rollout.Undone || !t.Cursor.Touched
		if !goals[i].Undo || !untouched && (r.spec(t).Irreversible || t.Irreversible != "") {
			break
		}
		if untouched {
			continue
		}
		restored := t.Goal.Configuration && t.Reached
		if due = append(due, t); len(due) > 1 && r.spec(t).Traits().HasConfiguration && !restored {
			needed = len(due)
		}
	}
	return due[:needed]
}

// askIrreversible asks a tier's kind whether the rollback will stop short of it. With no answer the rollout halts.
func (r *root) askIrreversible(ctx workflow.Context, at place) (why string, known bool) {
	request := r.request(at)
	request.Goal, request.Memo = configurationGoal(), at.tier.Cursor.Memo
	why, err := execute[string](ctx, call{
		activity: rollout.ActivityIrreversible,
		summary:  fmt.Sprintf("Ask whether %s in %s can be undone", request.Tier.Name, request.Cluster.Name),
		cluster:  request.Cluster,
		attempts: attemptsFor(request.Tier.Timeout()),
	}, request)
	if err != nil && ctx.Err() == nil {
		r.fail(ctx, at, rollout.Failure{Cause: "could not find out whether it can be undone: " + err.Error()})
	}
	return why, err == nil
}

// leaveRestored reports the tiers whose configuration was restored before a later tier turned out to be irreversible.
func (r *root) leaveRestored(c *clusterRun, tiers []*tierRun) {
	for _, t := range tiers {
		if t.Goal.Configuration {
			r.leave(place{c, t}, "its supporting objects had been restored before a later tier became irreversible")
		}
	}
}
