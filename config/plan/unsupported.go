package plan

import "stagger.dev/stagger/config/strict"

// refuseUnsupported refuses the fields whose feature this version lacks, so that none is silently ignored.
func refuseUnsupported(p Plan, root strict.Field) {
	for i, tier := range p.Tiers {
		at := root.Key("tiers").Index(i)
		// Vitess.
		unsupported(at.Key("vitess"), tier.Vitess != nil)
	}
}

func unsupported(at strict.Field, used bool) {
	if used {
		at.Refuse("is not supported by this version of Stagger")
	}
}
