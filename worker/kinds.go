package worker

import (
	"stagger.dev/stagger/activities"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/workloads"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
)

// kinds wires the tier kinds. Each is one line here.
func kinds(fleet *kube.Fleet, settings config.Settings) func(plan.Tier) activities.Kind {
	byName := map[plan.Kind]activities.Kind{
		plan.KindWorkloads: workloads.New(fleet),
	}
	return func(tier plan.Tier) activities.Kind { return byName[tier.Kind()] }
}
