package workflows

import (
	"fmt"
	"slices"
	"strings"

	"stagger.dev/stagger/rollout"
)

// standing derives the state and its reason. Neither is stored, so they can't disagree with the checkpoint.
func (r *root) standing() (rollout.State, string) {
	if !r.endedAt.IsZero() {
		return r.outcome, r.verdict()
	}
	moving := rollout.Running
	if r.Back != nil {
		moving = rollout.RollingBack
	}
	working, waiting := r.activity()
	// Only a leg that may start moves can have a Start outstanding for a new one.
	stopped := len(working)+len(waiting) == 0
	switch {
	case r.Aborting || r.outcome != "":
		return moving, r.heading()
	case r.withdrawing():
		return moving, "halting, once the canaries are withdrawn: " + locate(r.Failures[0])
	case r.Halted && stopped:
		return rollout.Halted, locate(r.Failures[0]) + r.leftStanding()
	case r.Halted:
		return moving, "halting: " + locate(r.Failures[0])
	case r.Paused && stopped && !r.unsettled():
		return rollout.Paused, "paused " + r.Why
	case r.Paused:
		return rollout.Pausing, "pausing " + r.Why
	case len(working) > 0:
		return moving, clauses(working)
	}
	for _, hold := range r.holdStatuses() {
		waiting = append(waiting, hold.WaitsFor+holdPlace(hold))
	}
	switch {
	case len(waiting) == 0 && len(r.ailments()) > 0:
		return moving, clauses(r.ailments())
	case len(waiting) == 0:
		return moving, r.heading()
	case r.Back == nil:
		moving = rollout.Waiting
	}
	return moving, "waiting for " + rollout.Enumerate(slices.Compact(waiting), 2)
}

// unsettled reports whether a start is outstanding in that its outcome was lost, so that it may have to be sent again.
func (r *root) unsettled() (found bool) {
	r.eachTier(func(c *clusterRun, t *tierRun) { found = found || !c.Skipped && t.Cursor.MayResend() })
	return found
}

// activity describes the open legs that may start moves: those at work, and those that wait for people or the calendar.
func (r *root) activity() (working, waiting []string) {
	doing := "rolling"
	if r.Back != nil {
		doing = "rolling back"
	}
	r.eachTier(func(c *clusterRun, t *tierRun) {
		if t.leg == nil || t.leg.mode != starting {
			return
		}
		where := r.spec(t).Name + " in " + c.Cluster.Name
		switch view := t.View; {
		case t.leg.patient:
			waiting = append(waiting, view.WaitsFor)
		case view.WaitsFor != "":
			working = append(working, where+" waits for "+view.WaitsFor)
		case view.Wave != "":
			working = append(working, fmt.Sprintf("%s %s, %s", doing, where, view.Wave))
		default:
			working = append(working, doing+" "+where)
		}
	})
	return working, waiting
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
func (r *root) heading() string {
	switch {
	case r.Aborting:
		return "aborting " + r.Why
	case r.outcome != "":
		return "cleaning up"
	case !r.loaded:
		return "reading the plan"
	case r.Back != nil:
		return "rolling back " + r.Why
	case r.renewal != nil:
		return "checking a newer change"
	case slices.ContainsFunc(r.Clusters, unchecked):
		return "checking the clusters"
	case len(r.Route) > 0 && r.Route[r.Step].Name != "":
		return "rolling step " + r.Route[r.Step].Name
	}
	return "rolling"
}

func (r *root) verdict() string {
	switch {
	case len(r.Problems) > 0:
		return "refused, with nothing changed: " + rollout.Enumerate(r.Problems, 1)
	case r.outcome == rollout.Aborted:
		return "aborted " + r.Why
	case r.outcome == rollout.RolledBack && len(r.Left) > 0:
		return "rolled back in part, " + r.Why
	case r.outcome == rollout.RolledBack:
		return "rolled back " + r.Why
	case !r.Changed:
		return "nothing to roll"
	}
	replaced := 0
	r.eachTier(func(_ *clusterRun, t *tierRun) { replaced += t.Cursor.Replaced })
	text := rollout.Count(replaced, "unit") + " replaced"
	if len(r.Clusters) > 1 {
		text += " in " + rollout.Count(len(r.reached()), "cluster")
	}
	if len(r.Skipped) > 0 {
		text += fmt.Sprintf(", %d skipped", len(r.Skipped))
	}
	return text
}

// locate describes a failure with where it happened.
func locate(failure rollout.Failure) string {
	where := "cluster " + failure.Cluster
	if failure.Tier != "" {
		where += ", tier " + failure.Tier
	}
	return rollout.Clip(where+": "+failure.Error(), 2*maxLine)
}

func (r *root) nextCommands(state rollout.State) []string {
	command := func(verb rollout.Verb, args ...string) string {
		words := append([]string{"stagger", string(verb), r.Owner.Name}, args...)
		for i, word := range words {
			words[i] = rollout.ShellWord(word)
		}
		return strings.Join(words, " ")
	}
	var next []string
	switch {
	case state == rollout.Aborted && r.Changed:
		return []string{command(rollout.Rollback)}
	case state.Closed():
		return nil
	case state == rollout.Paused:
		return []string{command(rollout.Resume), command(rollout.Rollback), command(rollout.Abort)}
	case state == rollout.Halted:
		if r.Back == nil {
			next = append(next, command(rollout.Rollback))
		}
		next = append(next, command(rollout.Resume))
		if failure := r.Failures[0]; failure.Unit != "" {
			next = append(next, command(rollout.Resume, "--skip-unit", failure.Unit))
		} else if len(r.Clusters) > 1 {
			next = append(next, command(rollout.Resume, "--skip-cluster", failure.Cluster))
		}
		return append(next, command(rollout.Abort))
	}
	for _, run := range first(r.openHolds(), 5) {
		switch hold := run.Shown; {
		case hold.Approval != "" && hold.Cluster != "" && len(r.Clusters) > 1:
			next = append(next, command(rollout.Approve, hold.Approval, "--cluster", hold.Cluster))
		case hold.Approval != "":
			next = append(next, command(rollout.Approve, hold.Approval))
		}
	}
	return next
}
