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

// Cleanup puts away each canary that is set up, by the same course as a rollback, but leaves the incumbent's template as it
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
	if err := changes.Open(t.cluster, request).HandBack(ctx); err != nil {
		return leftovers, err
	}
	findings, err := t.putAway(ctx, targets)
	if err != nil {
		return leftovers, err
	}
	for _, found := range findings {
		if len(found.history.NotUndone()) > 0 {
			leftovers.Changed = append(leftovers.Changed, found.target.String())
		}
		if found.base.Open {
			leftovers.Left = append(leftovers.Left, found.whyLeft())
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
	patience := time.NewTimer(allowed)
	defer patience.Stop()
	made := map[string]bool{}
	lastLook := false
	for {
		round, err := t.advanceEach(ctx, targets, made)
		if err != nil {
			return nil, err
		}
		if round.headway {
			lastLook = false
			patience.Reset(allowed)
		}
		if !round.unfinished || lastLook {
			return round.findings, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-patience.C:
			lastLook = true
		case <-changed:
		case <-time.After(rollout.Sooner(round.recheck, time.Second)):
		}
	}
}

// cleanupRound is what came of one look at each Deployment.
type cleanupRound struct {
	findings []finding
	// unfinished says that a canary is still worth working on, and headway that a move was made for the first time.
	unfinished, headway bool
	recheck             time.Duration
}

// advanceEach makes the move that is due for each Deployment, and adds its ID to made.
func (t *tier) advanceEach(ctx context.Context, targets []changes.Target, made map[string]bool) (cleanupRound, error) {
	var round cleanupRound
	for _, target := range targets {
		found, err := find(ctx, target, t.read)
		if err != nil {
			return round, err
		}
		round.findings = append(round.findings, found)
		round.recheck = rollout.Sooner(round.recheck, found.recheck())
		if found.due.none() || found.mustStay() {
			continue
		}
		round.unfinished = true
		if !found.due.writes() {
			continue
		}
		id := found.move(found.due).ID
		if _, err := t.attempt(ctx, target, id); err != nil {
			return round, err
		}
		// A wait for the traffic is no headway: something that keeps undoing a shift makes each such wait a new one.
		if !made[id] && found.due.verb != settle {
			made[id] = true
			round.headway = true
		}
	}
	return round, nil
}

// mustStay reports whether it is no use to wait for the incumbent, or wrong to give it the traffic.
func (f finding) mustStay() bool {
	noneStarting := f.facts.incumbent.available+f.facts.incumbent.ailing >= f.facts.full
	if f.due.waitsForIncumbent() && f.incumbent != nil && noneStarting {
		if _, hopeless := awaitedPod(f.incumbent); hopeless {
			return true
		}
	}
	hopeless, _ := f.hopelessPod()
	return hopeless != nil || f.coversRollback()
}

// coversRollback reports whether a halt finds the earlier template serving on the contender, and the release still on
// the incumbent.
func (f finding) coversRollback() bool {
	_, released := f.history.NextUndo()
	return f.Goal.Withdraw && f.Goal.Undo && released && !f.facts.stale && f.facts.contender.serves()
}

// whyLeft words the leftover of a canary that could not be put away.
func (f finding) whyLeft() string {
	why := "removing it waits for " + cmp.Or(f.due.waitsFor, "something else to stop undoing it")
	if f.coversRollback() {
		why = "it has the earlier template and the incumbent does not"
	}
	text := fmt.Sprintf("the canary of %s still stands, since %s", f.target, why)
	if f.Goal.Withdraw {
		return text
	}
	return text + "; `stagger rollback` goes on from there"
}
