package activities

import (
	"cmp"
	"context"
	"time"

	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/rollout"
)

// monitor surveys a canary that has its shares, until it fails or has been blocked for the whole progress timeout. It
// only reads.
func (a *Activities) monitor(ctx context.Context, request rollout.Request) (rollout.Sighting, error) {
	const rest, recheckWhileBlocked = 200 * time.Millisecond, time.Second
	ctx, changed := cache.Observe(ctx)
	pulse := pulseOf(ctx)
	var blockage blockage
	for ctx.Err() == nil {
		watched := pulse.elapsed()
		sighting := a.look(ctx, request, rollout.Turn{})
		overdue := blockage.see(sighting, watched, request.Tier.Timeout())
		sighting.Survey.Failure = cmp.Or(sighting.Survey.Failure, overdue)
		if sighting.Survey.Failure != nil {
			return sighting, ctx.Err()
		}
		pulse.tell(waitsOf(sighting.Survey))

		wait := cmp.Or(sighting.Survey.Recheck, time.Minute)
		if blockage.blocked {
			wait = recheckWhileBlocked
		}
		sleep(ctx, rest, nil)
		sleep(ctx, wait, changed)
	}
	return rollout.Sighting{}, ctx.Err()
}

// blockage times how long a canary has been blocked without a break.
type blockage struct {
	blocked bool
	since   time.Duration
}

// see takes in a sighting that was made after so much watching, and returns a failure once the timeout is used up. An
// outage is no failure here: the next move runs into it.
func (b *blockage) see(sighting rollout.Sighting, watched, timeout time.Duration) *rollout.Failure {
	blocker := sighting.Survey.Blocker
	switch {
	case sighting.Blind || blocker == nil:
		*b = blockage{}
	case !b.blocked:
		*b = blockage{blocked: true, since: watched}
	case watched-b.since >= timeout:
		return rollout.TimedOutWaiting(timeout, blocker.WaitsFor)
	}
	return nil
}
