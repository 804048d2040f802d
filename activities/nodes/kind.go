// Package nodes is the nodePools tier. It decides which node goes when, and leads each through cordon, drain and
// replacement. What a pool is, and how a node of it is replaced, is left to a provider (package pool), and taking the pods
// off a node to package drain.
//
// Begin with Kind.Survey. It opens a session, which reads the cluster and the pools into a view. A session does all the
// I/O. A view is plain data and a time, and it and its groups and units decide:
//
//	unit.go, group.go   which members are due, and which are down
//	working.go          whether a new node works, by package fitness
//	waves.go            how they are counted
//	budget.go           how many may go at once
//	offers.go           which moves could come next
//	reserve.go          room for a node's pods, where a pool grows on demand, by package room
//	stages.go           what a move in flight is due, up to the request to the provider
//	traffic.go          when its node leaves the load balancers
//	successor.go        what it waits for after that, and arrivals.go which node counts as its replacement
//	verdict.go          whether the tier is done, blocked or refused
//	marks.go            what is written on a node, with hints.go, and leftovers.go what a cleanup takes back
//
// Kind.Start carries out one stage of a move.
package nodes

import (
	"cmp"
	"context"
	"os"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
)

// Kind implements activities.Kind. It keeps no state between calls.
type Kind struct {
	fleet        *kube.Fleet
	providers    []pool.Provider
	guards       guard.Set
	placeholders config.Placeholders
	// hostname is that of the worker's own pod, or of the node that it runs on. namespace is that pod's.
	hostname, namespace string
}

// New returns the tier kind.
func New(fleet *kube.Fleet, providers []pool.Provider, guards guard.Set, placeholders config.Placeholders) *Kind {
	// Without these the worker only fails to find its own node, which then goes in its ordinary turn.
	hostname, _ := os.Hostname()
	namespace, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	return &Kind{
		fleet: fleet, providers: providers, guards: guards, placeholders: placeholders,
		hostname: hostname, namespace: string(namespace),
	}
}

// placeholdersIn returns the settings for placeholders, with their namespace filled in.
func (k *Kind) placeholdersIn(cluster *kube.Cluster) config.Placeholders {
	settings := k.placeholders
	settings.Namespace = cmp.Or(settings.Namespace, cluster.LockNamespace)
	return settings
}

// Targets names the tier's groups, and their nodes: another plan may select the same nodes in other words.
func (k *Kind) Targets(ctx context.Context, request rollout.Request) ([]string, error) {
	s, err := k.open(ctx, request)
	if err != nil {
		return nil, err
	}
	return s.targets(), nil
}

func (v *view) targets() (targets []string) {
	for _, g := range v.groups {
		targets = append(targets, g.ID)
		for _, u := range g.units {
			// The new pool of a migration is included, since the rollout relies on its room.
			if u.Node != nil && !u.Leaving {
				targets = append(targets, "node/"+u.name)
			}
		}
	}
	return targets
}
