package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// publisher is what the world outside was last told.
type publisher struct {
	stale   bool
	summary rollout.Summary
}

// publish has the current details, the memo and the search attribute brought up to date.
func (r *root) publish() { r.publisher.stale = true }

func (r *root) keepPublished(ctx workflow.Context) {
	// A halt that an earlier run announced is not announced again.
	announced := r.Halted
	for until(ctx, func() bool { return r.publisher.stale }) {
		r.publisher.stale = false
		status := r.statusOf(r.detailedClusters())
		workflow.SetCurrentDetails(ctx, details(status, len(r.Clusters)-len(status.Clusters)))
		r.publishSummary(ctx, status)
		if status.State == rollout.Halted && !announced {
			r.notify(ctx, rollout.Notice{Event: rollout.OnHalt})
		}
		announced = status.State == rollout.Halted || (announced && r.Halted)
	}
}

func (r *root) publishSummary(ctx workflow.Context, status rollout.Status) {
	summary := rollout.Summary{State: status.State, Reason: status.Reason, Changed: status.Changed, PlanDigest: status.PlanDigest}
	if status.State == rollout.Running || status.State == rollout.RollingBack {
		// The reason changes with every unit, and each change of the memo is an event in the history.
		summary.Reason = r.heading()
	}
	summary.Reason = rollout.Clip(summary.Reason, 2*maxLine)
	last := r.publisher.summary
	if summary == last {
		return
	}
	r.publisher.summary = summary
	err := workflow.UpsertMemo(ctx, map[string]any{rollout.MemoSummary: summary})
	if err == nil && r.Searchable && (summary.State != last.State || summary.PlanDigest != last.PlanDigest) {
		state := temporal.NewSearchAttributeKeyKeyword(rollout.AttributeState)
		err = workflow.UpsertTypedSearchAttributes(ctx, state.ValueSet(string(summary.State)))
	}
	if err != nil {
		workflow.GetLogger(ctx).Warn("Could not publish the rollout's state", "error", err)
	}
}

func (r *root) note(ctx workflow.Context, at place, text string) {
	r.noteAt(ctx, at, workflow.Now(ctx), text)
}

func (r *root) noteAt(ctx workflow.Context, at place, when time.Time, text string) {
	event := rollout.Event{Seq: 1, At: when, Text: rollout.Clip(text, maxLine)}
	event.Cluster, event.Tier = r.names(at)
	if len(r.Events) > 0 {
		event.Seq = r.Events[len(r.Events)-1].Seq + 1
	}
	r.Events = latest(append(r.Events, event), maxEvents)
	workflow.GetLogger(ctx).Info(event.Text, "rollout", r.Owner.Name, "cluster", event.Cluster, "tier", event.Tier)
	r.publish()
}
