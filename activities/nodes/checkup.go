package nodes

import (
	"context"

	"stagger.dev/stagger/rollout"
)

// Checkup judges the nodes that have come, or have had their action, since the tier began to replace those of their group.
func (k *Kind) Checkup(ctx context.Context, request rollout.Request) (checkup rollout.Checkup, err error) {
	v, err := k.look(ctx, request)
	if err != nil {
		return checkup, err
	}
	for _, g := range v.groups {
		if g.baseline != nil {
			g.examine(&checkup)
		}
	}
	checkup.Recheck = v.recheck
	return checkup, nil
}

func (g *group) examine(checkup *rollout.Checkup) {
	for _, u := range g.units {
		// A node that is due is the survey's to replace, even a new one.
		if u.original || u.waiting() || !g.counts(u) {
			continue
		}
		checkup.Units++
		if g.isDown(u) {
			checkup.Ailing = append(checkup.Ailing, rollout.Ailment{Unit: u.name, Hopeless: u.Hopeless, WaitsFor: g.name + " to recover: " + u.whyDown()})
		}
	}
	// What a surge has asked for on top is not missed.
	if lacking := g.Missing - g.Surplus; lacking > 0 && g.replaced > 0 {
		checkup.Units += lacking
		for range lacking {
			checkup.Ailing = append(checkup.Ailing, rollout.Ailment{WaitsFor: g.name + " to recover: " + g.whyShort()})
		}
	}
}
