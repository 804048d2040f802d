package clusterapi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// state is a MachineDeployment with what it owns.
type state struct {
	// key is the deployment's namespace/name.
	key        string
	api        schema.GroupVersion
	deployment machineDeployment
	sets       []machineSet
	machines   []machine
}

// group describes the deployment to the tier.
func (s state) group(nodes pool.Nodes) pool.Group {
	deployment := s.deployment
	group := pool.Group{
		ID:         "machinedeployment/" + s.key,
		UID:        string(deployment.Metadata.UID),
		Mode:       pool.OneForOne,
		Version:    deployment.Spec.Template.String(),
		Refusal:    deployment.refusal(s.api.Version),
		Missing:    deployment.Spec.Replicas,
		WhyNoSurge: "under OnDelete, Cluster API creates a machine only once the old one is gone",
	}
	if deployment.Status.ObservedGeneration < deployment.Metadata.Generation {
		group.WaitsFor = "Cluster API to see the change to " + group.ID
	}
	var earlier []string
	for _, m := range s.machines {
		set := s.setOf(m)
		member := m.member(deployment, set, nodes)
		if !member.Leaving {
			group.Missing = max(0, group.Missing-1)
		}
		if member.Outdated && set != nil {
			earlier = append(earlier, set.Spec.Template.String())
		}
		group.Members = append(group.Members, member)
	}
	if deployment.Spec.Template.Spec.FailureDomain != "" {
		group.Zone = soleZone(group.Members)
	}
	for _, set := range s.sets {
		group.Trouble = cmp.Or(group.Trouble, set.trouble())
	}
	group.Earlier = rollout.Pack(distinct(earlier))
	return group
}

// setOf returns a machine's set, or nil if the cache doesn't show it yet.
func (s state) setOf(m machine) *machineSet {
	if i := slices.IndexFunc(s.sets, func(set machineSet) bool { return set.Metadata.Name == m.setName() }); i >= 0 {
		return &s.sets[i]
	}
	return nil
}

// soleZone returns the zone that all nodes are in, or "". A failure domain need not be spelled like a zone, so the zone
// is learnt from the nodes.
func soleZone(members []pool.Member) string {
	var zones []string
	for _, member := range members {
		if member.Node != nil {
			zones = append(zones, member.Node.Labels[plan.DefaultZoneLabel])
		}
	}
	if len(distinct(zones)) != 1 {
		return ""
	}
	return zones[0]
}

// judgeRollback notes in the group what a rollback waits for, or why there can be none. The template is left to whoever
// changed it, which may be a topology controller or a GitOps tool.
func judgeRollback(group *pool.Group, baseline *pool.Baseline) error {
	earlier, err := rollout.Unpack[[]string](baseline.Earlier)
	switch {
	case len(earlier) > 1:
		group.Irreversible = "its machines were at several versions before the rollout: " + strings.Join(earlier, "; ")
	case len(earlier) == 1 && earlier[0] != group.Version:
		group.Revert = fmt.Sprintf("somebody to put the template of %s back to %s", group.ID, earlier[0])
	}
	return err
}

// refusal says why the deployment must not be rolled, if it must not.
func (d machineDeployment) refusal(apiVersion string) string {
	_, paused := d.Metadata.Annotations[pausedAnnotation]
	switch {
	case cmp.Or(d.Spec.Rollout.Strategy.Type, d.Spec.Strategy.Type) != "OnDelete":
		field := "spec.rollout.strategy"
		if apiVersion == "v1beta1" {
			field = "spec.strategy"
		}
		return "Cluster API would replace its machines itself, with no regard for other pools' zones; set " + field + " to {type: OnDelete}"
	case paused, d.Spec.Paused, d.Status.all().Find("Paused").Status == "True":
		return "it is paused, so a deleted machine would not be replaced; unpause it"
	}
	return ""
}

// member describes a machine to the tier. It finds the node by its provider ID, since a name may belong to a node of
// another cluster. The set is nil if the cache doesn't show it yet.
func (m machine) member(deployment machineDeployment, set *machineSet, nodes pool.Nodes) pool.Member {
	leaving := m.Metadata.DeletionTimestamp != nil
	member := pool.Member{
		ID:       m.Metadata.Name,
		Node:     nodes.ByProviderID[m.Spec.ProviderID],
		Outdated: m.outdated(deployment, set),
		Leaving:  leaving,
		Hopeless: m.Status.Phase == "Failed" && !leaving,
		Trouble:  m.trouble(),
	}
	// Until the old set has stopped, it would replace a deleted machine with another outdated one.
	setHasStopped := set != nil && set.Metadata.Annotations[disableCreateAnnotation] == "true"
	if member.Outdated && !setHasStopped {
		member.BlockedBy = fmt.Sprintf("MachineSet %s to stop creating machines", m.setName())
	}
	return member
}

// outdated goes by the condition UpToDate and by the set's revision. Older releases lack the condition, and on newer ones
// it follows the revision only after a while.
func (m machine) outdated(deployment machineDeployment, set *machineSet) bool {
	upToDate := m.Status.all().Find("UpToDate")
	byCondition := upToDate.Status == "False" && upToDate.Reason == "NotUpToDate"
	byRevision := set != nil && revision(set.Metadata) > 0 && revision(set.Metadata) < revision(deployment.Metadata)
	return byCondition || byRevision
}

// trouble is Cluster API's own reason why the machine has not joined, or not gone.
func (m machine) trouble() string {
	conditions := m.Status.all()
	if m.Metadata.DeletionTimestamp != nil {
		return conditions.Find("Deleting").Message
	}
	unmet := conditions.Trouble("InfrastructureReady", "BootstrapConfigReady", "BootstrapReady", "NodeHealthy", "Ready")
	return cmp.Or(m.Status.FailureMessage, unmet)
}

func distinct(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }
