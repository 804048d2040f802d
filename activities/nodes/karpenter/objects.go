package karpenter

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/nodes/pool"
)

const (
	nodePoolLabel          = "karpenter.sh/nodepool"
	hashAnnotation         = "karpenter.sh/nodepool-hash"
	hashVersionAnnotation  = "karpenter.sh/nodepool-hash-version"
	doNotDisruptAnnotation = "karpenter.sh/do-not-disrupt"
)

// nodePool is what Stagger reads of a NodePool.
type nodePool struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Disruption struct {
			Budgets []budget `json:"budgets"`
		} `json:"disruption"`
	} `json:"spec"`
}

// A budget limits how many nodes Karpenter disrupts by itself.
type budget struct {
	Nodes    string   `json:"nodes"`
	Reasons  []string `json:"reasons"`
	Schedule string   `json:"schedule"`
}

// nodeClaim is what Stagger reads of a NodeClaim, which is one machine.
type nodeClaim struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   struct {
		ProviderID string          `json:"providerID"`
		Conditions pool.Conditions `json:"conditions"`
	} `json:"status"`
}

// group describes the NodePool and its claims to the tier.
func (p nodePool) group(claims []nodeClaim, nodes pool.Nodes) pool.Group {
	group := pool.Group{
		ID:           "nodepool/" + p.Metadata.Name,
		UID:          string(p.Metadata.UID),
		Mode:         pool.Elastic,
		Version:      "the NodePool's template " + p.Metadata.Annotations[hashAnnotation],
		WhyNoSurge:   "Karpenter launches a node only for pods that are pending",
		Irreversible: "Karpenter keeps no earlier version; revert the NodePool or its NodeClass, and run the plan again",
	}
	if !slices.ContainsFunc(p.Spec.Disruption.Budgets, budget.stopsDrift) {
		group.Refusal = "Karpenter would replace drifted nodes itself, in any zone; " +
			`add {nodes: "0", reasons: [Drifted]} to spec.disruption.budgets`
	}
	for _, claim := range claims {
		group.Members = append(group.Members, claim.member(p, nodes))
	}
	if !slices.ContainsFunc(group.Members, func(m pool.Member) bool { return m.Outdated }) {
		group.Warnings = []string{"no node has drifted; Karpenter may take five minutes to notice a change to a NodeClass or an image"}
	}
	return group
}

// stopsDrift reports whether the budget keeps Karpenter from replacing any drifted node, at all times.
func (b budget) stopsDrift() bool {
	allowsNone := strings.TrimSuffix(b.Nodes, "%") == "0"
	coversDrift := b.Reasons == nil || slices.Contains(b.Reasons, "Drifted")
	return allowsNone && coversDrift && b.Schedule == ""
}

func (c nodeClaim) member(owner nodePool, nodes pool.Nodes) pool.Member {
	member := pool.Member{
		ID:       c.Metadata.Name,
		Node:     nodes.ByProviderID[c.Status.ProviderID],
		Zone:     c.Metadata.Labels[corev1.LabelTopologyZone],
		Born:     c.Metadata.CreationTimestamp.Time,
		Leaving:  c.Metadata.DeletionTimestamp != nil,
		Outdated: c.Status.Conditions.Find("Drifted").Status == "True" || c.predates(owner),
		Trouble:  c.Status.Conditions.Trouble("Launched", "Registered", "Initialized", "Drained", "VolumesDetached"),
	}
	if member.Node != nil && member.Node.Annotations[doNotDisruptAnnotation] == "true" {
		member.BlockedBy = fmt.Sprintf("node %s to lose the annotation %s", member.Node.Name, doNotDisruptAnnotation)
	}
	return member
}

// predates reports whether the claim was made from an earlier template. This is Karpenter's own test, which the
// condition Drifted follows only after a while.
func (c nodeClaim) predates(owner nodePool) bool {
	own, wanted := c.Metadata.Annotations, owner.Metadata.Annotations
	bothHashed := own[hashAnnotation] != "" && wanted[hashAnnotation] != ""
	hashedAlike := own[hashVersionAnnotation] == wanted[hashVersionAnnotation]
	return bothHashed && hashedAlike && own[hashAnnotation] != wanted[hashAnnotation]
}
