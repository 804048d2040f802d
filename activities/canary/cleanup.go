package canary

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// Cleanup puts away each canary that stands, by the same course as a rollback, but leaves the incumbent's template as it
// is. It is safe to repeat for the reasons that Start is.
func (k *Kind) Cleanup(ctx context.Context, request rollout.Request) (rollout.Leftovers, error) {
	var leftovers rollout.Leftovers
	t, err := k.connect(ctx, request)
	if err != nil {
		return leftovers, err
	}
	t.leaving = true
	targets, err := t.recorded(ctx)
	if err != nil {
		return leftovers, err
	}
	for _, target := range targets {
		n, err := t.putAway(ctx, target)
		if err != nil {
			return leftovers, err
		}
		if len(n.history.Standing()) > 0 {
			leftovers.Changed = append(leftovers.Changed, target.String())
		}
		if n.base.Open {
			leftovers.Left = append(leftovers.Left, fmt.Sprintf(
				"the canary of %s still stands, since removing it waits for %s; `stagger rollback` goes on from there", target, n.due.waitsFor))
		}
	}
	return leftovers, nil
}

// putAway gives up on a wait that is hopeless or outlasts the progress timeout: the contender may be what still serves.
func (t *tier) putAway(ctx context.Context, target changes.Target) (finding, error) {
	ctx, changed := kube.Observe(ctx)
	patience := time.NewTimer(t.Tier.Timeout())
	defer patience.Stop()
	for {
		n, err := t.find(ctx, target, t.read)
		if err != nil || n.due == (act{}) || n.hopeless(ctx) != nil {
			return n, err
		}
		if n.due.verb != "" {
			if _, err := t.attempt(ctx, target, n.move(n.due).ID); err != nil {
				return n, err
			}
			n.due.waitsFor = "something else to stop undoing it"
		}
		select {
		case <-ctx.Done():
			return n, ctx.Err()
		case <-patience.C:
			return n, nil
		case <-changed:
		case <-time.After(cmp.Or(n.recheck(0), time.Second)):
		}
	}
}
