package workflows

import (
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// publisher keeps the current details, the memo and the search attribute up to date, and announces a halt.
type publisher struct {
	state   *rolloutState
	journal *journal
	notices *notices
	// published is the summary that the memo has.
	published rollout.Summary
}

// run publishes whenever the journal is stale, for as long as the workflow runs.
func (p *publisher) run(ctx workflow.Context) {
	// A halt that an earlier run announced is not announced again.
	haltAnnounced := p.state.Halted
	for until(ctx, func() bool { return p.journal.stale }) {
		p.journal.stale = false
		status := statusOf(p.state, detailedClusters(&p.state.planRun))
		if p.state.Entered.State != status.State {
			p.state.Entered = stateEntry{State: status.State, At: workflow.Now(ctx)}
			status.Since = p.state.Entered.At
		}
		workflow.SetCurrentDetails(ctx, details(p.state, status))
		p.publishSummary(ctx, status)

		switch {
		case status.State == rollout.Halted && !haltAnnounced:
			p.notices.queue(ctx, rollout.Notice{Event: rollout.OnHalt})
			haltAnnounced = true
		case !p.state.Halted:
			haltAnnounced = false
		}
	}
}

// publishSummary writes the memo and the search attribute, if they would change.
func (p *publisher) publishSummary(ctx workflow.Context, status rollout.Status) {
	summary := rollout.Summary{
		State: status.State, Reason: status.Reason, Changed: status.Changed, PlanDigest: status.PlanDigest,
		StartedAt: status.StartedAt, Change: headline(&p.state.planRun),
	}
	if status.State == rollout.Running || status.State == rollout.RollingBack {
		// The reason changes with every unit, and each change of the memo is an event in the history.
		summary.Reason = heading(p.state)
	}
	summary.Reason = rollout.Clip(summary.Reason, 2*maxLine)
	if summary == p.published {
		return
	}
	newStateOrPlan := summary.State != p.published.State || summary.PlanDigest != p.published.PlanDigest
	p.published = summary
	err := workflow.UpsertMemo(ctx, map[string]any{rollout.MemoSummary: summary})
	if err == nil && p.state.Searchable && newStateOrPlan {
		attribute := temporal.NewSearchAttributeKeyKeyword(rollout.AttributeState)
		err = workflow.UpsertTypedSearchAttributes(ctx, attribute.ValueSet(string(summary.State)))
	}
	if err != nil {
		workflow.GetLogger(ctx).Warn("Could not publish the rollout's state", "error", err)
	}
}
