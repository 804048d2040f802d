package plan

import "stagger.dev/stagger/config/strict"

// refuseUnsupported refuses the fields whose feature this version lacks, so that none is silently ignored.
func refuseUnsupported(p Plan, root strict.Field) {
	for i, step := range p.Steps {
		at := root.Key("steps").Index(i)
		unsupported(at.Key("capacity"), step.Capacity != nil)
		unsupported(at.Key("traffic"), step.Traffic != nil)
	}
	for i, tier := range p.Tiers {
		at := root.Key("tiers").Index(i)
		// Vitess.
		unsupported(at.Key("vitess"), tier.Vitess != nil)
		// Workloads.
		if w := tier.Workloads; w != nil {
			at = at.Key("workloads")
			// Canaries.
			unsupported(at.Key("strategy"), w.Strategy == Canary)
			unsupported(at.Key("httpRoute"), w.HTTPRoute != "")
		}
	}
}

func unsupported(at strict.Field, used bool) {
	if used {
		at.Refuse("is not supported by this version of Stagger")
	}
}
