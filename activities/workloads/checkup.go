package workloads

import (
	"context"
	"slices"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// Checkup judges the pods that have a template which the tier has set or adopted.
func (k *Kind) Checkup(ctx context.Context, request rollout.Request) (checkup rollout.Checkup, err error) {
	t, err := k.connect(ctx, request, false)
	if err != nil {
		return checkup, err
	}
	histories, err := t.ledger.Read(ctx)
	if err != nil {
		return checkup, err
	}
	for _, target := range histories.Targets() {
		if !apps.IsWorkload(target) || t.skips(target.String()) {
			continue
		}
		if err := t.examine(ctx, &checkup, histories.Of(target)); err != nil {
			return checkup, err
		}
	}
	return checkup, nil
}

func (t *tier) examine(ctx context.Context, checkup *rollout.Checkup, history changes.History) error {
	state, since, err := apps.InspectChanged(ctx, t.cluster, t.Request, history, checkup)
	if state == nil || err != nil {
		return err
	}
	state.CountFallen(since)
	if need, partial := t.required(state); partial && countAtWork(state) >= need {
		return nil
	}
	m := &member{object: object{Target: state.Target}, state: state}
	// While old pods are left, one that is missing may be one of them.
	underWay := slices.ContainsFunc(state.Places, isOutdated)
	for i := range state.Places {
		p := &state.Places[i]
		hasChange := p.Updated && i >= state.Partition() && (p.Pod != nil || !underWay)
		if !hasChange || t.skipsPod(m, p) || state.Newcomer(p, since) && p.Hopeless == "" {
			continue
		}
		unit := state.Target.String()
		if t.drives(state.Workload) {
			unit = unitOf(m, p)
		}
		state.Examine(checkup, p, unit)
	}
	return nil
}

func countAtWork(state *apps.State) (pods int) {
	for i := range state.Places {
		if p := &state.Places[i]; p.Updated && p.Available {
			pods++
		}
	}
	return pods
}
