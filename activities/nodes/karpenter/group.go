package karpenter

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/nodes/pool"
)

// budgetsAdvice names both budgets, since Karpenter's default of 10% applies only while there are none.
const budgetsAdvice = `set its spec.disruption.budgets to [{nodes: "10%"}, {nodes: "0", reasons: [Drifted]}], ` +
	`or if it has budgets, add the second`

// group describes the NodePool and its claims to the tier.
func (p nodePool) group(claims []nodeClaim, nodes pool.Nodes) pool.Group {
	group := pool.Group{
		ID:           "nodepool/" + p.Metadata.Name,
		UID:          string(p.Metadata.UID),
		Mode:         pool.Elastic,
		Version:      "the NodePool's template " + p.Metadata.Annotations[hashAnnotation],
		Trouble:      cmp.Or(p.whyNotReady(), p.limitReached(claims), p.whyNoneJoins()),
		Irreversible: "Karpenter keeps no earlier version; revert the NodePool or its NodeClass, and run the plan again",
	}
	for _, claim := range claims {
		group.Members = append(group.Members, claim.member(p, nodes))
	}
	group.Destination = p.destination(group.Members)
	group.Warnings = p.warnings(group)
	if size := p.Spec.Replicas; size != nil {
		staying := slices.DeleteFunc(slices.Clone(group.Members), func(m pool.Member) bool { return m.Leaving })
		group.Mode, group.Missing = pool.OneForOne, max(0, *size-len(staying))
		group.WhyNoSurge = "it is a static NodePool"
		if spansZones(staying) && slices.ContainsFunc(staying, isOutdated) {
			group.Refusal = "it is a static NodePool in several zones, and Karpenter launches a replacement in any of them, " +
				"which can leave a zone with no node; make one NodePool for each zone, and move there with migrate"
		}
	}
	if !slices.ContainsFunc(p.Spec.Disruption.Budgets, budget.stopsDrift) {
		group.Refusal = "Karpenter would replace drifted nodes itself, in any zone; " + budgetsAdvice
	}
	if seen := p.Status.Conditions.Find("NodeClassReady").ObservedGeneration; seen > 0 && seen < p.Metadata.Generation {
		group.WaitsFor = "Karpenter to see the change to " + group.ID
	}
	// A static pool gets no placeholder to show that a node can be had.
	if why := p.whyNotReady(); why != "" && p.Spec.Replicas != nil {
		group.WaitsFor = group.ID + " to be Ready: " + why
	}
	return group
}

func spansZones(members []pool.Member) bool {
	zones := map[string]bool{}
	for _, member := range members {
		zones[member.Zone] = true
	}
	// A claim has no zone until it has launched.
	delete(zones, "")
	return len(zones) > 1
}

// whyNotReady says why Karpenter launches nothing for the NodePool, or returns "".
func (p nodePool) whyNotReady() string {
	conditions := p.Status.Conditions
	if conditions.Find("Ready").Status != "False" {
		return ""
	}
	return cmp.Or(conditions.Trouble("NodeClassReady", "ValidationSucceeded", "Ready"), "Ready: False")
}

// whyNoneJoins says why the NodePool's machines have failed to register, or returns "". The condition is Unknown, which is no
// trouble, from each change to the NodePool until its next launch.
func (p nodePool) whyNoneJoins() string {
	const condition = "NodeRegistrationHealthy"
	if p.Status.Conditions.Find(condition).Status != "False" {
		return ""
	}
	return p.Status.Conditions.Trouble(condition)
}

// limitReached names a limit of the NodePool that leaves no room for another node, even one as small as its smallest.
func (p nodePool) limitReached(claims []nodeClaim) string {
	for _, name := range slices.Sorted(maps.Keys(p.Spec.Limits)) {
		limit, used := p.Spec.Limits[name], p.Status.Resources[name]
		needed := used.DeepCopy()
		needed.Add(smallest(claims, name))
		if used.Cmp(limit) >= 0 || needed.Cmp(limit) > 0 {
			return fmt.Sprintf("the NodePool uses %s of its limit of %s %s; raise spec.limits", &used, &limit, name)
		}
	}
	return ""
}

// smallest returns the least capacity that one of the claims has of a resource.
func smallest(claims []nodeClaim, name corev1.ResourceName) (least resource.Quantity) {
	for _, claim := range claims {
		capacity, known := claim.Status.Capacity[name]
		isLess := least.IsZero() || capacity.Cmp(least) < 0
		if known && isLess {
			least = capacity
		}
	}
	return least
}

