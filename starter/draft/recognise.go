package draft

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/nodes/pool"
)

// The labels by which a node shows what has made it.
const (
	controlPlaneLabel  = "node-role.kubernetes.io/control-plane"
	eksctlGroupLabel   = "alpha.eksctl.io/nodegroup-name"
	eksctlClusterLabel = "alpha.eksctl.io/cluster-name"
	kopsGroupLabel     = "kops.k8s.io/instancegroup"
)

// managedPoolLabels name the pools of EKS, GKE and AKS.
var managedPoolLabels = []string{"eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool"}

type poolKind int

const (
	controlPlane poolKind = iota
	serverless
	karpenter
	clusterAPI
	managed
	eksctl
	autoScaling
	staying
)

// A poolKey is the same for all the nodes of a pool.
type poolKey struct {
	kind poolKind
	name string
	// scope is the namespace of a MachineDeployment, the label that names a managed pool, or the cluster of eksctl.
	scope string
}

// poolOf recognises a node's pool. The order matters, since Karpenter's and managed nodes also look like plain instances of
// their cloud. known is the node's MachineDeployment, if the cluster has its Machine.
func poolOf(node corev1.Node, known poolKey) poolKey {
	labels := node.Labels
	_, isControlPlane := labels[controlPlaneLabel]
	switch {
	case isControlPlane:
		return poolKey{kind: controlPlane, name: "control-plane"}
	case labels["eks.amazonaws.com/compute-type"] == "fargate", labels["type"] == "virtual-kubelet", strings.HasPrefix(node.Name, "gk3-"):
		return poolKey{kind: serverless, name: "serverless"}
	case labels[pool.NodePoolLabel] != "":
		return poolKey{kind: karpenter, name: labels[pool.NodePoolLabel]}
	case known.name != "":
		return known
	case node.Annotations["cluster.x-k8s.io/owner-kind"] == "MachineSet":
		// A MachineSet is named after its MachineDeployment, with a suffix.
		set := node.Annotations["cluster.x-k8s.io/owner-name"]
		name := cmp.Or(set[:max(0, strings.LastIndex(set, "-"))], set)
		return poolKey{kind: clusterAPI, name: name, scope: node.Annotations["cluster.x-k8s.io/cluster-namespace"]}
	}
	for _, label := range managedPoolLabels {
		if labels[label] != "" {
			return poolKey{kind: managed, name: labels[label], scope: label}
		}
	}
	switch {
	case labels[eksctlGroupLabel] != "" && labels[eksctlClusterLabel] != "":
		return poolKey{kind: eksctl, name: labels[eksctlGroupLabel], scope: labels[eksctlClusterLabel]}
	case strings.HasPrefix(node.Spec.ProviderID, "aws://"):
		return poolKey{kind: autoScaling, name: cmp.Or(labels[kopsGroupLabel], "aws")}
	}
	return poolKey{kind: staying, name: "machines"}
}

// deploymentsByNode returns the MachineDeployment of each node whose Machine is in the cluster.
func (m Machines) deploymentsByNode() map[string]poolKey {
	deployments := map[string]poolKey{}
	for _, machine := range m.Machines {
		node, _, _ := unstructured.NestedString(machine.Object, "status", "nodeRef", "name")
		name := machine.GetLabels()["cluster.x-k8s.io/deployment-name"]
		deployments[node] = poolKey{kind: clusterAPI, name: name, scope: machine.GetNamespace()}
	}
	return deployments
}
