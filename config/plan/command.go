package plan

import (
	"slices"

	"stagger.dev/stagger/config/strict"
)

// WithCommand returns the text of the plan as it is run with the command of a name after `--`.
func (p Plan) WithCommand(name string) ([]byte, error) {
	p.Command = name
	return p.Encode()
}

// CanWithhold reports whether the tier's targets can be withheld, as a command has them be whatever the plan says.
func (t Tier) CanWithhold() bool {
	return t.Workloads != nil && t.Workloads.Strategy != Canary && t.Workloads.Strategy != Watch
}

// validateCommand checks that a command could make the change of every tier that has pods to roll, and has those withheld.
func (p *Plan) validateCommand(tiers strict.Field) {
	if p.Command == "" {
		return
	}
	if !slices.ContainsFunc(p.Tiers, Tier.CanWithhold) {
		tiers.Refuse("has no workloads to withhold, so the command would roll everything at once")
	}
	for i, tier := range p.Tiers {
		at, w := tiers.Index(i), tier.Workloads
		switch {
		case tier.Vitess != nil:
			at.Key("vitess").Refuse("can't be withheld for a command; roll it with a plan of its own, with images or expect")
		case w == nil:
		case w.MakesChange(), w.Strategy == Canary:
			at.Key("workloads").Refuse("makes a change of its own, but the command is to make it; " +
				"leave out images, patch, manifests, restart and strategy Canary")
		default:
			w.Withhold = w.Strategy != Watch
		}
	}
}
