package draft

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/rollout"
)

// describe picks the provider of a pool, and says what its entry still needs.
func (m Machines) describe(key poolKey, nodes []corev1.Node) nodePool {
	switch key.kind {
	case controlPlane:
		return nodePool{about: "the control plane, which your cluster's own tool upgrades"}
	case serverless:
		return nodePool{about: "nodes that only the cloud can replace, as under Fargate or GKE Autopilot"}
	case karpenter:
		return m.karpenterPool(key)
	case clusterAPI:
		return m.clusterAPIPool(key)
	case managed:
		return managedPool(key)
	case eksctl:
		return eksctlPool(key)
	case autoScaling:
		return autoScalingPool(nodes)
	default:
		return m.inPlacePool(nodes)
	}
}

func (m Machines) karpenterPool(key poolKey) nodePool {
	pool := nodePool{about: "Karpenter's NodePool " + key.name, provider: "karpenter: {nodePool: " + scalar(key.name) + "}"}
	switch object := find(m.NodePools, "", key.name); {
	case object == nil:
		pool.needs = notef("The NodePool could not be read. Check that it exists, and that you may list nodepools.karpenter.sh. Then switch on:")
	case !leavesDriftAlone(object):
		pool.needs = notef(`Karpenter would replace drifted nodes itself, in any zone. Add {nodes: "0", reasons: [Drifted]} to the NodePool's ` +
			`spec.disruption.budgets, beside {nodes: "10%%"} or a budget of your own. Then switch on:`)
	}
	return pool
}

// leavesDriftAlone reports whether a budget keeps Karpenter from replacing any drifted node of a NodePool, at all times.
func leavesDriftAlone(nodePool *unstructured.Unstructured) bool {
	type budget struct {
		Nodes    string   `json:"nodes"`
		Reasons  []string `json:"reasons"`
		Schedule string   `json:"schedule"`
	}
	field, _, _ := unstructured.NestedFieldNoCopy(nodePool.Object, "spec", "disruption", "budgets")
	// Karpenter's schema has checked the types.
	budgets, _ := rollout.Unpack[[]budget](rollout.Pack(field))
	return slices.ContainsFunc(budgets, func(b budget) bool {
		coversDrift := b.Reasons == nil || slices.Contains(b.Reasons, "Drifted")
		return coversDrift && strings.TrimSuffix(b.Nodes, "%") == "0" && b.Schedule == ""
	})
}

func (m Machines) clusterAPIPool(key poolKey) nodePool {
	name := key.scope + "/" + key.name
	pool := nodePool{about: "Cluster API's MachineDeployment " + name, provider: "clusterAPI: {machineDeployment: " + scalar(name) + "}"}
	object := find(m.MachineDeployments, key.scope, key.name)
	if object == nil {
		pool.provider = "clusterAPI: {machineDeployment: " + scalar(name) + ", managementCluster: CONTEXT}"
		pool.needs = notef("It was not found in this cluster, so its name is a guess. Check that, give it the strategy OnDelete, " +
			"and write the context of its management cluster in place of CONTEXT:")
		return pool
	}
	strategy, _, _ := unstructured.NestedString(object.Object, "spec", "rollout", "strategy", "type")
	strategyOfV1beta1, _, _ := unstructured.NestedString(object.Object, "spec", "strategy", "type")
	if cmp.Or(strategy, strategyOfV1beta1) != "OnDelete" {
		pool.needs = notef("Cluster API would replace its machines itself, in any zone. Give it the strategy OnDelete. Then switch on:")
	}
	return pool
}

func managedPool(key poolKey) nodePool {
	return nodePool{
		about:    "The managed pool " + key.name,
		provider: fmt.Sprintf("migrate: {from: %s, to: %s}", scalar(key.scope+"="+key.name), scalar(key.scope+"=NEW")),
		needs: notef("Its cloud can't leave an upgrade to Stagger, so Stagger moves its pods to a successor. " +
			"Create that pool, and write its name in place of NEW:"),
	}
}

// eksctlPool finds the Auto Scaling group by the tags that eksctl gives it, which are the same as its nodes' labels.
func eksctlPool(key poolKey) nodePool {
	return nodePool{
		about:    "The Auto Scaling group of eksctl's node group " + key.name,
		provider: fmt.Sprintf("aws: {tags: {%s: %s, %s: %s}}", eksctlClusterLabel, scalar(key.scope), eksctlGroupLabel, scalar(key.name)),
	}
}

func autoScalingPool(nodes []corev1.Node) nodePool {
	const mostPerCall = 50
	words := []string{"--query", "AutoScalingInstances[].AutoScalingGroupName", "--instance-ids"}
	for _, node := range nodes[:min(len(nodes), mostPerCall)] {
		words = append(words, path.Base(node.Spec.ProviderID))
	}
	needs := notef("A node doesn't name its Auto Scaling group. Write one entry for each group that this prints, with its name in place of GROUP:")
	needs.Command = shellLine("aws autoscaling describe-auto-scaling-instances", nil, words)
	return nodePool{about: "EC2 instances", provider: "aws: {autoScalingGroup: GROUP}", needs: needs}
}

// inPlacePool gives the nodes that no provider has claimed the action named reboot. Any other action may destroy a machine, and is
// not for a guess to pick.
func (m Machines) inPlacePool(nodes []corev1.Node) nodePool {
	const action = "reboot"
	selector := m.selectorOf(nodes)
	pool := nodePool{
		about:    "Machines that stay, and each get the node action " + action,
		provider: fmt.Sprintf("inPlace: {selector: %s, action: %s}", scalar(cmp.Or(selector, "LABEL")), action),
	}
	switch {
	case !slices.Contains(m.Actions, action):
		pool.needs = notef("Your settings have no such action. Add it to their `nodeActions`, as docs/providers/in-place.md shows. Then switch on:")
	case selector == "":
		pool.needs = notef("No label tells them from the other nodes. Give them one, and write it in place of LABEL:")
	}
	return pool
}

// selectorOf returns a selector for exactly some of the cluster's nodes, or "".
func (m Machines) selectorOf(nodes []corev1.Node) string {
	isMember := map[string]bool{}
	var members, others []map[string]string
	for _, node := range nodes {
		isMember[node.Name], members = true, append(members, node.Labels)
	}
	allWorkers := true
	for _, node := range m.Nodes {
		if !isMember[node.Name] {
			_, isControlPlane := node.Labels[controlPlaneLabel]
			allWorkers, others = allWorkers && isControlPlane, append(others, node.Labels)
		}
	}
	if allWorkers {
		return "!" + controlPlaneLabel
	}
	return selectorFor(members, others)
}

func find(objects []unstructured.Unstructured, namespace, name string) *unstructured.Unstructured {
	for i := range objects {
		if objects[i].GetNamespace() == namespace && objects[i].GetName() == name {
			return &objects[i]
		}
	}
	return nil
}
