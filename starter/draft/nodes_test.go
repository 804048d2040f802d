package draft_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/starter/draft"
)

// node builds a node. Its further labels are given as keys and values in turn.
func node(name, zone string, labels ...string) corev1.Node {
	all := map[string]string{corev1.LabelHostname: name, corev1.LabelTopologyZone: zone}
	for i := 0; i < len(labels); i += 2 {
		all[labels[i]] = labels[i+1]
	}
	return corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: all}}
}

func instance(labels ...string) corev1.Node {
	n := node("n", "a", labels...)
	n.Spec.ProviderID = "aws:///a/i-0abc"
	return n
}

func TestEachPoolGetsItsProviderAndIsACommentWhileItNeedsSomething(t *testing.T) {
	machine := object(t, "Machine", "fleet", "m", "{}")
	machine.SetLabels(map[string]string{"cluster.x-k8s.io/deployment-name": "workers"})
	machine.Object["status"] = map[string]any{"nodeRef": map[string]any{"name": "n"}}
	managedElsewhere := instance()
	managedElsewhere.Annotations = map[string]string{
		"cluster.x-k8s.io/owner-kind": "MachineSet", "cluster.x-k8s.io/owner-name": "md-0-x7k2p", "cluster.x-k8s.io/cluster-namespace": "fleet",
	}
	cluster := draft.Machines{
		NodePools: []unstructured.Unstructured{
			object(t, "NodePool", "", "tame", `{"disruption": {"budgets": [{"nodes": "10%"}, {"nodes": "0", "reasons": ["Drifted"]}]}}`),
			object(t, "NodePool", "", "wild", `{}`),
		},
		Actions: []string{"wipe"},
	}
	withMachine := func(strategy string) draft.Machines {
		deployment := object(t, "MachineDeployment", "fleet", "workers", `{"rollout": {"strategy": {"type": "`+strategy+`"}}}`)
		return draft.Machines{Machines: []unstructured.Unstructured{machine}, MachineDeployments: []unstructured.Unstructured{deployment}}
	}
	for _, c := range []struct {
		cluster draft.Machines
		node    corev1.Node
		entry   string
	}{
		{cluster, instance("karpenter.sh/nodepool", "tame"), "- {name: tame, karpenter: {nodePool: tame}}"},
		{cluster, instance("karpenter.sh/nodepool", "wild"), "# - {name: wild, karpenter: {nodePool: wild}}"},
		{cluster, instance("karpenter.sh/nodepool", "hidden"), "# - {name: hidden, karpenter: {nodePool: hidden}}"},
		{withMachine("OnDelete"), instance(), "- {name: workers, clusterAPI: {machineDeployment: fleet/workers}}"},
		{withMachine("RollingUpdate"), instance(), "# - {name: workers, clusterAPI: {machineDeployment: fleet/workers}}"},
		{cluster, managedElsewhere, "# - {name: md-0, clusterAPI: {machineDeployment: fleet/md-0, managementCluster: CONTEXT}}"},
		{
			cluster, instance("eks.amazonaws.com/nodegroup", "ng", "alpha.eksctl.io/nodegroup-name", "ng", "alpha.eksctl.io/cluster-name", "eu"),
			"# - {name: ng, migrate: {from: eks.amazonaws.com/nodegroup=ng, to: eks.amazonaws.com/nodegroup=NEW}}",
		},
		{
			cluster, node("n", "a", "kubernetes.azure.com/agentpool", "user"),
			"# - {name: user, migrate: {from: kubernetes.azure.com/agentpool=user, to: kubernetes.azure.com/agentpool=NEW}}",
		},
		{
			cluster, instance("alpha.eksctl.io/nodegroup-name", "ng", "alpha.eksctl.io/cluster-name", "eu"),
			"- {name: ng, aws: {tags: {alpha.eksctl.io/cluster-name: eu, alpha.eksctl.io/nodegroup-name: ng}}}",
		},
		{cluster, instance(), "# - {name: aws, aws: {autoScalingGroup: GROUP}}"},
		{cluster, node("n", "a"), `# - {name: machines, inPlace: {selector: "!node-role.kubernetes.io/control-plane", action: reboot}}`},
		{
			draft.Machines{Actions: []string{"reboot"}}, node("n", "a"),
			`- {name: machines, inPlace: {selector: "!node-role.kubernetes.io/control-plane", action: reboot}}`,
		},
	} {
		c.cluster.Nodes = []corev1.Node{c.node, node("master", "a", "node-role.kubernetes.io/control-plane", "")}
		drafted, err := draft.Nodes(c.cluster)
		require.NoError(t, err)
		require.Contains(t, drafted.Plan, "\n        "+c.entry+"\n")
		require.Contains(t, drafted.Notes[0].Text, "Left out: the control plane")
		pools := decode(t, drafted.Plan).Tiers[0].NodePools.Pools
		require.Len(t, pools, 1)
		require.Equal(t, c.entry[0] == '#', pools[0].Name == "nothing-yet", c.entry)

		switchedOn := regexp.MustCompile(`# (- \{|drain:)`).ReplaceAllString(drafted.Plan, "$1")
		require.NotEqual(t, "nothing-yet", decode(t, switchedOn).Tiers[0].NodePools.Pools[0].Name)
	}
}

func TestMachinesThatStayAreSelectedWithoutTheNodesOfOtherPoolsAndTheirSystemsAreNamed(t *testing.T) {
	s := newShop("")
	s.statefulSet("etcd", "etcd", "a", "b", "c")
	drafted, err := draft.Nodes(draft.Machines{Actions: []string{"reboot"}, StatefulSets: s.read().Workloads, Nodes: []corev1.Node{
		node("m1", "b", "pool", "metal"), node("m2", "a", "pool", "metal"), node("g", "a", "cloud.google.com/gke-nodepool", "machines"),
	}})

	require.NoError(t, err)
	tier := decode(t, drafted.Plan).Tiers[0]
	require.Equal(t, []string{"a", "b"}, tier.NodePools.ZoneOrder)
	require.Equal(t, "first-zone", tier.AfterFirstWave[0].Approval)
	require.Equal(t, "machines-2", tier.NodePools.Pools[0].Name)
	require.Equal(t, "pool=metal", tier.NodePools.Pools[0].InPlace.Selector)
	require.Equal(t, "kubectl -n shop annotate statefulset etcd 'stagger.dev/system=etcd'", drafted.Notes[0].Command)
}

func TestAClusterWithNoNodeToRollGetsNoPlan(t *testing.T) {
	_, err := draft.Nodes(draft.Machines{Origin: draft.Origin{Cluster: "eu"}})
	require.EqualError(t, err, "cluster eu has no nodes")
	_, err = draft.Nodes(draft.Machines{Nodes: []corev1.Node{instance("eks.amazonaws.com/compute-type", "fargate")}})
	require.ErrorContains(t, err, "only the cloud can replace")
}
