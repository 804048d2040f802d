package workflows

import (
	"fmt"
	"slices"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// overviewOf answers an Autoroll's query.
func overviewOf(state *rolloutState) rollout.Overview {
	overview := rollout.Overview{
		Owner: state.Owner.ID, PlanDigest: state.Digest,
		Checked: revisionsOf(&state.planRun), Bars: barsOf(&state.checkpoint), LeaveAlone: whyLeaveAlone(state),
		Halted: state.Halted, Changed: state.Changed, Skipped: len(state.Skipped) > 0, Refused: state.refused(), Idle: state.idle,
	}
	if failure := haltForNewerChange(&state.checkpoint); failure != nil {
		overview.Superseded = failure.Cause
	}
	if !state.endedAt.IsZero() {
		overview.Outcome, overview.Reason = deriveState(state)
	}
	return overview
}

// whyLeaveAlone says why an Autoroll must leave the rollout alone, or returns "".
func whyLeaveAlone(state *rolloutState) string {
	switch {
	case !state.autorolled:
		return "somebody else started it"
	case state.ending() || state.refused():
		return "it is ending"
	case state.Back != nil:
		return "it is rolling back"
	case state.Paused:
		return "it is paused"
	case !state.loaded || !state.allChecked():
		return "it is checking the clusters"
	case state.replacement != nil:
		return "it is being replaced"
	}
	return ""
}

// otherPlan is one more such reason, if the digests of the rollout's plan and the Autoroll's differ.
func otherPlan(rollouts, autorolls string) string {
	if rollouts != autorolls {
		return "it has another plan"
	}
	return ""
}

// revisionsOf returns the revisions that the preflight saw.
func revisionsOf(run *planRun) rollout.Reading {
	var reading rollout.Reading
	for _, at := range run.allTiers() {
		if at.cluster.Checked && !at.cluster.Skipped && !at.tier.Former {
			reading = append(reading, revisionAt(run, at))
		}
	}
	return reading
}

func revisionAt(run *planRun, at scope) rollout.Revision {
	cluster, tier := run.names(at)
	return rollout.Revision{Cluster: cluster, Tier: tier, Digest: at.tier.Revision, Done: at.tier.Unneeded}
}

// tierOfRevision finds the tier that a revision belongs to. If the plan has none, it returns the whole rollout.
func tierOfRevision(run *planRun, revision rollout.Revision) scope {
	for _, at := range run.allTiers() {
		cluster, tier := run.names(at)
		if !at.tier.Former && cluster == revision.Cluster && tier == revision.Tier {
			return at
		}
	}
	return scope{}
}

// barsOf adds to the bars of superseded plans what has failed or is being given up now. A resume takes a failure back.
func barsOf(c *checkpoint) rollout.Bars {
	bars, revisions := c.Bars, revisionsOf(&c.planRun)
	for _, failure := range c.Failures {
		if !failure.Superseded {
			bars = bars.With(revisions.Blame(failure)...)
		}
	}
	givenUp := c.Aborting || c.Back != nil
	if !givenUp || c.refused() {
		return bars
	}
	byOnFailure := !c.Aborting && c.Plan.OnFailure == plan.Rollback && len(c.Failures) > 0
	if !byOnFailure {
		// A person who gives up may object to any change that was begun, so an edit to one tier frees no other.
		begun := func(at scope) bool { return !at.tier.Former && at.tier.Phase != rollout.Pending }
		for _, at := range c.tiersWhere(begun) {
			bars = bars.With(rollout.Reading{revisionAt(&c.planRun, at)}.Suspects()...)
		}
	}
	return bars.With(revisions.Suspects()...)
}

func describeBarred(revision rollout.Revision) string {
	return fmt.Sprintf("in cluster %s, tier %s has a revision that halted or was given up, which autoroll never retries; "+
		"edit it, or use `stagger run`", revision.Cluster, revision.Tier)
}

func isSuperseded(failure rollout.Failure) bool { return failure.Superseded }

// haltForNewerChange returns the failure by which a newer change has halted the rollout, or nil.
func haltForNewerChange(c *checkpoint) *rollout.Failure {
	if i := slices.IndexFunc(c.Failures, isSuperseded); i >= 0 && c.Halted {
		return &c.Failures[i]
	}
	return nil
}

// awaitsRenewal reports whether the rollout has met a newer change, which its Autoroll will ask it to take up.
func awaitsRenewal(state *rolloutState) bool {
	return state.autorolled && slices.ContainsFunc(state.Failures, isSuperseded)
}

// hasNewerChange reports whether a tier is known to have a newer change, which a unit that fails now may be running.
func hasNewerChange(state *rolloutState, at scope) bool {
	if at.tier != nil && state.renewal != nil && state.renewal.Seen.Differs(revisionAt(&state.planRun, at)) {
		return true
	}
	cluster, tier := state.names(at)
	return slices.ContainsFunc(state.Failures, func(failure rollout.Failure) bool {
		return failure.Superseded && failure.Cluster == cluster && failure.Tier == tier
	})
}
