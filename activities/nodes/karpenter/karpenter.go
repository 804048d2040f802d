// Package karpenter is the provider for the drifted NodeClaims of a Karpenter NodePool.
//
// Begin with Provider.Read. A node is replaced by deleting its NodeClaim, and Karpenter launches others for the pods that
// are then pending. Guard keeps a drain from evicting a pod that Karpenter itself would leave alone.
package karpenter

import (
	"context"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// Provider implements pool.Provider.
type Provider struct{}

// New returns the provider. It needs no fleet, since a NodePool is in the cluster of its nodes.
func New(*kube.Fleet) *Provider { return &Provider{} }

func resource(name string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: name}
}

// Serves implements pool.Provider.
func (*Provider) Serves(p plan.Pool) bool { return p.Karpenter != nil }

// Check implements pool.Provider.
func (*Provider) Check(ctx context.Context, scope pool.Scope) ([]string, error) {
	return scope.Cluster.Missing(ctx,
		kube.Need{Verbs: "list watch", Resource: "nodepools.karpenter.sh"},
		kube.Need{Verbs: "list watch delete", Resource: "nodeclaims.karpenter.sh"})
}

// Read implements pool.Provider.
func (*Provider) Read(ctx context.Context, scope pool.Scope) ([]pool.Group, error) {
	owner, claims, err := read(ctx, scope)
	if err != nil {
		return nil, err
	}
	return []pool.Group{owner.group(claims, scope.Nodes)}, nil
}

// Replace implements pool.Provider. Deleting a NodeClaim twice does no more than deleting it once.
func (*Provider) Replace(ctx context.Context, scope pool.Scope, order pool.Order) error {
	_, claims, err := read(ctx, scope)
	for _, claim := range claims {
		if claim.Metadata.Name == order.Member {
			return pool.Delete(ctx, scope.Cluster.Dynamic.Resource(resource("nodeclaims")), order.Member, claim.Metadata.UID)
		}
	}
	return err
}

// read returns the pool's NodePool and its NodeClaims, from the cache.
func read(ctx context.Context, scope pool.Scope) (nodePool, []nodeClaim, error) {
	name := scope.Pool.Karpenter.NodePool
	object, err := scope.Cluster.Custom(resource("nodepools"), "").Get(ctx, name)
	if err != nil {
		return nodePool{}, nil, err
	}
	if object == nil {
		return nodePool{}, nil, rollout.Fail("", "there is no NodePool %s in cluster %s", name, scope.Request.Cluster.Name)
	}
	owner, err := pool.Decode[nodePool](object)
	if err != nil {
		return nodePool{}, nil, err
	}
	claims, err := pool.Select[nodeClaim](ctx, scope.Cluster.Custom(resource("nodeclaims"), ""), labels.Set{nodePoolLabel: name})
	return owner, claims, err
}
