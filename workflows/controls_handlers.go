package workflows

import (
	"errors"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// controlHandlers receives controls, as signals, updates or a cancellation, and carries them out in the order sent.
type controlHandlers struct {
	state    *rolloutState
	journal  *journal
	inbox    *inbox
	controls *controls
}

// verbHelp is a control, and what the web UI says of it.
type verbHelp struct {
	verb        rollout.Verb
	description string
}

func verbs() []verbHelp {
	return []verbHelp{
		{rollout.Approve, `Pass an approval. With no input, the one that is awaited now. ` +
			`Input: "NAME", or {"approval", "cluster", "by", "reason"}.`},
		{rollout.Pause, `Start nothing more. Moves in flight finish. Optional input: "REASON", or {"by", "reason"}.`},
		{rollout.Resume, `Go on after a pause or a halt. Optional input: "REASON", or {"skipUnits", "skipClusters", "by", "reason"}.`},
		{rollout.Abort, `Stop and clean up, undoing nothing. Optional input: "REASON", or {"by", "reason"}.`},
		{rollout.Rollback, `Undo the rollout, last tiers first. Optional input: "REASON", or {"toStep", "by", "reason"}.`},
	}
}

// serve registers each control as a signal and as an update.
func (h *controlHandlers) serve(ctx workflow.Context) error {
	var errs []error
	for _, help := range verbs() {
		// The signal arrives through the inbox. Its channel exists to be listed in the web UI.
		workflow.GetSignalChannelWithOptions(ctx, string(help.verb), workflow.SignalChannelOptions{Description: help.description})
		errs = append(errs, h.serveUpdate(ctx, help))
	}
	return errors.Join(errs...)
}

// serveUpdate takes a second payload, surplus, only so that readControl can refuse it.
func (h *controlHandlers) serveUpdate(ctx workflow.Context, help verbHelp) error {
	handle := func(ctx workflow.Context, input, surplus converter.RawValue) (rollout.Verdict, error) {
		// An update's own context is cancelled with the workflow, and a control must still be answered then.
		ctx, _ = workflow.NewDisconnectedContext(ctx)
		until(ctx, h.caughtUp)
		return h.receive(ctx, help.verb, input.Payload(), surplus.Payload())
	}
	validate := func(input, surplus converter.RawValue) error {
		control, err := readControl(help.verb, input.Payload(), surplus.Payload())
		if err == nil && h.caughtUp() {
			_, err = h.controls.decide(help.verb, control)
		}
		return err
	}
	return workflow.SetUpdateHandlerWithOptions(ctx, string(help.verb), handle,
		workflow.UpdateHandlerOptions{Validator: validate, Description: help.description})
}

// caughtUp reports whether an update can be decided now: the plan has been read, and so has every signal sent before it.
func (h *controlHandlers) caughtUp() bool { return h.state.loaded && h.inbox.empty() }

// readSignals carries out each signal. It has nobody to answer, so its verdict is only in the audit trail.
func (h *controlHandlers) readSignals(ctx workflow.Context) {
	const maxName = 100
	for until(ctx, func() bool { return h.state.loaded && !h.inbox.empty() }) {
		next := h.inbox.take()
		_, _ = h.receive(ctx, rollout.Verb(rollout.Clip(next.name, maxName)), next.payloads...)
	}
}

// abortOnCancel turns a cancellation of the workflow into an abort.
func (h *controlHandlers) abortOnCancel(ctx, cancellable workflow.Context) {
	until(ctx, func() bool { return h.state.loaded && cancellable.Err() != nil })
	h.state.cancelled = true
	_, _ = h.obey(ctx, rollout.Abort, rollout.Control{Reason: "the workflow was cancelled"})
}

// receive decodes a control and obeys it.
func (h *controlHandlers) receive(ctx workflow.Context, verb rollout.Verb, payloads ...*common.Payload) (rollout.Verdict, error) {
	control, err := readControl(verb, payloads...)
	if err != nil {
		return h.refuse(ctx, verb, control, err)
	}
	return h.obey(ctx, verb, control)
}

// obey decides a control, applies it and records it.
func (h *controlHandlers) obey(ctx workflow.Context, verb rollout.Verb, control rollout.Control) (rollout.Verdict, error) {
	decided, err := h.controls.decide(verb, control)
	if err != nil {
		return h.refuse(ctx, verb, control, err)
	}
	if decided.apply != nil {
		decided.apply()
	}
	h.journal.audit(ctx, rollout.ControlRecord{Verb: verb, Control: control, Verdict: decided.verdict})
	return rollout.Verdict{Message: decided.verdict}, nil
}

func (h *controlHandlers) refuse(ctx workflow.Context, verb rollout.Verb, control rollout.Control, why error) (rollout.Verdict, error) {
	h.journal.audit(ctx, rollout.ControlRecord{Verb: verb, Control: control, Refused: true, Verdict: rollout.Clip(why.Error(), maxLine)})
	return rollout.Verdict{}, why
}
