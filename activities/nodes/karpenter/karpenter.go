// Package karpenter is the provider for the drifted NodeClaims of a Karpenter NodePool.
//
// Begin with Provider.Read, and then nodePool.group. The tier has Karpenter launch room for a node's pods first, and the node is
// then replaced by deleting its NodeClaim. Guard keeps a drain from evicting a pod that Karpenter itself would leave alone.
package karpenter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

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

func resourceOf(name string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: name}
}

// Serves implements pool.Provider.
func (*Provider) Serves(p plan.Pool) bool { return p.Karpenter != nil }

// Check implements pool.Provider.
func (*Provider) Check(ctx context.Context, scope pool.Scope) ([]string, error) {
	missing, err := scope.Cluster.Missing(ctx,
		kube.Need{Verbs: "list watch", Resource: "nodepools.karpenter.sh"},
		kube.Need{Verbs: "list watch delete", Resource: "nodeclaims.karpenter.sh"})
	if err != nil || len(missing) > 0 {
		return missing, err
	}
	// The tier reads the pool next, and names it in an error.
	owner, claims, _ := read(ctx, scope)
	if !slices.ContainsFunc(owner.group(claims, scope.Nodes).Members, isOutdated) {
		return nil, nil
	}
	var problems []string
	if why := owner.whyNotReady(); why != "" {
		problems = append(problems, fmt.Sprintf("pool %s: Karpenter launches no node while the NodePool %s is not Ready: %s",
			scope.Pool.Name, owner.Metadata.Name, why))
	}
	if owner.consolidatesUncapped() {
		problems = append(problems, fmt.Sprintf("pool %s: no budget of the NodePool %s covers Underutilized nodes at all times, so consolidation "+
			`may drain any number of them at once, in any zone; add {nodes: "10%%"} to its spec.disruption.budgets, or {nodes: "100%%"} to accept that`,
			scope.Pool.Name, owner.Metadata.Name))
	}
	return problems, nil
}

// Read implements pool.Provider.
func (*Provider) Read(ctx context.Context, scope pool.Scope) ([]pool.Group, error) {
	owner, claims, err := read(ctx, scope)
	if err != nil {
		return nil, err
	}
	group := owner.group(claims, scope.Nodes)
	for i, member := range group.Members {
		if !member.Outdated || member.Node == nil {
			continue
		}
		pods, err := scope.Cluster.Pods("").OnNode(ctx, member.Node.Name)
		if err != nil {
			return nil, err
		}
		// Like Karpenter, the tier leaves a node with a protected pod alone, and goes on with others meanwhile.
		protected := ruleAll(pods, time.Now())
		group.Members[i].BlockedBy = cmp.Or(member.BlockedBy, protected.WaitsFor)
		group.Recheck = rollout.Sooner(group.Recheck, protected.Recheck)
	}
	return []pool.Group{group}, nil
}

// Replace implements pool.Provider. Deleting a NodeClaim twice does no more than deleting it once.
func (*Provider) Replace(ctx context.Context, scope pool.Scope, order pool.Order) error {
	_, claims, err := read(ctx, scope)
	for _, claim := range claims {
		if claim.Metadata.Name == order.Member {
			return pool.Delete(ctx, scope.Cluster.Dynamic.Resource(resourceOf("nodeclaims")), order.Member, claim.Metadata.UID)
		}
	}
	return err
}

// read returns the pool's NodePool and its NodeClaims, from the cache.
func read(ctx context.Context, scope pool.Scope) (nodePool, []nodeClaim, error) {
	name := scope.Pool.Karpenter.NodePool
	object, err := scope.Cluster.Custom(resourceOf("nodepools"), "").Get(ctx, name)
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
	claims, err := pool.Select[nodeClaim](ctx, scope.Cluster.Custom(resourceOf("nodeclaims"), ""), labels.Set{pool.NodePoolLabel: name})
	return owner, claims, err
}
