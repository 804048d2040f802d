package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"stagger.dev/stagger/rollout"
)

// An Autoroll reaches its rollout through these two activities. A child's handle would not survive continue-as-new, and
// a workflow can send no update.

// follow reads a rollout's standing, or waits for it to change. It only reads.
func follow(ctx context.Context, request rollout.FollowRequest) (rollout.Standing, error) {
	const poll = time.Second
	c := activity.GetClient(ctx)
	// Only a run whose history has grown is queried, so one that rests for weeks is left to rest.
	for seen := (*workflow.WorkflowExecutionInfo)(nil); ctx.Err() == nil; sleep(ctx, poll, nil) {
		run, err := lastRun(ctx, c, request)
		if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
			return rollout.Standing{}, nil
		} else if err != nil {
			return rollout.Standing{}, err
		}
		if request.Run = run.GetExecution().GetRunId(); request.Run == seen.GetExecution().GetRunId() && run.GetHistoryLength() == seen.GetHistoryLength() {
			continue
		}
		seen = run
		standing, err := standingOf(ctx, c, run)
		if err != nil || standing.Digest() != request.Known {
			return standing, err
		}
	}
	return rollout.Standing{}, ctx.Err()
}

// lastRun finds the latest run of the rollout that is meant, though another may have taken its name since.
func lastRun(ctx context.Context, c client.Client, request rollout.FollowRequest) (*workflow.WorkflowExecutionInfo, error) {
	described, err := c.DescribeWorkflowExecution(ctx, request.Name, "")
	if err == nil && request.ID != "" && described.GetWorkflowExecutionInfo().GetFirstRunId() != request.ID {
		closed := c.GetWorkflow(ctx, request.Name, request.Run)
		// This leads past each continue-as-new. How the rollout ended is for its standing to say.
		_ = closed.Get(ctx, nil)
		described, err = c.DescribeWorkflowExecution(ctx, request.Name, closed.GetRunID())
	}
	return described.GetWorkflowExecutionInfo(), err
}

func standingOf(ctx context.Context, c client.Client, run *workflow.WorkflowExecutionInfo) (standing rollout.Standing, err error) {
	open := run.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_RUNNING || run.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW
	answer, err := c.QueryWorkflow(ctx, run.GetExecution().GetWorkflowId(), run.GetExecution().GetRunId(), rollout.QueryStanding)
	if err == nil {
		err = answer.Get(&standing)
	}
	// One that was terminated before it began, or that no longer replays, will never answer.
	_, failed := errors.AsType[*serviceerror.QueryFailed](err)
	if _, unbegun := errors.AsType[*serviceerror.WorkflowNotReady](err); !open && (failed || unbegun) {
		err = nil
	}
	standing.ID, standing.Run, standing.Open = run.GetFirstRunId(), run.GetExecution().GetRunId(), open
	if !open && standing.Outcome == "" {
		standing.Reason, standing.Bars = "terminated", standing.Bars.With(standing.Checked.Suspects()...)
	}
	return standing, err
}

// renew asks a rollout to take up a newer change. A retry joins the same update, or else finds nothing new.
func renew(ctx context.Context, request rollout.RenewRequest) (rollout.Renewed, error) {
	info := activity.GetInfo(ctx)
	handle, err := activity.GetClient(ctx).UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		WorkflowID: request.Name, FirstExecutionRunID: request.ID, UpdateID: info.WorkflowExecution.RunID + "/" + info.ActivityID,
		UpdateName: rollout.UpdateRenew, Args: []any{request.Renewal}, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err == nil {
		err = handle.Get(ctx, nil)
	}
	if refusal, refused := errors.AsType[*temporal.ApplicationError](err); refused {
		return rollout.Renewed{Refusal: refusal.Message()}, nil
	}
	if _, closed := errors.AsType[*serviceerror.NotFound](err); closed {
		return rollout.Renewed{Refusal: "the rollout has ended"}, nil
	}
	return rollout.Renewed{}, err
}
