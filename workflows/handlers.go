package workflows

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

type controlHandler struct {
	verb        rollout.Verb
	description string
}

func controlHandlers() []controlHandler {
	return []controlHandler{
		{rollout.Approve, `Pass an approval. With no input, the one that is awaited now. Input: "NAME", or {"approval", "cluster", "by", "reason"}.`},
		{rollout.Pause, `Start nothing more. Moves in flight finish. Optional input: "REASON", or {"by", "reason"}.`},
		{rollout.Resume, `Go on after a pause or a halt. Optional input: "REASON", or {"skipUnits", "skipClusters", "by", "reason"}.`},
		{rollout.Abort, `Stop and clean up, undoing nothing. Optional input: "REASON", or {"by", "reason"}.`},
		{rollout.Rollback, `Undo the rollout, last tiers first. Optional input: "REASON", or {"toStep", "by", "reason"}.`},
	}
}

// serve registers the handlers, and starts what runs beside the passes. outer is the context that a cancellation ends.
func (r *root) serve(ctx, outer workflow.Context) error {
	errs := []error{
		workflow.SetQueryHandlerWithOptions(ctx, rollout.QueryStatus, func() (rollout.Status, error) { return r.status(), nil },
			workflow.QueryHandlerOptions{Description: "Where the rollout stands, what it waits for, and what to type next."}),
		workflow.SetQueryHandlerWithOptions(ctx, rollout.QueryCheckpoint, r.undoCheckpoint,
			workflow.QueryHandlerOptions{Description: "What `stagger rollback` needs to undo this rollout after it has closed."}),
		workflow.SetUpdateHandlerWithOptions(ctx, rollout.UpdateReplace, r.replace, workflow.UpdateHandlerOptions{
			Validator:   validateReplacement,
			Description: `Supersede the plan, keeping what a rollback needs. Input: {"plan": "TEXT", "by", "reason"}.`,
		}),
		r.serveAutoroll(ctx),
	}
	for _, handler := range controlHandlers() {
		// The signal arrives through the inbox. Its channel exists to be listed in the web UI.
		workflow.GetSignalChannelWithOptions(ctx, string(handler.verb), workflow.SignalChannelOptions{Description: handler.description})
		errs = append(errs, r.serveUpdate(ctx, handler))
	}
	r.reports = workflow.GetSignalChannelWithOptions(ctx, signalProgress, workflow.SignalChannelOptions{
		Description: "Internal: a tier reports its progress.",
	})

	workflow.Go(ctx, r.readSignals)
	workflow.Go(ctx, func(ctx workflow.Context) {
		for until(ctx, func() bool { return r.reports.Len() > 0 }) {
			r.readReports(ctx)
		}
	})
	workflow.Go(ctx, func(ctx workflow.Context) {
		until(ctx, func() bool { return r.loaded && outer.Err() != nil })
		r.cancelled = true
		_, _ = r.control(ctx, rollout.Abort, rollout.Control{Reason: "the workflow was cancelled"}, nil)
	})
	workflow.Go(ctx, r.watchHistory)
	workflow.Go(ctx, r.keepPublished)
	workflow.Go(ctx, r.sendNotices)
	return errors.Join(errs...)
}

func (r *root) serveUpdate(ctx workflow.Context, handler controlHandler) error {
	// An update's own context is cancelled with the workflow, and a control must still be answered then.
	handle := func(ctx workflow.Context, input, surplus converter.RawValue) (rollout.Verdict, error) {
		ctx, _ = workflow.NewDisconnectedContext(ctx)
		until(ctx, func() bool { return r.loaded && r.inbox.empty() })
		return r.obey(ctx, handler.verb, input.Payload(), surplus.Payload())
	}
	validate := func(input, surplus converter.RawValue) error {
		control, err := readControl(handler.verb, input.Payload(), surplus.Payload())
		if err == nil && r.loaded && r.inbox.empty() {
			_, err = r.decide(handler.verb, control)
		}
		return err
	}
	return workflow.SetUpdateHandlerWithOptions(ctx, string(handler.verb), handle,
		workflow.UpdateHandlerOptions{Validator: validate, Description: handler.description})
}

func (r *root) readSignals(ctx workflow.Context) {
	for until(ctx, func() bool { return r.loaded && !r.inbox.empty() }) {
		next := r.inbox.signals[0]
		r.inbox.signals = r.inbox.signals[1:]
		// A signal has nobody to answer. Its verdict is in the audit trail.
		_, _ = r.obey(ctx, rollout.Verb(rollout.Clip(next.name, 100)), next.payloads...)
	}
}

func (r *root) obey(ctx workflow.Context, verb rollout.Verb, payloads ...*common.Payload) (rollout.Verdict, error) {
	control, err := readControl(verb, payloads...)
	return r.control(ctx, verb, control, err)
}

// control is the one way in for signals, updates and cancellation. unreadable is the error of decoding the payload.
func (r *root) control(ctx workflow.Context, verb rollout.Verb, control rollout.Control, unreadable error) (rollout.Verdict, error) {
	ruling, err := ruling{}, unreadable
	if err == nil {
		ruling, err = r.decide(verb, control)
	}
	record := rollout.ControlRecord{Verb: verb, Control: control, Verdict: ruling.verdict}
	if err != nil {
		record.Refused, record.Verdict = true, rollout.Clip(err.Error(), maxLine)
	} else if ruling.apply != nil {
		ruling.apply()
	}
	r.audit(ctx, record)
	return rollout.Verdict{Message: ruling.verdict}, err
}

// audit keeps the latest controls, and fewer if they are long. Refused ones make way first, so that a stream of them can't
// push out an approval.
func (r *root) audit(ctx workflow.Context, record rollout.ControlRecord) {
	const maxControls, maxBytes, maxField = 200, 64 << 10, 200
	record.At = workflow.Now(ctx)
	record.By, record.Reason = rollout.Clip(record.By, maxField), rollout.Clip(record.Reason, maxLine)
	for len(r.Controls) >= maxControls || len(rollout.Pack(r.Controls)) > maxBytes {
		oldest := max(0, slices.IndexFunc(r.Controls, func(c rollout.ControlRecord) bool { return c.Refused }))
		r.Controls = slices.Delete(r.Controls, oldest, oldest+1)
	}
	r.Controls = append(r.Controls, record)
	verdict := record.Verdict
	if record.Refused {
		verdict = "refused: " + verdict
	}
	r.note(ctx, place{}, fmt.Sprintf("Control %s %s: %s", record.Verb, attribution(record.Control), verdict))
}

// attribution says who sent a control and why: "by oncall (paging)".
func attribution(control rollout.Control) string {
	text := "by " + cmp.Or(rollout.Clip(control.By, 200), "request")
	if control.Reason != "" {
		text += " (" + rollout.Clip(control.Reason, maxLine) + ")"
	}
	return text
}
