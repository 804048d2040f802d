package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"
)

// perTask is how many requests of a size one workflow task may send. Temporal terminates a workflow that asks for more than
// 4 MiB in one.
func perTask(size int) int {
	const room = 2 << 20
	return max(1, room/max(1, size))
}

// turnstile lets count callers through, no more than batch in one workflow task. A caller is told false if ctx is cancelled.
func turnstile(ctx workflow.Context, count, batch int) func(workflow.Context) bool {
	admitted, asked := batch, 0
	workflow.Go(ctx, func(ctx workflow.Context) {
		options := workflow.TimerOptions{Summary: "Send the next batch"}
		for admitted < count && workflow.NewTimerWithOptions(ctx, time.Millisecond, options).Get(ctx, nil) == nil {
			admitted += batch
		}
	})
	return func(ctx workflow.Context) bool {
		turn := asked
		asked++
		return until(ctx, func() bool { return turn < admitted })
	}
}

// outflow counts the bytes that callers who know nothing of each other send in one workflow task.
type outflow struct {
	task  time.Time
	bytes int
}

// admit waits for a workflow task that has room for a request of a size. It reports false if ctx is cancelled first.
func (o *outflow) admit(ctx workflow.Context, size int) bool {
	const room = 1 << 20
	for {
		if now := workflow.Now(ctx); !now.Equal(o.task) {
			*o = outflow{task: now}
		}
		if o.bytes == 0 || o.bytes+size <= room {
			o.bytes += size
			return ctx.Err() == nil
		}
		if workflow.NewTimerWithOptions(ctx, time.Millisecond, workflow.TimerOptions{Summary: "Send the next batch"}).Get(ctx, nil) != nil {
			return false
		}
	}
}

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
