package activities

import (
	"context"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"

	"stagger.dev/stagger/activities/stopwatch"
)

// pulse heartbeats for an activity, and measures the time in which its process really ran.
type pulse struct {
	watch *stopwatch.Stopwatch

	mu       sync.Mutex
	waitsFor []string
}

type pulseKey struct{}

func withPulse(ctx context.Context) (context.Context, func()) {
	p := new(pulse)
	p.watch = stopwatch.Start(func() { activity.RecordHeartbeat(ctx, p.details()) })
	// A heartbeat that the end of its activity cuts short is logged as an error, so the end waits for it.
	return context.WithValue(ctx, pulseKey{}, p), p.watch.Close
}

// confirmIfLate closes this race: Temporal hands a task to the open poll of a frozen worker and times it out, the
// rollout is paused or ends, and the worker wakes and reads the task as new. A first heartbeat is sent at once, and ends
// the context if the attempt is over. A prompt task is spared that round trip; a skewed clock only costs it.
func confirmIfLate(ctx context.Context) error {
	const prompt = time.Second
	if time.Since(activity.GetInfo(ctx).StartedTime).Abs() > prompt {
		activity.RecordHeartbeat(ctx)
	}
	return ctx.Err()
}

func pulseOf(ctx context.Context) *pulse {
	p, ok := ctx.Value(pulseKey{}).(*pulse)
	if !ok {
		panic("the activity was not registered through register")
	}
	return p
}

// elapsed returns the time watched so far.
func (p *pulse) elapsed() time.Duration { return p.watch.Elapsed() }

// overslept reports whether Temporal may have given up on this attempt.
func (p *pulse) overslept() bool { return p.watch.HadGap() }

// tell sets the heartbeat's details, which the web UI shows beside a pending activity.
func (p *pulse) tell(waitsFor []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waitsFor = waitsFor
}

func (p *pulse) details() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waitsFor
}
