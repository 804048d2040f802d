package workloads

import (
	"context"
	"fmt"

	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// offer lists, in each wave, no more moves of the workload than its budgets could admit.
func (d *drive) offer(ctx context.Context) (err error) {
	// Restoring a template at once keeps a pod that dies meanwhile from coming back with the change.
	immediate := d.due != nil && d.due.Purpose != changes.Change
	if immediate && d.prepared(d.member) {
		d.chore(d.member, *d.due)
	}
	for _, sh := range d.shares {
		switch {
		case sh.outdated == 0, immediate, d.writing(d.member), !d.prepared(d.member):
		case d.awaits != "":
			sh.wave.block(d.awaits, true)
		case d.due != nil:
			// Just in time: a workload is untouched until a wave with one of its pods has its turn.
			move := d.identified(writeMove(*d.due, d.history))
			move.ID += " in " + sh.wave.Name
			move.Mends = len(sh.broken) > 0
			sh.wave.offer(move)
			// Starting the first evictions beside the write saves two activities in each zone. A patch or a manifest
			// might also change what they were judged by, such as the replicas.
			if d.spec.Patch == nil && d.Manifest == nil && d.behind && len(sh.broken) == 0 {
				err = d.offerEvictions(ctx, sh)
			}
		case !d.state.Observed:
			// A pod that is evicted before the controller has seen the template comes back as it was.
			sh.wave.block("the controller to observe "+d.name, false)
		default:
			if err = d.offerRepairs(ctx, sh); err == nil {
				err = d.offerEvictions(ctx, sh)
			}
		}
		if err != nil {
			return err
		}
	}
	if d.due != nil {
		d.await(d.name + " to be written")
	}
	return nil
}

func (d *drive) offerRepairs(ctx context.Context, sh *share) error {
	limit := d.budget(sh.pods)
	for _, at := range sh.broken[:min(len(sh.broken), max(0, limit-d.mending))] {
		p := &d.state.Places[at]
		move := d.podMove(d.member, p, repair, d.siteOf(p))
		move.Claims = []rollout.Claim{{Of: "repairs of " + d.name, Count: 1, Limit: limit}}
		if d.state.Ordered() && d.gap != nil {
			// The wave in flight waits for this pod, so the repair can't wait for that wave to end.
			move.Wave, move.Claims = d.gap.Wave, nil
		}
		move, allowed, err := d.guarded(ctx, move, p, sh.wave)
		if err != nil {
			return err
		}
		if allowed {
			sh.wave.offer(move)
		}
	}
	return nil
}

func (d *drive) offerEvictions(ctx context.Context, sh *share) error {
	limit := d.budget(sh.pods) - d.down
	room := limit - d.evicting
	if room <= 0 && d.down > 0 {
		sh.wave.block(fmt.Sprintf("room in the budget of %s: %s", d.name, d.firstDown()), false)
	}
	// Under OrderedReady, evicting ever lower pods would starve one that has yet to be created again.
	if room <= 0 || len(sh.healthy) == 0 || d.state.Ordered() && d.gap != nil {
		return nil
	}
	budgets, err := d.disruptionBudgets(ctx, d.Target.Namespace)
	if err != nil {
		return err
	}
	for _, at := range sh.healthy {
		p := &d.state.Places[at]
		if at > d.lowest {
			sh.wave.block(fmt.Sprintf("%s to be ready, without which OrderedReady would not create %s again", d.state.Places[d.lowest].Key, p.Key), false)
			continue
		}
		allowance := budgets.For(p.Pod)
		move := d.podMove(d.member, p, evict, d.siteOf(p))
		move.Claims = append(besideNoRoll(allowance), rollout.Claim{Of: d.name, Count: 1, Limit: limit})
		move, allowed, err := d.guarded(ctx, move, p, sh.wave)
		if err != nil {
			return err
		}
		if !allowed {
			continue
		}
		if refusal := sh.wave.spend(allowance); refusal != "" {
			sh.wave.block(refusal, false)
			continue
		}
		sh.wave.offer(move)
		if room--; room == 0 {
			break
		}
	}
	return nil
}

func (d *drive) firstDown() string {
	for i := range d.state.Places {
		if p := &d.state.Places[i]; !p.Available && !d.skipsPod(d.member, p) {
			return d.state.Name(p) + " " + p.Why
		}
	}
	return "a pod is being replaced"
}
