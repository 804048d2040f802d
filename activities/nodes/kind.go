// Package nodes is the nodePools tier. It decides which node goes when, and leads each through cordon, drain and
// replacement. What a pool is, and how a node of it is replaced, is left to a provider (package pool), and taking the pods
// off a node to package drain.
//
// Begin with Kind.Survey. It opens a session, which reads the cluster and the pools into a view. A session does all the
// I/O. A view is plain data and a time, and it and its groups and units decide:
//
//	unit.go, group.go   which members are due, and which are down
//	waves.go            how they are counted
//	budget.go           how many may go at once
//	offers.go           which moves could come next
//	stages.go           what a move in flight is due, up to the request to the provider
//	successor.go        what it waits for after that
//	verdict.go          whether the tier is done, blocked or refused
//	marks.go            what is written on a node, and leftovers.go what a cleanup takes back
//
// Kind.Start carries out one stage of a move.
package nodes

import (
	"context"
	"os"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// Kind implements activities.Kind. It keeps no state between calls.
type Kind struct {
	fleet     *kube.Fleet
	providers []pool.Provider
	guards    guard.Set
	// hostname is that of the worker's own pod, or of the node that it runs on. namespace is that pod's.
	hostname, namespace string
}

// New returns the tier kind.
func New(fleet *kube.Fleet, providers []pool.Provider, guards guard.Set) *Kind {
	// Without these the worker only fails to find its own node, which then goes in its ordinary turn.
	hostname, _ := os.Hostname()
	namespace, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	return &Kind{fleet: fleet, providers: providers, guards: guards, hostname: hostname, namespace: string(namespace)}
}

// Targets names the tier's groups.
func (k *Kind) Targets(ctx context.Context, request rollout.Request) ([]string, error) {
	s, err := k.open(ctx, request)
	if err != nil {
		return nil, err
	}
	var targets []string
	for _, g := range s.groups {
		targets = append(targets, g.ID)
	}
	return targets, nil
}
