package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// notices sends notifications to the plan's endpoints, through the outbox of the checkpoint.
type notices struct {
	state   *rolloutState
	journal *journal
}

// queue adds a notice for each of the plan's endpoints. Nothing waits for it to be sent. A full outbox drops only
// notices of approvals.
func (n *notices) queue(ctx workflow.Context, notice rollout.Notice) {
	const maxQueued, maxChanges = 50, 5
	state := n.state
	if len(state.Plan.Notify) == 0 {
		return
	}
	notice.Rollout, notice.ID = state.Owner.Name, state.Owner.ID
	notice.At = workflow.Now(ctx)
	notice.State, notice.Reason = deriveState(state)
	notice.Next = nextCommands(state, notice.State)
	notice.Authors = state.authors()
	if notice.Event == rollout.OnStart || notice.Event == rollout.OnHalt {
		notice.Changes = first(changeStatuses(&state.planRun, state.Clusters), maxChanges)
	}
	for _, endpoint := range state.Plan.Notify {
		if len(state.Outbox) < maxQueued || notice.Event != rollout.OnApproval {
			state.Outbox = append(state.Outbox, rollout.NotifyRequest{Endpoint: endpoint, Notice: notice})
		}
	}
}

// announceStart queues the notice of the start, once the preflight has passed. A rollout of release 4a7444d has no runner, and
// sends none.
func (n *notices) announceStart(ctx workflow.Context) {
	if !n.state.Announced && n.state.Owner.Runner.Known() {
		n.state.Announced = true
		n.queue(ctx, rollout.Notice{Event: rollout.OnStart})
	}
}

// run sends to each endpoint in order, and to different ones side by side, so that a dead one delays no other.
func (n *notices) run(ctx workflow.Context) {
	busy := map[string]bool{}
	sendable := func(request rollout.NotifyRequest) bool { return !busy[request.Endpoint] }
	for until(ctx, func() bool { return slices.ContainsFunc(n.state.Outbox, sendable) }) {
		request := n.state.Outbox[slices.IndexFunc(n.state.Outbox, sendable)]
		busy[request.Endpoint] = true
		workflow.Go(ctx, func(ctx workflow.Context) {
			n.send(ctx, request)
			busy[request.Endpoint] = false
		})
	}
}

// send takes the notice out of the outbox only afterwards, so that continue-as-new loses none.
func (n *notices) send(ctx workflow.Context, request rollout.NotifyRequest) {
	notify := call{activity: rollout.ActivityNotify, summary: "Notify " + request.Endpoint, attempts: 6, timeout: 30 * time.Second}
	if _, err := execute[none](ctx, notify, request); err != nil {
		n.journal.note(ctx, scope{}, "Could not notify "+request.Endpoint+": "+err.Error())
	}
	sent := slices.IndexFunc(n.state.Outbox, func(queued rollout.NotifyRequest) bool { return queued.Endpoint == request.Endpoint })
	n.state.Outbox = slices.Delete(n.state.Outbox, sent, sent+1)
}

// awaitLast gives the notices that are still queued a moment to leave, before the workflow ends.
func (n *notices) awaitLast(ctx workflow.Context) {
	const patience = 5 * time.Second
	if len(n.state.Outbox) > 0 {
		atMost(ctx, patience, "Let the last notifications leave", func() bool { return len(n.state.Outbox) == 0 })
	}
}
