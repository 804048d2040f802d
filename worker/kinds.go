package worker

import (
	"stagger.dev/stagger/activities"
	"stagger.dev/stagger/activities/canary"
	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes"
	"stagger.dev/stagger/activities/nodes/action"
	"stagger.dev/stagger/activities/nodes/aws"
	"stagger.dev/stagger/activities/nodes/clusterapi"
	"stagger.dev/stagger/activities/nodes/inplace"
	"stagger.dev/stagger/activities/nodes/karpenter"
	"stagger.dev/stagger/activities/nodes/migrate"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/activities/replicated"
	"stagger.dev/stagger/activities/replicated/etcd"
	"stagger.dev/stagger/activities/replicated/hooks"
	"stagger.dev/stagger/activities/replicated/kafka"
	"stagger.dev/stagger/activities/replicated/mongodb"
	"stagger.dev/stagger/activities/replicated/patroni"
	"stagger.dev/stagger/activities/replicated/valkey"
	"stagger.dev/stagger/activities/vitess"
	"stagger.dev/stagger/activities/workloads"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/config/system"
)

// kinds wires the guards and the tier kinds. Each is one line here.
func kinds(fleet *kube.Fleet, commands *action.Supervisor, settings config.Settings) func(plan.Tier) activities.Kind {
	databases := vitess.New(fleet, settings)
	guards := guard.Set{
		karpenter.Guard{},
		databases.Guard(),
		replicated.New(fleet, drivers()),
	}
	return firstOf(
		rollsIf(func(w *plan.Workloads) bool { return w.Strategy == plan.Canary }, canary.New(fleet)),
		rolls[*plan.Workloads](workloads.New(fleet, guards)),
		rolls[*plan.NodePools](nodes.New(fleet, providers(fleet, commands, settings), guards, settings.Placeholders)),
		rolls[*plan.Vitess](databases),
	)
}

// providers wires the providers of nodes. Each is one line here.
func providers(fleet *kube.Fleet, commands *action.Supervisor, settings config.Settings) []pool.Provider {
	actions := action.Set{Actions: settings.NodeActions, Supervisor: commands}
	return []pool.Provider{
		aws.New(),
		clusterapi.New(fleet),
		karpenter.New(fleet),
		inplace.New(actions),
		migrate.New(actions),
	}
}

// drivers wires the replicated systems. Each is one line here.
func drivers() replicated.Drivers {
	return replicated.Drivers{
		system.Etcd:    etcd.Driver{},
		system.Valkey:  valkey.New(),
		system.Redis:   valkey.New(),
		system.Patroni: patroni.Driver{},
		system.MongoDB: mongodb.Driver{},
		system.Kafka:   kafka.Driver{},
		system.Hooks:   hooks.Driver{},
	}
}

// wiring is a tier kind, and the tiers that it rolls.
type wiring struct {
	takes func(plan.Spec) bool
	kind  activities.Kind
}

// rolls gives a tier kind every tier whose spec is an S.
func rolls[S plan.Spec](kind activities.Kind) wiring {
	return rollsIf(func(S) bool { return true }, kind)
}

// rollsIf is rolls for only some of those tiers.
func rollsIf[S plan.Spec](takes func(S) bool, kind activities.Kind) wiring {
	return wiring{kind: kind, takes: func(spec plan.Spec) bool {
		own, ok := spec.(S)
		return ok && takes(own)
	}}
}

// firstOf returns a function that finds the first kind that takes a tier, or nil.
func firstOf(wirings ...wiring) func(plan.Tier) activities.Kind {
	return func(tier plan.Tier) activities.Kind {
		for _, w := range wirings {
			if w.takes(tier.Spec()) {
				return w.kind
			}
		}
		return nil
	}
}
