package workflows

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// This file says what a rollback would do. It follows rollback.go, from the checkpoint alone, and asks no cluster.

// previewUndo answers the query for what a rollback with a control would do.
func previewUndo(state *rolloutState, control *rollout.Control) (rollout.UndoPreview, error) {
	if control == nil {
		control = &rollout.Control{}
	}
	isClosed := !state.endedAt.IsZero()
	switch {
	case state.TakenOver != "":
		return rollout.UndoPreview{}, errors.New("another run has taken the rollout over, so only the records know what it has changed; " +
			"name a cluster with --cluster")
	case isClosed:
		undo, err := checkpointToUndo(state, control)
		if err != nil {
			return rollout.UndoPreview{}, err
		}
		return previewOf(&undo, *undo.Back, undo.Clusters), nil
	}
	goal, err := rollbackGoalOf(&state.checkpoint, *control)
	if err != nil {
		return rollout.UndoPreview{}, err
	}
	return previewOf(&state.checkpoint, goal, state.Clusters), nil
}

// undoPreview gathers the preview of one rollback.
type undoPreview struct {
	rollout.UndoPreview
	run  *checkpoint
	goal rollbackGoal
}

// previewOf goes through some clusters in the order of a rollback.
func previewOf(c *checkpoint, goal rollbackGoal, clusters []*clusterRun) rollout.UndoPreview {
	p := &undoPreview{UndoPreview: rollout.UndoPreview{Name: c.Owner.Name}, run: c, goal: goal}
	for step := len(c.Route) - 1; step >= beforeAll; step-- {
		for _, cluster := range slices.Backward(clusters) {
			if cluster.Step == step {
				p.addCluster(cluster)
			}
		}
	}
	if goal.ToStep != beforeAll {
		p.Notes = append(p.Notes, "The rollout then pauses at the end of step "+c.Route[goal.ToStep].Name+".")
	}
	if goal.ToStep == beforeAll && slices.ContainsFunc(clusters, func(cluster *clusterRun) bool { return len(cluster.Former) > 0 }) {
		p.Notes = append(p.Notes, "A target that a superseded plan changed too goes straight to what it ran before the first plan.")
	}
	if slices.ContainsFunc(clusters, func(cluster *clusterRun) bool { return cluster.Commanded }) {
		p.Notes = append(p.Notes, commandNote(c, goal))
	}
	return p.UndoPreview
}

// commandNote says who reverts a change that the user's command has made.
func commandNote(c *checkpoint, goal rollbackGoal) string {
	if goal.Command != "" {
		return rollout.CommandProgram(goal.Command) + " runs first in each changed cluster, and the pods follow what it writes. " +
			"The values above hold if it goes back to what ran before this rollout."
	}
	return "A command made the change, and only a command or a person can revert it. Give one after --, as in: " + revertLine(c)
}

// revertLine is the line that rolls back the change of a command.
func revertLine(c *checkpoint) string {
	line := command(rollout.Rollback, c.Owner.Name) + " -- "
	if program := rollout.CommandProgram(c.Plan.Command); program == "helm" {
		return line + "helm rollback RELEASE REVISION"
	}
	return line + "COMMAND"
}

// addCluster adds a cluster's tiers, last first.
func (p *undoPreview) addCluster(cluster *clusterRun) {
	tiers, goals := goalsBack(&p.run.planRun, p.goal.ToStep, cluster)
	whyLeft := ""
	if cluster.Skipped {
		whyLeft = "the cluster is skipped; once this rollback has closed, another reaches it"
	}
	// The zero goal is the whole change. A tier that keeps it stays as it is, and so do those before it.
	for i := len(tiers) - 1; i >= 0 && goals[i] != (rollout.Goal{}); i-- {
		tier, spec := tiers[i], p.run.spec(tiers[i])
		arrived := tier.Phase != rollout.Active && tier.Goal == goals[i]
		if arrived || !hasSomethingToUndo(cluster, tier) {
			continue
		}
		entry := rollout.TierUndo{Clusters: []string{cluster.name()}, Tier: spec.Name, Changes: tier.Changes}
		if tier.Former {
			entry.Tier += " (superseded)"
		}
		switch irreversible := whyIrreversible(spec, tier); {
		case whyLeft != "":
			entry.Remarks = []string{whyLeft}
			p.Left = addAlike(p.Left, entry)
		case irreversible != "":
			entry.Remarks = []string{irreversible}
			p.Left = addAlike(p.Left, entry)
			whyLeft = "it comes before the irreversible tier " + spec.Name
		default:
			entry.Changes, entry.Remarks = reversed(tier.Changes), p.remarksOn(spec, tier, goals[i])
			p.Undone = addAlike(p.Undone, entry)
		}
	}
}

