package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// maxSender bounds the name that the sender of a control gives, in bytes.
const maxSender = 200

// journal writes the rollout's events and its audit trail, and knows whether the publisher has seen the latest state.
type journal struct {
	state *rolloutState
	stale bool
}

// markStale has the publisher bring the current details, the memo and the search attribute up to date.
func (j *journal) markStale() { j.stale = true }

// note adds an event that happens now.
func (j *journal) note(ctx workflow.Context, at scope, text string) {
	j.noteAt(ctx, at, workflow.Now(ctx), text)
}

func (j *journal) noteAt(ctx workflow.Context, at scope, when time.Time, text string) {
	state := j.state
	event := rollout.Event{Seq: 1, At: when, Text: rollout.Clip(text, maxLine)}
	event.Cluster, event.Tier = state.names(at)
	if len(state.Events) > 0 {
		event.Seq = state.Events[len(state.Events)-1].Seq + 1
	}
	state.Events = latest(append(state.Events, event), maxEvents)
	workflow.GetLogger(ctx).Info(event.Text, "rollout", state.Owner.Name, "cluster", event.Cluster, "tier", event.Tier)
	j.markStale()
}

// audit records a control and what came of it.
func (j *journal) audit(ctx workflow.Context, record rollout.ControlRecord) {
	record.At = workflow.Now(ctx)
	record.By = rollout.Clip(record.By, maxSender)
	record.Reason = rollout.Clip(record.Reason, maxLine)
	j.state.Controls = appendControl(j.state.Controls, record)
	verdict := record.Verdict
	if record.Refused {
		verdict = "refused: " + verdict
	}
	j.note(ctx, scope{}, fmt.Sprintf("%s%s %s: %s", rollout.ControlEvent, record.Verb, attribution(record.Control), verdict))
}

// appendControl keeps the latest controls, and fewer if they are long. Refused ones make way first, so that a stream of
// them can't push out an approval.
func appendControl(trail []rollout.ControlRecord, record rollout.ControlRecord) []rollout.ControlRecord {
	const maxControls, maxBytes = 200, 64 << 10
	for len(trail) >= maxControls || len(rollout.Pack(trail)) > maxBytes {
		oldestRefused := slices.IndexFunc(trail, func(earlier rollout.ControlRecord) bool { return earlier.Refused })
		dropped := max(0, oldestRefused)
		trail = slices.Delete(trail, dropped, dropped+1)
	}
	return append(trail, record)
}

// attribution says who sent a control and why: "by oncall (paging)".
func attribution(control rollout.Control) string {
	text := "by " + cmp.Or(rollout.Clip(control.By, maxSender), "request")
	if control.Reason != "" {
		text += " (" + rollout.Clip(control.Reason, maxLine) + ")"
	}
	return text
}
