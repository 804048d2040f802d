// Package karpenter is the provider for the drifted NodeClaims of a Karpenter NodePool.
package karpenter

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

const (
	nodePoolLabel          = "karpenter.sh/nodepool"
	hashAnnotation         = "karpenter.sh/nodepool-hash"
	hashVersionAnnotation  = "karpenter.sh/nodepool-hash-version"
	doNotDisruptAnnotation = "karpenter.sh/do-not-disrupt"
)

// Provider implements pool.Provider.
type Provider struct{ fleet *kube.Fleet }

// New returns the provider.
func New(fleet *kube.Fleet) *Provider { return &Provider{fleet} }

type nodePool struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Disruption struct {
			Budgets []budget `json:"budgets"`
		} `json:"disruption"`
	} `json:"spec"`
}

type budget struct {
	Nodes    string   `json:"nodes"`
	Reasons  []string `json:"reasons"`
	Schedule string   `json:"schedule"`
}

type nodeClaim struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   struct {
		ProviderID string          `json:"providerID"`
		Conditions pool.Conditions `json:"conditions"`
	} `json:"status"`
}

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
	group := pool.Group{
		ID: "nodepool/" + owner.Metadata.Name, UID: string(owner.Metadata.UID), Elastic: true,
		NoSurge:      "Karpenter launches a node only for pods that are pending",
		Irreversible: "Karpenter keeps no earlier version; revert the NodePool or its NodeClass, and run the plan again",
	}
	if !slices.ContainsFunc(owner.Spec.Disruption.Budgets, budget.stopsDrift) {
		group.Refusal = `Karpenter would replace drifted nodes itself, in any zone; add {nodes: "0", reasons: [Drifted]} to spec.disruption.budgets`
	}
	for _, claim := range claims {
		group.Members = append(group.Members, claim.member(owner, scope.Nodes))
	}
	group.Version = "the NodePool's template " + owner.Metadata.Annotations[hashAnnotation]
	if !slices.ContainsFunc(group.Members, func(m pool.Member) bool { return m.Outdated }) {
		group.Warnings = append(group.Warnings, "no node has drifted; Karpenter may take five minutes to notice a change to a NodeClass or an image")
	}
	return []pool.Group{group}, nil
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

func read(ctx context.Context, scope pool.Scope) (owner nodePool, claims []nodeClaim, err error) {
	name := scope.Pool.Karpenter.NodePool
	object, err := scope.Cluster.Custom(resource("nodepools"), "").Get(ctx, name)
	if err != nil {
		return owner, nil, err
	}
	if object == nil {
		return owner, nil, rollout.Fail("", "there is no NodePool %s in cluster %s", name, scope.Request.Cluster.Name)
	}
	if owner, err = pool.Decode[nodePool](object); err != nil {
		return owner, nil, err
	}
	claims, err = pool.Select[nodeClaim](ctx, scope.Cluster.Custom(resource("nodeclaims"), ""), labels.Set{nodePoolLabel: name})
	return owner, claims, err
}

func (b budget) stopsDrift() bool {
	return strings.TrimSuffix(b.Nodes, "%") == "0" && b.Schedule == "" && (b.Reasons == nil || slices.Contains(b.Reasons, "Drifted"))
}

func (c nodeClaim) member(owner nodePool, nodes pool.Nodes) pool.Member {
	member := pool.Member{
		ID: c.Metadata.Name, Node: nodes.ByProviderID[c.Status.ProviderID], Zone: c.Metadata.Labels[corev1.LabelTopologyZone],
		Born: c.Metadata.CreationTimestamp.Time, Leaving: c.Metadata.DeletionTimestamp != nil,
		Outdated: c.Status.Conditions.Find("Drifted").Status == "True" || c.predates(owner),
		Trouble:  c.Status.Conditions.Trouble("Launched", "Registered", "Initialized", "Drained", "VolumesDetached"),
	}
	if member.Node != nil && member.Node.Annotations[doNotDisruptAnnotation] == "true" {
		member.Hold = fmt.Sprintf("node %s to lose the annotation %s", member.Node.Name, doNotDisruptAnnotation)
	}
	return member
}

// predates is Karpenter's own test for a changed template. The condition Drifted follows it only after a while.
func (c nodeClaim) predates(owner nodePool) bool {
	own, wanted := c.Metadata.Annotations, owner.Metadata.Annotations
	return own[hashAnnotation] != "" && wanted[hashAnnotation] != "" &&
		own[hashVersionAnnotation] == wanted[hashVersionAnnotation] && own[hashAnnotation] != wanted[hashAnnotation]
}
