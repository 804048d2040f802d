package clusterapi

import (
	"cmp"
	"fmt"

	"stagger.dev/stagger/activities/nodes/pool"
)

// member describes a machine to the tier. It finds the node by its provider ID, since a name may belong to a node of
// another cluster. The set is nil if the cache doesn't show it yet.
func (m machine) member(deployment machineDeployment, set *machineSet, nodes pool.Nodes) pool.Member {
	leaving := m.Metadata.DeletionTimestamp != nil
	available := m.Status.all().Find("Available").Status
	failed := m.Status.Phase == "Failed" || m.failureMessage() != ""
	member := pool.Member{
		ID:       m.Metadata.Name,
		Node:     nodes.ByProviderID[m.Spec.ProviderID],
		Outdated: m.outdated(deployment, set),
		Leaving:  leaving,
		Hopeless: failed && !leaving && available != "True",
		// Releases before 1.9 lack the condition.
		Starting: available != "" && available != "True",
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

// failureMessage is an infrastructure provider's word that the machine has failed for good. Current releases still pass it on,
// though they no longer set the phase Failed.
func (m machine) failureMessage() string {
	return cmp.Or(m.Status.FailureMessage, m.Status.Deprecated.V1Beta1.FailureMessage)
}

// trouble is Cluster API's own reason why the machine is not in service, or has not gone.
func (m machine) trouble() string {
	conditions := m.Status.all()
	switch available := conditions.Find("Available"); {
	case m.Metadata.DeletionTimestamp != nil:
		return conditions.Find("Deleting").Message
	case available.Status == "True":
		return ""
	case available.Reason == "WaitingForMinReadySeconds":
		return "it has not been Ready for minReadySeconds yet"
	}
	unmet := conditions.Trouble("InfrastructureReady", "BootstrapConfigReady", "BootstrapReady", "NodeHealthy", "Ready", "Available")
	return cmp.Or(m.failureMessage(), unmet)
}
