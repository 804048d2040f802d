package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"stagger.dev/stagger/rollout"
)

// cutOff is the type of the failure that Temporal gives an accepted update when its run closes or continues as new.
const cutOff = "AcceptedUpdateCompletedWorkflow"

// Control sends a control to an open rollout. A refusal is the error.
func (c *Client) Control(ctx context.Context, run Run, verb rollout.Verb, control rollout.Control) (rollout.Verdict, error) {
	return c.update(ctx, run, time.Minute, client.UpdateWorkflowOptions{UpdateName: string(verb), Args: []any{control}})
}

// Signal stores a control for a rollout that can't answer yet. Its verdict will be among the events.
func (c *Client) Signal(ctx context.Context, run Run, verb rollout.Verb, control rollout.Control) error {
	if err := c.Temporal.SignalWorkflow(ctx, run.Name, "", string(verb), control); err != nil {
		return c.failed(string(verb)+" "+run.Name, err)
	}
	return nil
}

// Replace supersedes an open rollout's plan, which takes a preflight of every cluster.
func (c *Client) Replace(ctx context.Context, run Run, replacement rollout.Replacement) (rollout.Verdict, error) {
	return c.update(ctx, run, 15*time.Minute, client.UpdateWorkflowOptions{UpdateName: rollout.UpdateReplace, Args: []any{replacement}})
}

// update sends an update until it has a verdict, or limit has passed. Every attempt has the same ID, by which Temporal
// tells a repeat.
func (c *Client) update(ctx context.Context, run Run, limit time.Duration, options client.UpdateWorkflowOptions) (rollout.Verdict, error) {
	// An update that no worker takes stays with Temporal, and might apply long after this command has reported failure.
	if _, err := c.Status(ctx, run); err != nil {
		return rollout.Verdict{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	options.WorkflowID = run.Name
	options.UpdateID = rand.Text()
	options.WaitForStage = client.WorkflowUpdateStageCompleted
	for {
		verdict, err := c.send(ctx, options)
		if err == nil {
			return verdict, nil
		}
		refusal, fromWorkflow := errors.AsType[*temporal.ApplicationError](err)
		wasCutOff := fromWorkflow && refusal.Type() == cutOff
		lacksVerdict := wasCutOff || isOutage(err) || is[*serviceerror.NotFound](err) || ctx.Err() != nil
		switch {
		case fromWorkflow && !wasCutOff:
			return verdict, fmt.Errorf("%s refused %s: %s", run.Name, options.UpdateName, refusal.Message())
		case !lacksVerdict:
			return verdict, c.failed(options.UpdateName+" "+run.Name, err)
		}
		if latest, err := c.Latest(ctx, run.Name); err == nil && !latest.Open {
			return verdict, fmt.Errorf("%s has ended as %s", run.Name, latest.State)
		}
		if !sleep(ctx, 100*time.Millisecond) {
			return verdict, fmt.Errorf("%w the verdict on %s, which may yet apply: see `stagger status %s`",
				ErrLost, options.UpdateName, rollout.ShellWord(run.Name))
		}
	}
}

func (c *Client) send(ctx context.Context, options client.UpdateWorkflowOptions) (rollout.Verdict, error) {
	var verdict rollout.Verdict
	handle, err := c.Temporal.UpdateWorkflow(ctx, options)
	if err == nil {
		err = handle.Get(ctx, &verdict)
	}
	return verdict, err
}
