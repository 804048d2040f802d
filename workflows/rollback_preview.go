package workflows

import (
	"errors"
	"fmt"
	"slices"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// This file says what a rollback would do. It follows rollback.go, from the checkpoint alone, and asks no cluster.

// previewUndo answers the query for what a rollback with a control would do. A workflow that was terminated can't know that
// it has closed, so the asker says so.
func previewUndo(state *rolloutState, control *rollout.Control, closed bool) (rollout.UndoPreview, error) {
	if control == nil {
		control = &rollout.Control{}
	}
	isClosed := closed || !state.endedAt.IsZero()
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
	case state.ending():
		return rollout.UndoPreview{}, errors.New("the rollout is ending; try again once it has closed")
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
	// undoneFrom and leftFrom are the first entries of those lists that the tier at hand may share.
	undoneFrom, leftFrom int
	// restoresConfiguration says that an undone tier has supporting objects.
	restoresConfiguration bool
}

// previewOf goes through some clusters in the order of a rollback.
func previewOf(c *checkpoint, goal rollbackGoal, clusters []*clusterRun) rollout.UndoPreview {
	p := &undoPreview{UndoPreview: rollout.UndoPreview{Name: c.Owner.Name}, run: c, goal: goal}
	for step := len(c.Route) - 1; step >= beforeAll; step-- {
		undoneBefore, leftBefore := len(p.Undone), len(p.Left)
		for _, cluster := range slices.Backward(clusters) {
			if cluster.Step == step {
				p.undoneFrom, p.leftFrom = undoneBefore, leftBefore
				p.addCluster(cluster)
			}
		}
	}
	p.addNotes(clusters)
	return p.UndoPreview
}

func (p *undoPreview) addNotes(clusters []*clusterRun) {
	c, goal := p.run, p.goal
	if slices.ContainsFunc(p.Undone, func(tier rollout.TierUndo) bool { return len(tier.Clusters) > 1 }) {
		p.Notes = append(p.Notes, "Clusters that share a line belong to one step. Each goes through its own tiers in this order.")
	}
	if p.restoresConfiguration {
		p.Notes = append(p.Notes, "In each cluster, supporting objects such as ConfigMaps are restored before any pod is restarted.")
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
}

// commandNote says who reverts a change that the user's command has made.
func commandNote(c *checkpoint, goal rollbackGoal) string {
	if goal.Command != "" {
		return rollout.CommandProgram(goal.Command) + " runs first in each changed cluster, and the pods follow what it writes. " +
			"The values above hold if it goes back to what ran before this rollout."
	}
	return "The command after -- made the change, and Stagger can't revert it alone. To undo all of it, give a command that does: " + revertLine(c)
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
			p.leave(entry)
		case isOnlyWritten(cluster, tier) && p.goal.Command == "":
			entry.Remarks = []string{"none of its pods has the change yet, and its workloads stay withheld until somebody reverts them"}
			p.leave(entry)
		case irreversible != "":
			entry.Remarks = []string{irreversible}
			p.leave(entry)
			whyLeft = "it comes before the irreversible tier " + spec.Name
		default:
			entry.Changes, entry.Remarks = reversed(tier.Changes), p.remarksOn(spec, tier, goals[i])
			p.Undone, p.undoneFrom = addAlike(p.Undone, p.undoneFrom, entry)
			p.restoresConfiguration = p.restoresConfiguration || spec.Traits().HasConfiguration
		}
	}
}

func (p *undoPreview) leave(entry rollout.TierUndo) {
	p.Left, p.leftFrom = addAlike(p.Left, p.leftFrom, entry)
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
		remarks = append(remarks, "another tool wrote this change, so the rollback waits until it is reverted, and then rolls the pods back")
	}
	if !tier.WayBack.Known && spec.Traits().MayBeIrreversible {
		remarks = append(remarks, "may stop here: "+unknownWayBack(spec))
	}
	for _, doubt := range tier.WayBack.Doubts {
		remarks = append(remarks, "may stop here: "+doubt)
	}
	if tier.WayBack.None != "" {
		remarks = append(remarks, "stops here if a node has been replaced by then: "+tier.WayBack.None)
	}
	return remarks
}

// unknownWayBack says what could stop the rollback of a tier whose preflight is not at hand.
func unknownWayBack(spec plan.Tier) string {
	if spec.NodePools != nil {
		return "nodes of Karpenter and nodes that were changed in place never go back, and other pools only to a version that they still have"
	}
	return "nothing here shows whether a database in this tier has moved to a data format that its earlier version can't read"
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

// addAlike adds a tier to a list, or its cluster to an entry at from or later that is alike. It also returns the index after that entry,
// from which the cluster's next tier may share one.
func addAlike(list []rollout.TierUndo, from int, entry rollout.TierUndo) ([]rollout.TierUndo, int) {
	const maxDetailed = 50
	at := slices.IndexFunc(list[from:], func(earlier rollout.TierUndo) bool {
		sameChanges := slices.EqualFunc(earlier.Changes, entry.Changes, rollout.TargetChange.Equal)
		return earlier.Tier == entry.Tier && sameChanges && slices.Equal(earlier.Remarks, entry.Remarks)
	})
	if at >= 0 {
		list[from+at].Clusters = append(list[from+at].Clusters, entry.Clusters...)
		return list, from + at + 1
	}
	if len(list) >= maxDetailed {
		entry.Changes = nil
	}
	return append(list, entry), len(list) + 1
}
