package chaos

import (
	"context"
	"sync"
	"time"
)

// A clock counts Stagger's writes, by which faults fall due.
type clock struct {
	mu     sync.Mutex
	writes int
	last   time.Time
	ranOut bool
	ticked chan struct{}
}

func newClock() *clock { return &clock{last: time.Now(), ticked: make(chan struct{})} }

func (c *clock) tick() { c.change(func() { c.writes, c.last = c.writes+1, time.Now() }) }

// runOut makes every fault due, for a rollout that has come to rest after fewer writes than were estimated.
func (c *clock) runOut() { c.change(func() { c.ranOut = true }) }

func (c *clock) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
	close(c.ticked)
	c.ticked = make(chan struct{})
}

func (c *clock) idle() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.last)
}

func (c *clock) due(f fault) (bool, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ranOut || c.writes >= f.afterWrites, c.ticked
}

// await reports false if the context ends before the fault is due.
func (c *clock) await(ctx context.Context, f fault) bool {
	for ctx.Err() == nil {
		due, ticked := c.due(f)
		if due {
			linger(ctx, f.delay)
			break
		}
		select {
		case <-ticked:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// linger lets a fault last. No verdict depends on how long it really takes.
func linger(ctx context.Context, duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-ctx.Done():
	}
}