// hasSomethingToUndo reports whether a tier has a change in its pods, or waiting for them.
func hasSomethingToUndo(cluster *clusterRun, tier *tierRun) bool {
	// An open leg has the cursor, and may have started a move at any moment.
	underWay := tier.leg != nil && tier.withholding == ""
	return tier.leavesChange() || underWay || isOnlyWritten(cluster, tier)
}

// isOnlyWritten reports whether the user's command has changed a tier's workloads, and none of their pods has been replaced.
func isOnlyWritten(cluster *clusterRun, tier *tierRun) bool {
	return cluster.Commanded && len(tier.Changes) > 0 && tier.Phase == rollout.Pending && !tier.Cursor.Touched
}

// whyIrreversible says why the rollback would stop short of a tier, as far as that is known before its turn.
func whyIrreversible(spec plan.Tier, tier *tierRun) string {
	replacedAny := tier.Cursor.Replaced > 0 || tier.View.Replaced > 0
	switch {
	case !tier.Cursor.Touched && tier.leg == nil:
		return ""
	case spec.Irreversible:
		return "the plan marks it irreversible"
	case tier.Irreversible != "":
		return tier.Irreversible
	case replacedAny:
		return tier.WayBack.None
	}
	return ""
}

func (p *undoPreview) remarksOn(spec plan.Tier, tier *tierRun, goal rollout.Goal) (remarks []string) {
	if !tier.Cursor.Touched && tier.leg == nil {
		return []string{"none of its pods has the change, so none is restarted"}
	}
	if !tier.Former && !tier.Goal.Undo && tier.View.Units > 0 {
		remarks = append(remarks, progressOf(tier))
	}
	if goal.Partial() {
		remarks = append(remarks, "the canary goes back only to its share at that step")
	}
	if isChangedByOthers(spec) && p.goal.Command == "" {
		remarks = append(remarks, "Stagger did not make this change, so it waits for somebody to revert it, and then rolls the pods back")
	}
	for _, doubt := range tier.WayBack.Doubts {
		remarks = append(remarks, "may stop here: "+doubt)
	}
	if tier.WayBack.None != "" {
		remarks = append(remarks, "stops here if a node has been replaced by then: "+tier.WayBack.None)
	}
	return remarks
}

func isChangedByOthers(spec plan.Tier) bool {
	if spec.Workloads != nil {
		return !spec.Workloads.MakesChange()
	}
	return spec.Traits().Expects
}

// progressOf says how much of a tier there is to undo.
func progressOf(tier *tierRun) string {
	text := fmt.Sprintf("%d of %s finished", tier.View.Done, rollout.Count(tier.View.Units, "unit"))
	if begun := len(tier.View.InFlight) + tier.View.MoreInFlight; begun > 0 && tier.Phase == rollout.Active {
		text += fmt.Sprintf(", and %d begun", begun)
	}
	return text + "; only what has the change is restarted"
}

func reversed(changes []rollout.TargetChange) (undone []rollout.TargetChange) {
	for _, change := range changes {
		undone = append(undone, change.Reversed())
	}
	return undone
}

// addAlike adds a tier to a list. If an earlier cluster has the same entry, the two share it.
func addAlike(list []rollout.TierUndo, entry rollout.TierUndo) []rollout.TierUndo {
	const maxDetailed = 50
	if len(list) >= maxDetailed {
		entry.Changes = nil
	}
	// The list must keep the order of each cluster, so only what follows its last entry can be shared.
	from := 0
	for i, earlier := range list {
		if slices.Contains(earlier.Clusters, entry.Clusters[0]) {
			from = i + 1
		}
	}
	for i, earlier := range list[from:] {
		earlier.Clusters = entry.Clusters
		if reflect.DeepEqual(earlier, entry) {
			list[from+i].Clusters = append(list[from+i].Clusters, entry.Clusters...)
			return list
		}
	}
	return append(list, entry)
}
