package workflows

import (
	"slices"
	"strings"

	"stagger.dev/stagger/rollout"
)

// nextCommands lists the commands that make sense in the state that is shown.
func nextCommands(state *rolloutState, shown rollout.State) []string {
	name := state.Owner.Name
	switch {
	case shown == rollout.Aborted && state.Changed && state.TakenOver == "":
		return []string{rollbackLine(state)}
	case shown.Closed():
		return nil
	case shown == rollout.Paused:
		return []string{command(rollout.Resume, name), rollbackLine(state), command(rollout.Abort, name)}
	case shown == rollout.Halted:
		return commandsAfterHalt(state)
	}
	return slices.Concat(commandLines(state), revertLines(state), approveCommands(state))
}

// rollbackLine is the line that undoes the rollout. What the user's command has changed takes another command to revert.
func rollbackLine(state *rolloutState) string {
	if slices.ContainsFunc(state.Clusters, func(cluster *clusterRun) bool { return cluster.Commanded }) {
		return revertLine(&state.checkpoint)
	}
	return command(rollout.Rollback, state.Owner.Name)
}

// commandLines has the line that runs the user's command again, while that is due and is not known to be running.
func commandLines(state *rolloutState) []string {
	for _, cluster := range state.clustersWhere(state.offers) {
		line := "stagger run PLAN"
		if state.Back != nil {
			line = command(rollout.Rollback, state.Owner.Name)
		}
		if run := cluster.Command; !run.Open {
			return []string{line + " -- " + rollout.ShellWord(rollout.CommandProgram(run.Name)) + " ...", command(rollout.Abort, state.Owner.Name)}
		}
	}
	return nil
}

// revertLines says how to make the reverts that a rollback waits for.
func revertLines(state *rolloutState) []string {
	const maxLines = 5
	var lines []string
	for _, at := range state.tiersWhere(func(at scope) bool { return at.tier.leg != nil && at.tier.leg.patient }) {
		if line := at.tier.View.Next; line != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return first(lines, maxLines)
}

func commandsAfterHalt(state *rolloutState) []string {
	name, failure := state.Owner.Name, state.Failures[0]
	var next []string
	if state.Back == nil {
		next = append(next, command(rollout.Rollback, name, "--dry-run"), rollbackLine(state))
	}
	next = append(next, command(rollout.Resume, name))
	switch {
	case failure.Unit != "":
		next = append(next, command(rollout.Resume, name, "--skip-unit", failure.Unit))
	case len(state.Clusters) > 1:
		next = append(next, command(rollout.Resume, name, "--skip-cluster", failure.Cluster))
	}
	return append(next, command(rollout.Abort, name))
}

func approveCommands(state *rolloutState) []string {
	const maxHolds = 5
	var next []string
	for _, run := range first(state.openHolds(), maxHolds) {
		switch hold := run.Shown; {
		case hold.Approval == "":
		case hold.Cluster != "" && len(state.Clusters) > 1:
			next = append(next, command(rollout.Approve, state.Owner.Name, hold.Approval, "--cluster", hold.Cluster))
		default:
			next = append(next, command(rollout.Approve, state.Owner.Name, hold.Approval))
		}
	}
	return next
}

// command is a line that people can paste into a shell.
func command(verb rollout.Verb, args ...string) string {
	words := []string{"stagger", string(verb)}
	for _, arg := range args {
		words = append(words, rollout.ShellWord(arg))
	}
	return strings.Join(words, " ")
}
