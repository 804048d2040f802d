package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/workflows"
)

// ErrOpen says that another command opened a rollout of the name first.
var ErrOpen = errors.New("already open")

// Start starts a rollout of a plan's text. The idempotency key may be empty.
func (c *Client) Start(ctx context.Context, name, summary, text, idempotencyKey string) (Run, error) {
	return c.start(ctx, Run{Name: name, TaskQueue: c.TaskQueue, IdempotencyKey: idempotencyKey}, summary, text)
}

// Undo starts the rollback of the newest closed rollout of a name that changed something. It inherits that rollout's
// idempotency key, so that a repeated `run` reports the rollback and not the completion before it. If Temporal knows no
// such rollout, or the request names clusters, the rollback goes by the clusters' records.
func (c *Client) Undo(ctx context.Context, latest Run, request rollout.UndoRequest) (Run, error) {
	changed, found, err := c.Find(ctx, latest, func(run Run) bool { return run.Changed })
	if err != nil {
		return Run{}, err
	}
	if !found || request.NamesClusters() {
		return c.undoFromRecords(ctx, latest.Name, request)
	}
	if err := c.RequireWorker(ctx, changed.TaskQueue); err != nil {
		return Run{}, err
	}
	answer, err := c.query(ctx, changed, rollout.QueryCheckpoint, request.Control)
	if err != nil {
		return Run{}, err
	}
	var checkpoint json.RawMessage
	if err := answer.Get(&checkpoint); err != nil {
		return Run{}, fmt.Errorf("read the checkpoint of %s: %w", changed.Name, err)
	}
	return c.start(ctx, changed, "Roll back "+rollout.Markdown(changed.Name), nil, checkpoint)
}

func (c *Client) undoFromRecords(ctx context.Context, name string, request rollout.UndoRequest) (Run, error) {
	if err := c.RequireWorker(ctx, c.TaskQueue); err != nil {
		return Run{}, err
	}
	return c.start(ctx, Run{Name: name, TaskQueue: c.TaskQueue}, "Roll back "+rollout.Markdown(name), nil, workflows.UndoFromRecords(request))
}

// AllowTakeover lets a rollout take its name over from an embedded server that has stopped, and did not run in CI. If the signal is
// lost, the rollout goes on waiting and says what to type.
func (c *Client) AllowTakeover(ctx context.Context, run Run) {
	ctx, cancel := context.WithTimeout(ctx, c.patience())
	defer cancel()
	_ = c.Temporal.SignalWorkflow(ctx, run.Name, "", rollout.SignalTakeOver, nil)
}

// start starts a workflow with the name, the task queue and the idempotency key of like.
func (c *Client) start(ctx context.Context, like Run, summary string, args ...any) (Run, error) {
	options := client.StartWorkflowOptions{
		ID: like.Name, TaskQueue: like.TaskQueue, StaticSummary: rollout.Clip(summary, 200), WorkflowExecutionErrorWhenAlreadyStarted: true,
	}
	options.Memo = map[string]any{rollout.MemoRunner: c.Runner}
	if like.IdempotencyKey != "" {
		options.Memo[rollout.MemoIdempotencyKey] = like.IdempotencyKey
	}
	call, cancel := context.WithTimeout(ctx, c.patience())
	defer cancel()
	started, err := c.Temporal.ExecuteWorkflow(call, options, workflowType(like.Name), args...)
	switch {
	case is[*serviceerror.WorkflowExecutionAlreadyStarted](err):
		return Run{}, fmt.Errorf("%s is %w", like.Name, ErrOpen)
	case err != nil:
		return Run{}, c.failed("start "+like.Name, err)
	}
	run := Run{Name: like.Name, ID: started.GetRunID(), TaskQueue: like.TaskQueue, Open: true, StartedBy: c.Runner}
	run.StartedAt = time.Now()
	return run, c.confirm(ctx, run)
}

// confirm withdraws a rollout that no worker picks up. Temporal lists a dead worker for minutes, and a rollout left in
// its queue would begin, with nobody watching, whenever a worker came back.
func (c *Client) confirm(ctx context.Context, run Run) error {
	if c.OwnWorker {
		return nil
	}
	wait, cancel := context.WithTimeout(ctx, pickUpWait)
	defer cancel()
	if c.pickedUp(wait, run, true) || ctx.Err() != nil {
		return nil
	}
	check, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	if c.pickedUp(check, run, false) {
		return nil
	}
	if err := c.Temporal.TerminateWorkflow(check, run.Name, run.ID, "no worker picked it up"); err != nil {
		return c.failed("withdraw "+run.Name+", which no worker has picked up", err)
	}
	return c.noWorker(run.TaskQueue)
}

// pickUpWait is how long a worker may take to pick a new rollout up.
const pickUpWait = 10 * time.Second

// pickedUp reports whether a worker has begun a task of the run. With wait, it waits for that until the context ends.
func (c *Client) pickedUp(ctx context.Context, run Run, wait bool) bool {
	events := c.Temporal.GetWorkflowHistory(ctx, run.Name, run.ID, wait, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for events.HasNext() {
		event, err := events.Next()
		if err != nil {
			// A wait that has run out is a no. But if the last look fails, nothing shows that the run was not picked up.
			return !wait
		}
		if event.GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_STARTED {
			return true
		}
	}
	return false
}
