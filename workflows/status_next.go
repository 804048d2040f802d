package workflows

import (
	"strings"

	"stagger.dev/stagger/rollout"
)

// nextCommands lists the commands that make sense in the state that is shown.
func nextCommands(state *rolloutState, shown rollout.State) []string {
	name := state.Owner.Name
	switch {
	case shown == rollout.Aborted && state.Changed:
		return []string{command(rollout.Rollback, name)}
	case shown.Closed():
		return nil
	case shown == rollout.Paused:
		return []string{command(rollout.Resume, name), command(rollout.Rollback, name), command(rollout.Abort, name)}
	case shown == rollout.Halted:
		return commandsAfterHalt(state)
	}
	return approveCommands(state)
}

func commandsAfterHalt(state *rolloutState) []string {
	name, failure := state.Owner.Name, state.Failures[0]
	var next []string
	if state.Back == nil {
		next = append(next, command(rollout.Rollback, name))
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