// destination has the NodePool's own nodes. A change to its requirements may have dropped a zone.
func (p nodePool) destination(members []pool.Member) pool.Destination {
	destination := pool.Destination{
		Selector: labels.SelectorFromValidatedSet(labels.Set{pool.NodePoolLabel: p.Metadata.Name}),
		Advice:   "to keep them there, allow the zone in the NodePool's requirements",
	}
	for _, member := range members {
		excludes := func(r corev1.NodeSelectorRequirement) bool { return excludesZone(r, member.Zone) }
		if destination.Serves(member.Zone) && slices.ContainsFunc(p.Spec.Template.Spec.Requirements, excludes) {
			destination.Unserved = append(destination.Unserved, member.Zone)
		}
	}
	return destination
}

func excludesZone(requirement corev1.NodeSelectorRequirement, zone string) bool {
	if requirement.Key != corev1.LabelTopologyZone {
		return false
	}
	listed := slices.Contains(requirement.Values, zone)
	if requirement.Operator == corev1.NodeSelectorOpIn {
		return !listed
	}
	return requirement.Operator == corev1.NodeSelectorOpNotIn && listed
}

func (p nodePool) warnings(group pool.Group) (warnings []string) {
	switch {
	case !slices.ContainsFunc(group.Members, isOutdated):
		warnings = append(warnings, "no node has drifted; Karpenter may take minutes to notice a change to a NodeClass, "+
			"and on AWS a day to notice a new image behind an alias")
	case group.Trouble != "":
		warnings = append(warnings, "it may be unable to launch a node: "+group.Trouble)
	}
	return warnings
}

// consolidatesUncapped reports whether Karpenter may drain any number of busy nodes at once. Its own cap of 10% ends with the
// first budget, such as the one that leaves drift to Stagger.
func (p nodePool) consolidatesUncapped() bool {
	rules := p.Spec.Disruption
	movesPods := p.Spec.Replicas == nil && rules.ConsolidationPolicy != "WhenEmpty" && rules.ConsolidateAfter != "Never"
	capped := slices.ContainsFunc(rules.Budgets, func(b budget) bool { return b.covers("Underutilized") && b.Schedule == "" })
	return movesPods && len(rules.Budgets) > 0 && !capped
}

func isOutdated(member pool.Member) bool { return member.Outdated }

// stopsDrift reports whether the budget keeps Karpenter from replacing any drifted node, at all times.
func (b budget) stopsDrift() bool {
	allowsNone := strings.TrimSuffix(b.Nodes, "%") == "0"
	return allowsNone && b.covers("Drifted") && b.Schedule == ""
}

func (b budget) covers(reason string) bool {
	return b.Reasons == nil || slices.Contains(b.Reasons, reason)
}

func (c nodeClaim) member(owner nodePool, nodes pool.Nodes) pool.Member {
	conditions := c.Status.Conditions
	member := pool.Member{
		ID:       c.Metadata.Name,
		Node:     nodes.ByProviderID[c.Status.ProviderID],
		Zone:     c.Metadata.Labels[corev1.LabelTopologyZone],
		Leaving:  c.Metadata.DeletionTimestamp != nil,
		Outdated: conditions.Find("Drifted").Status == "True" || c.predates(owner),
		Trouble:  conditions.Trouble("Launched", "Registered", "Initialized", "Drained", "VolumesDetached"),
	}
	// An outdated node may serve pods without ever having been initialized, and must not pass for broken.
	member.Starting = !member.Outdated && conditions.Find("Initialized").Status != "True"
	if member.Node != nil && protectedByOthers(member.Node) {
		member.BlockedBy = fmt.Sprintf("node %s to lose the annotation %s", member.Node.Name, pool.DoNotDisruptAnnotation)
	}
	return member
}

// protectedByOthers reports whether a node is not to be disrupted, and not because the tier itself keeps Karpenter off it.
func protectedByOthers(node *corev1.Node) bool {
	return node.Annotations[pool.DoNotDisruptAnnotation] == "true" && !metav1.HasAnnotation(node.ObjectMeta, pool.KeptAnnotation)
}

// predates reports whether the claim was made from an earlier template. This is Karpenter's own test, which the
// condition Drifted follows only after a while.
func (c nodeClaim) predates(owner nodePool) bool {
	own, wanted := c.Metadata.Annotations, owner.Metadata.Annotations
	bothHashed := own[hashAnnotation] != "" && wanted[hashAnnotation] != ""
	hashedAlike := own[hashVersionAnnotation] == wanted[hashVersionAnnotation]
	return bothHashed && hashedAlike && own[hashAnnotation] != wanted[hashAnnotation]
}
