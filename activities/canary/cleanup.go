package canary

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"stagger.dev/stagger/activities/kube/cache"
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
	findings, err := t.putAway(ctx, targets)
	if err != nil {
		return leftovers, err
	}
	for _, n := range findings {
		if len(n.history.NotUndone()) > 0 {
			leftovers.Changed = append(leftovers.Changed, n.target.String())
		}
		if n.base.Open {
			leftovers.Left = append(leftovers.Left, n.leftStanding())
		}
	}
	return leftovers, nil
}

// putAway leads the Deployments side by side, so that a failed canary doesn't wait for its turn. It gives up on a wait
// that is hopeless or outlasts the progress timeout: the contender may be what still serves.
func (t *tier) putAway(ctx context.Context, targets []changes.Target) ([]finding, error) {
	ctx, changed := cache.Observe(ctx)
	allowed := t.Tier.Timeout()
	if t.Tier.Workloads.HTTPRoute != "" {
		allowed += t.Tier.Workloads.SettlingTime()
	}
	patience, made := time.NewTimer(allowed), map[string]bool{}
	defer patience.Stop()
	for lastLook := false; ; {
		var findings []finding
		var recheck time.Duration
		busy := false
		for _, target := range targets {
			n, err := t.find(ctx, target, t.read)
			if err != nil {
				return nil, err
			}
			findings, recheck = append(findings, n), n.recheck(recheck)
			if n.due == (act{}) || n.mustStay(ctx) {
				continue
			}
			busy = true
			if n.due.verb == "" {
				continue
			}
			id := n.move(n.due).ID
			if _, err := t.attempt(ctx, target, id); err != nil {
				return nil, err
			}
			// Only headway earns more time. Something that keeps undoing a shift makes each wait for the traffic a new one.
			if !made[id] && n.due.verb != settle {
				made[id], lastLook = true, false
				patience.Reset(allowed)
			}
		}
		if !busy || lastLook {
			return findings, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-patience.C:
			lastLook = true
		case <-changed:
		case <-time.After(rollout.Sooner(recheck, time.Second)):
		}
	}
}

// mustStay reports whether it is no use to wait for the incumbent, or wrong to give it the traffic.
func (n finding) mustStay(ctx context.Context) bool {
	waitsForIncumbent := n.due.role == incumbent && n.due.verb == ""
	if waitsForIncumbent && n.incumbent != nil && n.f.incumbent.available+n.f.incumbent.ailing >= n.f.full {
		if _, hopeless := suspect(n.incumbent); hopeless {
			return true
		}
	}
	return n.coversRollback() || n.hopeless(ctx) != nil
}

// coversRollback reports whether a halt finds the earlier template serving on the contender, and the release still on
// the incumbent.
func (n finding) coversRollback() bool {
	_, released := n.history.NextUndo()
	return n.Goal.Withdraw && n.Goal.Undo && released && !n.f.stale && n.f.contender.serves()
}

func (n finding) leftStanding() string {
	why := "removing it waits for " + cmp.Or(n.due.waitsFor, "something else to stop undoing it")
	if n.coversRollback() {
		why = "it has the earlier template and the incumbent does not"
	}
	text := fmt.Sprintf("the canary of %s still stands, since %s", n.target, why)
	if n.Goal.Withdraw {
		return text
	}
	return text + "; `stagger rollback` goes on from there"
}
