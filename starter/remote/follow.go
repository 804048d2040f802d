package remote

import (
	"context"
	"errors"
	"reflect"
	"time"

	"stagger.dev/stagger/rollout"
)

const (
	// A query costs Temporal and the worker time that the rollout needs, so a quiet rollout is asked less often.
	briskPoll = 500 * time.Millisecond
	slowPoll  = 2 * time.Second
	// outageLimit is how long a follower waits for Temporal or a worker to come back.
	outageLimit = 5 * time.Minute
)

// A Follower is told how a rollout goes.
type Follower interface {
	// Show is given each new status, the last one included.
	Show(rollout.Status)
	// Trouble is told why the status can't be read, and nil once it can again.
	Trouble(error)
}

// An answer is the outcome of one attempt to read the status.
type answer struct {
	status rollout.Status
	err    error
}

// Follow shows a rollout until it closes or enough says so. It returns the last status that it saw, also with an error.
func (c *Client) Follow(ctx context.Context, run Run, follower Follower, enough func(rollout.Status) bool) (rollout.Status, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer)
	go c.awaitResult(ctx, run, answers)
	if run.Open {
		go c.poll(ctx, run, answers)
	}
	var last rollout.Status
	var troubledSince time.Time
	for {
		var next answer
		select {
		case <-ctx.Done():
			return last, ctx.Err()
		case next = <-answers:
		}
		if next.err != nil {
			if troubledSince.IsZero() {
				troubledSince = time.Now()
			}
			mayPass := errors.Is(next.err, ErrLost) || errors.Is(next.err, errNoWorker)
			if !mayPass || time.Since(troubledSince) > outageLimit {
				return last, next.err
			}
			follower.Trouble(next.err)
			continue
		}
		if !troubledSince.IsZero() {
			troubledSince = time.Time{}
			follower.Trouble(nil)
		}
		last = next.status
		follower.Show(last)
		if last.State.Closed() || enough(last) {
			return last, nil
		}
	}
}

// awaitResult learns of the end at once, without a worker. While the rollout is open, poll reports any trouble.
func (c *Client) awaitResult(ctx context.Context, run Run, answers chan<- answer) {
	for {
		status, err := c.result(ctx, run)
		if err == nil || !run.Open {
			deliver(ctx, answers, answer{status, err})
		}
		if err == nil || !sleep(ctx, briskPoll) {
			return
		}
	}
}

// poll queries an open rollout, and passes on each error and each status that differs from the last.
func (c *Client) poll(ctx context.Context, run Run, answers chan<- answer) {
	var last answer
	pause := briskPoll
	for {
		status, err := c.queryStatus(ctx, run)
		switch {
		case status.State.Closed():
			// Only the result counts as the end. A command that hosts the server must not exit before that is stored.
		case err == nil && last.err == nil && reflect.DeepEqual(status, last.status):
			pause = min(pause*5/4, slowPoll)
		default:
			last = answer{status, err}
			pause = briskPoll
			deliver(ctx, answers, last)
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

// deliver passes an answer on, unless the context has ended. Such an answer would only be the context's own error.
func deliver(ctx context.Context, answers chan<- answer, next answer) {
	if ctx.Err() != nil {
		return
	}
	select {
	case answers <- next:
	case <-ctx.Done():
	}
}
