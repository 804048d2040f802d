package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"
)

// until waits for a condition, and reports false if ctx is cancelled first.
func until(ctx workflow.Context, condition func() bool) bool {
	return workflow.Await(ctx, condition) == nil
}

func untilCancelled(ctx workflow.Context) { until(ctx, func() bool { return false }) }

// atMost waits for a condition, but no longer than a timeout. The web UI shows the title beside the timer.
func atMost(ctx workflow.Context, timeout time.Duration, title string, condition func() bool) {
	options := workflow.AwaitOptions{Timeout: timeout, TimerOptions: workflow.TimerOptions{Summary: title}}
	_, _ = workflow.AwaitWithOptions(ctx, options, condition)
}

// sleep waits for a timer, and reports false if ctx is cancelled first.
func sleep(ctx workflow.Context, length time.Duration, title string) bool {
	return workflow.NewTimerWithOptions(ctx, length, workflow.TimerOptions{Summary: title}).Get(ctx, nil) == nil
}

// stopWhen calls stop, in a goroutine of its own, once a condition is true or ctx is cancelled.
func stopWhen(ctx workflow.Context, stop workflow.CancelFunc, condition func() bool) {
	workflow.Go(ctx, func(ctx workflow.Context) {
		until(ctx, condition)
		stop()
	})
}

// inParallel does a job for each item, at most limit at a time, and reports whether all succeeded. It starts no further
// job once ctx is cancelled, and returns only when every job that it started has.
func inParallel[T any](ctx workflow.Context, items []T, limit int, job func(workflow.Context, T) bool) bool {
	next, succeeded := 0, 0
	group := workflow.NewWaitGroup(ctx)
	for range min(max(limit, 1), len(items)) {
		group.Go(ctx, func(ctx workflow.Context) {
			for next < len(items) && ctx.Err() == nil {
				item := items[next]
				next++
				if job(ctx, item) {
					succeeded++
				}
			}
		})
	}
	group.Wait(ctx)
	return succeeded == len(items)
}
