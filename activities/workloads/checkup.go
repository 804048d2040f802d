package workloads

import (
	"context"
	"time"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/rollout"
)

// Checkup judges the pods that have a template which the tier has set or adopted.
func (k *Kind) Checkup(ctx context.Context, request rollout.Request) (checkup rollout.Checkup, err error) {
	t, err := k.connect(ctx, request, fromCaches)
	if err != nil {
		return checkup, err
	}
	histories, err := t.ledger.Read(ctx)
	if err != nil {
		return checkup, err
	}
	for _, target := range histories.Targets() {
		if !apps.IsWorkload(target) || t.skips(target) {
			continue
		}
		state, since, err := apps.InspectChanged(ctx, t.cluster, t.Request, histories.Of(target), &checkup)
		if err != nil {
			return checkup, err
		}
		if state != nil {
			t.examine(&checkup, state, since)
		}
	}
	return checkup, nil
}

// examine adds to a checkup the pods of a workload that have the template which it got at a time.
func (t *task) examine(checkup *rollout.Checkup, state *apps.State, since time.Time) {
	state.Prefix = t.prefixOf(state.Target)
	state.CountFallen(since)
	if required, partial := t.required(state); partial && countUpdatedAndAvailable(state) >= required {
		return
	}
	underWay := hasOldPods(state)
	for i := range state.Places {
		p := &state.Places[i]
		// While old pods are left, one that is missing may be one of them.
		mayBeOld := p.Pod == nil && underWay
		hasChange := p.Updated && i >= state.Partition() && !mayBeOld
		notWaitedFor := state.Newcomer(p, since) && p.Hopeless == ""
		if !hasChange || notWaitedFor || t.skipsPod(state.Target, p) {
			continue
		}
		unit := t.nameOf(state.Target)
		if t.drives(state.Workload) {
			unit = t.unitOf(state.Target, p.Key)
		}
		state.Examine(checkup, p, unit)
	}
}

func countUpdatedAndAvailable(state *apps.State) (pods int) {
	for i := range state.Places {
		if p := &state.Places[i]; p.Updated && p.Available {
			pods++
		}
	}
	return pods
}
