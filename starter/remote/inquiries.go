package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"stagger.dev/stagger/rollout"
)

// ErrOnlyRecords says that a rollback would go by the clusters' records, since Temporal knows no run that changed something.
var ErrOnlyRecords = errors.New("only the records know the rollout")

// History returns up to limit rollouts of a name, newest first. The latest is one of them.
func (c *Client) History(ctx context.Context, latest Run, limit int) ([]Run, error) {
	var earlier []Run
	_, _, err := c.Find(ctx, Run{Name: latest.Name, ID: latest.ID, Open: true}, func(run Run) bool {
		if run.ID != latest.ID {
			earlier = append(earlier, run)
		}
		return len(earlier) >= limit-1
	})
	return slices.Concat([]Run{latest}, earlier), err
}

// Plan reads the plan that a rollout runs, or ran last.
func (c *Client) Plan(ctx context.Context, run Run) (rollout.StoredPlan, error) {
	return inquire[rollout.StoredPlan](ctx, c, run, rollout.QueryPlan)
}

// PreviewUndo says what a rollback would do. It asks the run to which the rollback would go.
func (c *Client) PreviewUndo(ctx context.Context, latest Run, request rollout.UndoRequest) (rollout.UndoPreview, error) {
	run, found, err := c.Find(ctx, latest, func(run Run) bool { return run.Open || run.Changed })
	switch {
	case err != nil:
		return rollout.UndoPreview{}, err
	case !found || request.NamesClusters():
		return rollout.UndoPreview{}, ErrOnlyRecords
	}
	return inquire[rollout.UndoPreview](ctx, c, run, rollout.QueryUndoPreview, request.Control, !run.Open)
}

// inquire sends a query that only reads, to an open rollout or a closed one.
func inquire[T any](ctx context.Context, c *Client, run Run, kind string, args ...any) (result T, err error) {
	if err := c.RequireWorker(ctx, run.TaskQueue); err != nil {
		return result, err
	}
	if run.Open {
		// An open rollout continues as new, so it is asked by name.
		run.ID = ""
	}
	answer, err := c.query(ctx, run, kind, args...)
	if err != nil {
		return result, err
	}
	if err := answer.Get(&result); err != nil {
		return result, fmt.Errorf("read the answer of %s: %w", run.Name, err)
	}
	return result, nil
}
