package activities

import (
	"context"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
)

const (
	beatEvery = 500 * time.Millisecond
	// longestBeat is the longest gap between two beats that still counts as watching. It is below the heartbeat timeout,
	// so an activity notices that it has been stopped before Temporal gives up on it.
	longestBeat = 4 * time.Second
)

// pulse heartbeats for an activity, and measures the time in which its process really ran.
type pulse struct {
	mu       sync.Mutex
	lastBeat time.Time
	watched  time.Duration
	waitsFor []string
	// stopped is closed when the process turns out to have been stopped, by SIGSTOP or a sleeping machine.
	stopped chan struct{}
}

type pulseKey struct{}

func withPulse(ctx context.Context) (context.Context, func()) {
	p := &pulse{lastBeat: time.Now(), stopped: make(chan struct{})}
	done := make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() {
		ticker := time.NewTicker(beatEvery)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				p.elapsed()
				activity.RecordHeartbeat(ctx, p.details())
			}
		}
	})
	// A heartbeat that the end of its activity cuts short is logged as an error, so the end waits for it.
	return context.WithValue(ctx, pulseKey{}, p), func() {
		close(done)
		beating.Wait()
	}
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
func (p *pulse) elapsed() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	// The monotonic clock stands still while a machine sleeps, so the wall clock is asked as well.
	gap := now.Sub(p.lastBeat)
	if max(gap, now.Round(0).Sub(p.lastBeat.Round(0))) <= longestBeat {
		p.watched += gap
	} else if !p.wasStopped() {
		close(p.stopped)
	}
	p.lastBeat = now
	return p.watched
}

// overslept reports whether Temporal may have given up on this attempt.
func (p *pulse) overslept() bool {
	p.elapsed()
	return p.wasStopped()
}

func (p *pulse) wasStopped() bool {
	select {
	case <-p.stopped:
		return true
	default:
		return false
	}
}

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
