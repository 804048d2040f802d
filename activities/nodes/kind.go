// Package nodes is the nodePools tier. It decides which node goes when, and leads each through cordon, drain and
// replacement. What a pool is, and how a node of it is replaced, is left to a provider.
package nodes

import (
	"context"
	"os"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// Kind implements activities.Kind.
type Kind struct {
	fleet     *kube.Fleet
	providers []pool.Provider
	guards    guard.Set
	// hostname is that of the worker's own pod, or of the node that it runs on. namespace is that pod's.
	hostname, namespace string
}

// New returns the tier kind.
func New(fleet *kube.Fleet, providers []pool.Provider, guards guard.Set) *Kind {
	k := &Kind{fleet: fleet, providers: providers, guards: guards}
	k.hostname, _ = os.Hostname()
	namespace, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	k.namespace = string(namespace)
	return k
}

// Targets names the tier's groups.
func (k *Kind) Targets(ctx context.Context, request rollout.Request) ([]string, error) {
	v, err := k.look(ctx, request)
	if err != nil {
		return nil, err
	}
	var targets []string
	for _, g := range v.groups {
		targets = append(targets, g.ID)
	}
	return targets, nil
}
