package workflows

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// A renewal is the replacement that an Autoroll asks for: the same plan, for a newer change. Unlike a person's, it gives
// way to people, and it lifts no halt whose revision is still there.

const isBarred = "has a revision that halted or was given up, which autoroll never retries; edit it, or use `stagger run`"

func (r *root) serveAutoroll(ctx workflow.Context) error {
	return errors.Join(
		workflow.SetQueryHandlerWithOptions(ctx, rollout.QueryStanding, func() (rollout.Standing, error) { return r.forAutoroll(), nil },
			workflow.QueryHandlerOptions{Description: "Internal: what an autoroll needs to know of this rollout."}),
		workflow.SetUpdateHandlerWithOptions(ctx, rollout.UpdateRenew, r.renew, workflow.UpdateHandlerOptions{
			Validator:   r.mayRenew,
			Description: "Internal: an autoroll has seen a newer change. Use replace.",
		}),
	)
}

func (r *root) forAutoroll() rollout.Standing {
	standing := rollout.Standing{
		Owner: r.Owner.ID, PlanDigest: r.Digest, Checked: r.reading(), Bars: r.bars(), Held: r.held(), Halted: r.Halted,
		Changed: r.Changed, Skipped: len(r.Skipped) > 0, Refused: len(r.Problems) > 0,
	}
	if i := slices.IndexFunc(r.Failures, isSuperseded); i >= 0 && r.Halted {
		standing.Superseded = r.Failures[i].Cause
	}
	if !r.endedAt.IsZero() {
		standing.Outcome, standing.Reason = r.standing()
	}
	return standing
}

// reading has the revisions that the preflight saw.
func (p *program) reading() (reading rollout.Reading) {
	for _, c := range p.clustersWhere(func(c *clusterRun) bool { return c.Checked && !c.Skipped }) {
		for _, t := range c.Tiers {
			reading = append(reading, p.revisionAt(place{c, t}))
		}
	}
	return reading
}

func (p *program) revisionAt(at place) rollout.Revision {
	return rollout.Revision{Cluster: at.cluster.Cluster.Name, Tier: p.spec(at.tier).Name, Digest: at.tier.Revision, Done: at.tier.Unneeded}
}

// bars adds to those of superseded plans what has failed or is being given up now. A resume takes a failure back.
func (r *root) bars() rollout.Bars {
	bars, reading := r.Bars, r.reading()
	for _, failure := range r.Failures {
		if !failure.Superseded {
			bars = bars.With(reading.Blame(failure)...)
		}
	}
	if !r.Aborting && r.Back == nil || len(r.Problems) > 0 {
		return bars
	}
	// A person who gives up may object to any change that was begun, so an edit to one tier frees no other.
	if automatic := !r.Aborting && r.Plan.OnFailure == plan.Rollback && len(r.Failures) > 0; !automatic {
		r.eachTier(func(c *clusterRun, t *tierRun) {
			if !t.Former && t.Phase != rollout.Pending {
				bars = bars.With(rollout.Reading{r.revisionAt(place{c, t})}.Suspects()...)
			}
		})
	}
	return bars.With(reading.Suspects()...)
}

func isSuperseded(failure rollout.Failure) bool { return failure.Superseded }

// overtaken reports whether a tier is known to have a newer change, which a unit that fails now may be running.
func (r *root) overtaken(at place) bool {
	cluster, tier := r.names(at)
	return at.tier != nil && r.renewal != nil && r.renewal.Seen.Differs(r.revisionAt(at)) ||
		slices.ContainsFunc(r.Failures, func(f rollout.Failure) bool { return f.Superseded && f.Cluster == cluster && f.Tier == tier })
}

func (r *root) awaitsRenewal() bool {
	return r.autorolled && slices.ContainsFunc(r.Failures, isSuperseded)
}

// held says why an Autoroll must leave the rollout alone, if it must.
func (r *root) held() string {
	switch {
	case !r.autorolled:
		return "somebody else started it"
	case r.ending() || len(r.Problems) > 0:
		return "it is ending"
	case r.Back != nil:
		return "it is rolling back"
	case r.Paused:
		return "it is paused"
	case !r.loaded || slices.ContainsFunc(r.Clusters, unchecked):
		return "it is checking the clusters"
	case r.replacement != nil:
		return "it is being replaced"
	}
	return ""
}

func otherPlan(open, own string) string {
	if open != own {
		return "it has another plan"
	}
	return ""
}

func (r *root) mayRenew(renewal rollout.Renewal) error {
	if held := cmp.Or(r.held(), otherPlan(r.Digest, renewal.PlanDigest)); held != "" {
		return errors.New(held)
	}
	return nil
}

