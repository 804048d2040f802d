package worker

import (
	"stagger.dev/stagger/activities"
	"stagger.dev/stagger/activities/canary"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes"
	"stagger.dev/stagger/activities/nodes/aws"
	"stagger.dev/stagger/activities/nodes/clusterapi"
	"stagger.dev/stagger/activities/nodes/inplace"
	"stagger.dev/stagger/activities/nodes/karpenter"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/activities/vitess"
	"stagger.dev/stagger/activities/workloads"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
)

// kinds wires the tier kinds. Each is one line here.
func kinds(fleet *kube.Fleet, settings config.Settings) func(plan.Tier) activities.Kind {
	providers := []pool.Provider{aws.New(), clusterapi.New(fleet), karpenter.New(fleet), inplace.New(settings.NodeActions)}
	databases := vitess.New(fleet, settings)
	byName := map[plan.Kind]activities.Kind{
		plan.KindWorkloads: workloads.New(fleet),
		plan.KindNodePools: nodes.New(fleet, providers, databases.Guard()),
		plan.KindVitess:    databases,
	}
	canaries := canary.New(fleet)
	return func(tier plan.Tier) activities.Kind {
		if tier.IsCanary() {
			return canaries
		}
		return byName[tier.Kind()]
	}
}
