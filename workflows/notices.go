package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// notify queues a notice for each of the plan's endpoints. Nothing waits for it to be sent.
func (r *root) notify(ctx workflow.Context, notice rollout.Notice) {
	const maxQueued = 50
	if len(r.Plan.Notify) == 0 {
		return
	}
	notice.Rollout, notice.ID, notice.At = r.Owner.Name, r.Owner.ID, workflow.Now(ctx)
	notice.State, notice.Reason = r.standing()
	notice.Next = r.nextCommands(notice.State)
	for _, endpoint := range r.Plan.Notify {
		if len(r.Outbox) < maxQueued || notice.Event != rollout.OnApproval {
			r.Outbox = append(r.Outbox, rollout.NotifyRequest{Endpoint: endpoint, Notice: notice})
		}
	}
}

// sendNotices sends to each endpoint in order, and to different ones side by side, so that a dead one delays no other.
// A notice leaves the outbox only afterwards, so that continue-as-new loses none.
func (r *root) sendNotices(ctx workflow.Context) {
	busy := map[string]bool{}
	idle := func(request rollout.NotifyRequest) bool { return !busy[request.Endpoint] }
	for until(ctx, func() bool { return slices.ContainsFunc(r.Outbox, idle) }) {
		request := r.Outbox[slices.IndexFunc(r.Outbox, idle)]
		busy[request.Endpoint] = true
		workflow.Go(ctx, func(ctx workflow.Context) {
			c := call{activity: rollout.ActivityNotify, summary: "Notify " + request.Endpoint, attempts: 6, timeout: 30 * time.Second}
			if _, err := execute[none](ctx, c, request); err != nil {
				r.note(ctx, place{}, "Could not notify "+request.Endpoint+": "+err.Error())
			}
			sent := slices.IndexFunc(r.Outbox, func(queued rollout.NotifyRequest) bool { return queued.Endpoint == request.Endpoint })
			r.Outbox = slices.Delete(r.Outbox, sent, sent+1)
			busy[request.Endpoint] = false
		})
	}
}
