package nodes

import (
	"context"

	"stagger.dev/stagger/rollout"
)

// Checkup judges the nodes that have come, or have had their action, since the tier began to replace those of their group.
func (k *Kind) Checkup(ctx context.Context, request rollout.Request) (rollout.Checkup, error) {
	s, err := k.open(ctx, request)
	if err != nil {
		return rollout.Checkup{}, err
	}
	return s.checkup(), nil
}

func (v *view) checkup() rollout.Checkup {
	checkup := rollout.Checkup{Recheck: v.recheck}
	for _, g := range v.groups {
		if g.baseline != nil {
			g.examine(&checkup)
		}
	}
	return checkup
}

// examine adds a group's new units to a checkup, and the machines that it lacks since it lost an old one.
func (g *group) examine(checkup *rollout.Checkup) {
	toRecover := g.name + " to recover: "
	for _, u := range g.units {
		// A node that is due is the survey's to replace, even a new one.
		untouched := u.original && !g.tookPods(u)
		if untouched || u.waiting() || !u.hasPlace() {
			continue
		}
		checkup.Units++
		if u.down() {
			ailment := rollout.Ailment{Unit: u.name, Hopeless: hopeless(u) != nil, WaitsFor: toRecover + u.whyDown()}
			checkup.Ailing = append(checkup.Ailing, ailment)
		}
	}
	// What a surge has asked for on top is not missed.
	if lacking := g.Missing - g.Surplus; lacking > 0 && g.replaced > 0 {
		checkup.Units += lacking
		for range lacking {
			checkup.Ailing = append(checkup.Ailing, rollout.Ailment{WaitsFor: toRecover + g.whyShort()})
		}
	}
}

// tookPods reports whether a unit is of the pool to which a migration has moved pods.
func (g *group) tookPods(u *unit) bool {
	return g.Mode.SpansTwoPools() && !u.Outdated && g.replaced > 0
}
