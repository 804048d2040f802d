package workflows

import (
	"fmt"
	"slices"
	"strings"

	"stagger.dev/stagger/rollout"
)

// deriveState works out the state and its reason. Neither is stored, so they can't disagree with the checkpoint.
func deriveState(state *rolloutState) (rollout.State, string) {
	if !state.endedAt.IsZero() {
		return state.outcome, endReason(state)
	}
	moving := rollout.Running
	if state.Back != nil {
		moving = rollout.RollingBack
	}
	working, waiting := describeLegs(state)
	// Only a leg that may start moves can have a Start outstanding for a new one.
	stopped := len(working)+len(waiting) == 0
	switch {
	case state.ending():
		return moving, heading(state)
	case withdrawing(state):
		return moving, "halting, once the canaries are withdrawn: " + locate(state.Failures[0])
	case state.Halted && stopped:
		return rollout.Halted, locate(state.Failures[0]) + notWithdrawn(state)
	case state.Halted:
		return moving, "halting: " + locate(state.Failures[0])
	case state.Paused && stopped && !state.anyTier(mayResendAStart):
		return rollout.Paused, "paused " + state.Why
	case state.Paused:
		return rollout.Pausing, "pausing " + state.Why
	case len(working) > 0:
		return moving, clauses(working)
	}

	for _, cluster := range state.clustersWhere(func(cluster *clusterRun) bool { return cluster.rivalWait != "" }) {
		waiting = append(waiting, cluster.rivalWait)
	}
	for _, hold := range slices.Concat(commandHolds(state), holdStatuses(&state.planRun)) {
		waiting = append(waiting, hold.WaitsFor+holdLocation(hold))
	}
	if len(waiting) > 0 {
		reason := "waiting for " + rollout.Enumerate(slices.Compact(waiting), 2)
		if state.Back != nil {
			return rollout.RollingBack, reason
		}
		return rollout.Waiting, reason
	}
	if ailments := describeAilments(state); len(ailments) > 0 {
		return moving, clauses(ailments)
	}
	return moving, heading(state)
}

// mayResendAStart reports whether the outcome of a start in a tier was lost, so that it may have to be sent again.
func mayResendAStart(at scope) bool { return !at.cluster.Skipped && at.tier.Cursor.MayResend() }

// describeLegs words the open legs that may start moves: those at work, and those that wait for people or the calendar.
func describeLegs(state *rolloutState) (working, waiting []string) {
	doing := "rolling"
	if state.Back != nil {
		doing = "rolling back"
	}
	mayStartMoves := func(at scope) bool { return at.tier.leg != nil && at.tier.leg.mode == starting }
	for _, at := range state.tiersWhere(mayStartMoves) {
		name := state.spec(at.tier).Name + " in " + at.cluster.name()
		switch view := at.tier.View; {
		case at.tier.leg.patient:
			waiting = append(waiting, view.WaitsFor)
		case view.WaitsFor != "":
			working = append(working, name+" waits for "+view.WaitsFor)
		case at.tier.withholding != "":
			working = append(working, "withholding "+name)
		case view.Wave != "":
			working = append(working, fmt.Sprintf("%s %s, %s", doing, name, view.Wave))
		default:
			working = append(working, doing+" "+name)
		}
	}
	return working, waiting
}

// describeAilments lists what the rollout has changed and now finds down.
func describeAilments(state *rolloutState) []string {
	var ailments []string
	for _, at := range state.tiersWhere(func(at scope) bool { return lookBackWait(state, at) != "" }) {
		cluster := at.cluster
		ailments = append(ailments, fmt.Sprintf("%s in %s waits for %s", cluster.AilingTier, cluster.name(), cluster.Ailing))
	}
	return ailments
}

// clauses joins the first two of some phrases that have commas of their own, and counts the rest.
func clauses(phrases []string) string {
	text := strings.Join(first(phrases, 2), "; ")
	if len(phrases) > 2 {
		text += fmt.Sprintf("; and %d more", len(phrases)-2)
	}
	return text
}

// heading is a reason that changes seldom.
func heading(state *rolloutState) string {
	switch {
	case state.Aborting:
		return "aborting " + state.Why
	case state.outcome != "":
		return "cleaning up"
	case !state.loaded:
		return "reading the plan"
	case state.Back != nil:
		return "rolling back " + state.Why
	case state.renewal != nil:
		return "checking a newer change"
	case !state.allChecked(), state.Arrival != nil:
		return "checking the clusters"
	case len(state.Route) > 0 && state.currentStep().Name != "":
		return "rolling step " + state.currentStep().Name
	}
	return "rolling"
}

// endReason is the reason of a rollout that has ended.
func endReason(state *rolloutState) string {
	switch {
	case state.refused():
		return "refused, with nothing changed: " + rollout.Enumerate(state.Problems, 1)
	case state.repeats != nil:
		return alreadyRun(state.repeats)
	case state.outcome == rollout.Aborted:
		return "aborted " + state.Why
	case state.outcome == rollout.RolledBack && len(state.Left) > 0:
		return "rolled back in part, " + state.Why
	case state.outcome == rollout.RolledBack:
		return "rolled back " + state.Why
	case !state.Changed:
		return "nothing to roll"
	}
	replaced := 0
	for _, at := range state.allTiers() {
		replaced += at.tier.Cursor.Replaced
	}
	text := replacedText(replaced)
	if len(state.Clusters) > 1 {
		text += " in " + rollout.Count(len(state.reached()), "cluster")
	}
	if len(state.Skipped) > 0 {
		text += fmt.Sprintf(", %d skipped", len(state.Skipped))
	}
	return text
}

// replacedText says how many units a change has restarted.
func replacedText(replaced int) string {
	if replaced == 0 {
		return "changed, with nothing restarted"
	}
	return rollout.Count(replaced, "unit") + " replaced"
}

// locate describes a failure with where it happened.
func locate(failure rollout.Failure) string {
	return clusterAndTier(failure.Cluster, failure.Tier) + ": " + failure.InFull(2*maxLine)
}