// renew starts no move while it checks the newer change, as a tier that has yet to begin would roll that unchecked.
func (r *root) renew(ctx workflow.Context, renewal rollout.Renewal) (rollout.Verdict, error) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	until(ctx, func() bool { return r.renewal == nil && r.inbox.empty() })
	if err := r.mayRenew(renewal); err != nil {
		return rollout.Verdict{}, err
	}
	r.renewal = &renewal
	r.interrupt()
	defer func() {
		r.renewal = nil
		r.interrupt()
	}()

	r.awaitLanding(ctx)
	if err := r.mayRenew(renewal); err != nil {
		return rollout.Verdict{}, err
	}
	next := r.prepare(ctx, renewal.Plan, true)
	until(ctx, r.inbox.empty)
	if err := r.mayRenew(renewal); err != nil {
		return rollout.Verdict{}, err
	}
	edited := next.reading().Where(r.reading().Differs)
	if len(edited) == 0 && len(next.Problems) == 0 && !r.awaitsRenewal() {
		return rollout.Verdict{Message: "there is no newer change"}, nil
	}
	if refusal := r.objection(next, renewal.Bars); refusal != "" {
		r.haltFor(ctx, slices.Concat(edited, renewal.Seen.Where(r.reading().Differs), r.reading()), refusal)
		return rollout.Verdict{}, errors.New(refusal)
	}
	return r.handOver(ctx, next, rollout.Control{By: "autoroll", Reason: "a newer change"})
}

// awaitLanding lets the moves in flight finish. One that takes long may be stuck on the very thing that the newer change
// mends, and is left to the cleanup, as it is when a person replaces the plan.
func (r *root) awaitLanding(ctx workflow.Context) {
	const patience = 2 * time.Minute
	options := workflow.AwaitOptions{Timeout: patience, TimerOptions: workflow.TimerOptions{Summary: "Let the moves in flight finish"}}
	_, _ = workflow.AwaitWithOptions(ctx, options, func() bool {
		busy := false
		r.eachTier(func(c *clusterRun, t *tierRun) { busy = busy || !c.Skipped && (t.leg != nil || t.Cursor.Flying()) })
		return !busy || r.held() != ""
	})
}

// objection says why a checked renewal must not be rolled, if it must not.
func (r *root) objection(next *successor, bars rollout.Bars) (refusal string) {
	if len(next.Problems) > 0 {
		return rollout.Enumerate(next.Problems, 3)
	}
	r.eachPair(next, func(old place, t *tierRun) {
		// A tier whose change is in place still answers for it, as when a check has failed afterwards.
		t.Unneeded = t.Unneeded && (old.tier.Unneeded || old.tier.Revision != t.Revision)
		if t.unsynced && old.tier.Cursor.Touched {
			refusal = r.where(old) + " no longer has the images that the plan expects"
		}
	})
	if revision, barred := bars.With(r.bars()...).Against(next.reading()); barred {
		return fmt.Sprintf("in cluster %s, tier %s %s", revision.Cluster, revision.Tier, isBarred)
	}
	return refusal
}

// haltFor halts the rollout for a newer change that was refused, at the first of some tiers.
func (r *root) haltFor(ctx workflow.Context, tiers rollout.Reading, refusal string) {
	cause := rollout.Clip("a newer change was refused: "+refusal, 4*maxLine)
	if i := slices.IndexFunc(r.Failures, isSuperseded); i >= 0 && r.Halted {
		if failure := &r.Failures[i]; failure.Cause != cause {
			failure.Object, failure.Unit, failure.Cause = "", "", cause
			r.note(ctx, place{}, "Failed: "+cause)
		}
		return
	}
	var at place
	r.eachTier(func(c *clusterRun, t *tierRun) {
		if len(tiers) > 0 && !t.Former && c.Cluster.Name == tiers[0].Cluster && r.spec(t).Name == tiers[0].Tier {
			at = place{c, t}
		}
	})
	r.fail(ctx, at, rollout.Failure{Cause: cause, Superseded: true})
}

// eachPair visits each tier with the one that takes its place in a renewal.
func (r *root) eachPair(next *successor, visit func(old place, t *tierRun)) {
	r.eachTier(func(c *clusterRun, old *tierRun) {
		renewed := next.cluster(c.Cluster.Name)
		if renewed == nil || old.Former {
			return
		}
		if i := slices.IndexFunc(renewed.Tiers, func(t *tierRun) bool { return t.Index == old.Index }); i >= 0 {
			visit(place{c, old}, renewed.Tiers[i])
		}
	})
}

// carryOver keeps what a renewal has no reason to undo. It comes before the cleanup, once no leg is open.
func (r *root) carryOver(next *successor) {
	r.eachPair(next, func(at place, t *tierRun) {
		old := at.tier
		// Otherwise each edit to another tier would take this one a wave past the hold that it stands at.
		if old.Revision == t.Revision && old.Phase == rollout.Active && old.Goal == (rollout.Goal{}) {
			t.Phase, t.Reached, t.Due, t.Inherits = rollout.Active, old.Reached, old.Due, old.Cursor.Touched
			t.Cursor = rollout.Cursor{
				Wave: old.Cursor.Wave, Entered: old.Cursor.Entered, Boundaries: old.Cursor.Boundaries, Disturbed: old.Cursor.Disturbed,
				Memo: old.Cursor.Memo, Skip: old.Cursor.Skip, Touched: old.Cursor.Touched, Replaced: old.Cursor.Replaced,
			}
		}
		// Only moves that are cut short are cleaned up after.
		if r.spec(old).Traits().KeepsMarksOnRenewal {
			t.Marked, old.Marked, old.renewing = old.Marked, old.Marked && len(old.Cursor.Flights) > 0, true
		}
	})
}
