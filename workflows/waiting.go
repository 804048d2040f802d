package workflows

import "go.temporal.io/sdk/workflow"

// inParallel does a job for each item, at most limit at a time, and reports whether all succeeded. It starts no further
// job once ctx is cancelled, and returns only when every job that it started has.
func inParallel[T any](ctx workflow.Context, items []T, limit int, job func(workflow.Context, T) bool) bool {
	next, succeeded := 0, 0
	group := workflow.NewWaitGroup(ctx)
	for range min(max(limit, 1), len(items)) {
		group.Go(ctx, func(ctx workflow.Context) {
			for next < len(items) && ctx.Err() == nil {
				next++
				if job(ctx, items[next-1]) {
					succeeded++
				}
			}
		})
	}
	group.Wait(ctx)
	return succeeded == len(items)
}

// until waits for a condition, and reports false if ctx is cancelled first.
func until(ctx workflow.Context, condition func() bool) bool {
	return workflow.Await(ctx, condition) == nil
}
