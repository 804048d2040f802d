package activities

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// guard surveys a standing canary until it fails, or has been blocked for the whole progress timeout. It only reads. An
// outage is no failure here: the next move runs into it.
func (a *Activities) guard(ctx context.Context, request rollout.Request) (rollout.Sighting, error) {
	const rest, recheck = 200 * time.Millisecond, time.Second
	ctx, changed := cache.Observe(ctx)
	pulse := pulseOf(ctx)
	var blocked bool
	var since time.Duration
	for ctx.Err() == nil {
		watched := pulse.elapsed()
		sighting := a.look(ctx, request, rollout.Turn{})
		survey, wait := &sighting.Survey, cmp.Or(sighting.Survey.Recheck, time.Minute)
		switch timeout := request.Tier.Timeout(); {
		case sighting.Blind, survey.Blocker == nil:
			blocked = false
		case !blocked:
			blocked, since, wait = true, watched, recheck
		case watched-since < timeout, survey.Failure != nil:
			wait = recheck
		default:
			cause := fmt.Sprintf("timed out after %s, waiting for %s", plan.Duration(timeout), survey.Blocker.WaitsFor)
			survey.Failure = &rollout.Failure{Cause: cause, TimedOut: true}
		}
		if survey.Failure != nil {
			return sighting, ctx.Err()
		}
		pulse.tell(waitsOf(*survey))
		sleep(ctx, rest, nil)
		sleep(ctx, wait, changed)
	}
	return rollout.Sighting{}, ctx.Err()
}
