package clusterapi

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Cluster with a ClusterClass has a topology, and a controller that writes its MachineDeployments. A change to the Cluster
// reaches them late, so a deployment with no outdated machine may yet have all its work ahead.

const (
	concurrencyAnnotation = "topology.cluster.x-k8s.io/upgrade-concurrency"
	upgradeStepAnnotation = "topology.internal.cluster.x-k8s.io/upgrade-step"
	reconciledCondition   = "TopologyReconciled"
)

type cluster struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		ControlPlaneRef reference `json:"controlPlaneRef"`
		Topology        struct {
			Version string `json:"version"`
		} `json:"topology"`
	} `json:"spec"`
	Status Conditioned `json:"status"`
}

func (c cluster) String() string { return "Cluster " + c.Metadata.Namespace + "/" + c.Metadata.Name }

// hasTopology reports whether the deployment is written by its Cluster's topology.
func (s state) hasTopology() bool {
	_, owned := s.deployment.Metadata.Labels[topologyLabel]
	return owned && s.cluster.Spec.Topology.Version != ""
}

// upgradeIsPending reports whether the topology has a version that its control plane has not been asked for yet. An upgrade over
// several minor versions goes in steps, and at each the workers are let catch up.
func (s state) upgradeIsPending() bool {
	wanted, given := s.cluster.Spec.Topology.Version, s.controlPlane.Spec.Version
	return wanted != "" && wanted != given && s.cluster.Metadata.Annotations[upgradeStepAnnotation] != given
}

// topologyWait is what to wait for until the deployment has what its topology asks, or "".
func (s state) topologyWait() string {
	if !s.hasTopology() {
		return ""
	}
	reconciled := s.cluster.Status.all().Find(reconciledCondition)
	own := s.deployment.Spec.Template.Spec.Version
	switch {
	case s.cluster.Status.lags(reconciledCondition, s.cluster.Metadata):
		return "Cluster API to see the change to " + s.cluster.String()
	case strings.HasSuffix(reconciled.Reason, "ReconcileFailed"), reconciled.Reason == "ClusterClassNotReconciled":
		return fmt.Sprintf("Cluster API to apply the topology of %s: %s", s.cluster, reconciled.Message)
	case own == s.cluster.Spec.Topology.Version:
		return ""
	case s.controlPlaneUpgrade() != "":
		return s.controlPlaneUpgrade()
	case own == s.controlPlane.Spec.Version:
		// The upgrade is at a step, and goes on only once the machines have been replaced.
		return ""
	case strings.Contains(reconciled.Message, "deferred"):
		return fmt.Sprintf("Cluster API to upgrade %s: %s", s.id(), reconciled.Message)
	}
	return fmt.Sprintf("Cluster API to upgrade %s; %s", s.id(), s.concurrencyAdvice())
}

func (s state) concurrencyAdvice() string {
	return fmt.Sprintf("it upgrades one MachineDeployment at a time, so to roll several in one tier, set the annotation %s of %s "+
		"to their number", concurrencyAnnotation, s.cluster)
}

// topologyWarnings tells the preflight of an upgrade that has not reached the deployment.
func (s state) topologyWarnings() (warnings []string) {
	wanted, own := s.cluster.Spec.Topology.Version, s.deployment.Spec.Template.Spec.Version
	waitsFor := s.topologyWait()
	switch {
	case waitsFor != "":
		return []string{"the rollout would now wait for " + waitsFor}
	case s.hasTopology() && own != wanted:
		return []string{fmt.Sprintf("version %s is a step on the way of %s to %s; run the plan again for the next", own, s.cluster, wanted)}
	}
	return nil
}
