package draft

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/rollout"
)

// Machines is what has been read of a cluster's nodes, and of what stands behind them.
type Machines struct {
	Origin Origin
	Nodes  []corev1.Node
	// StatefulSets has those of all namespaces, since a drain may stop the pods of any.
	StatefulSets []*apps.Workload
	// NodePools are Karpenter's. Machines and MachineDeployments are those of Cluster API, if the cluster manages itself.
	NodePools, Machines, MachineDeployments []unstructured.Unstructured
	// Actions names the node actions of the settings.
	Actions []string
}

// A nodePool is some nodes with their entry in the plan.
type nodePool struct {
	name  string
	nodes []corev1.Node
	// about says what kind of pool it is.
	about string
	// provider is the entry's field after the name, as in `karpenter: {nodePool: general}`. It is empty if none fits.
	provider string
	// needs says what only people can supply. Until then the entry is a comment.
	needs Note
}

func (p nodePool) ready() bool { return p.provider != "" && p.needs.Text == "" }

// Nodes drafts the plan for a cluster's node pools.
func Nodes(m Machines) (Draft, error) {
	pools := m.pools()
	if len(pools) == 0 {
		return Draft{}, fmt.Errorf("cluster %s has no nodes", m.Origin.Cluster)
	}
	var rolled []corev1.Node
	var notes []Note
	var waiting []string
	for _, pool := range pools {
		switch {
		case pool.provider == "":
			notes = append(notes, notef("Left out: %s (%s).", pool.about, rollout.Count(len(pool.nodes), "node")))
			continue
		case !pool.ready():
			waiting = append(waiting, pool.name)
		}
		rolled = append(rolled, pool.nodes...)
	}
	if len(rolled) == 0 {
		return Draft{}, fmt.Errorf("no node of cluster %s can go into a plan:\n%s", m.Origin.Cluster, paragraphs(notes))
	}
	if len(waiting) > 0 {
		notes = append(notes, notef("Not rolled yet: %s. The comments under `pools` say what each needs from you.", rollout.Enumerate(waiting, maxNamed)))
	}
	sets := statefulSetsOf(m.StatefulSets)
	slices.SortFunc(sets, func(a, b *appsv1.StatefulSet) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return header{
		origin: m.Origin, name: "nodes", subject: "the nodes", notes: append(missingAnnotations(m.Origin, sets, sets), notes...),
		change: "It drains and replaces the nodes that are outdated, and goes on only once it has seen a new one work.",
	}.finish(nodeTier(pools, rolled)), nil
}

// pools groups the nodes, in the order of the pools' names. No two pools get the same name.
func (m Machines) pools() []nodePool {
	members := map[poolKey][]corev1.Node{}
	deployments := m.deploymentsByNode()
	for _, node := range m.Nodes {
		key := poolOf(node, deployments[node.Name])
		members[key] = append(members[key], node)
	}
	keys := slices.SortedFunc(maps.Keys(members), func(a, b poolKey) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.kind, b.kind), cmp.Compare(a.scope, b.scope))
	})
	var pools []nodePool
	names := uniqueNames{}
	for _, key := range keys {
		pool := m.describe(key, members[key])
		pool.name, pool.nodes = names.from(key.name), members[key]
		pools = append(pools, pool)
	}
	return pools
}

func nodeTier(pools []nodePool, rolled []corev1.Node) *text {
	t := new(text)
	t.line(1, "- name: nodes")
	t.line(2, "nodePools:")
	approval := t.order(zonesOf(rolled), "pool")
	t.comment(3, "`stagger plan` refuses to drain a pod that has an emptyDir. If that data may be lost, switch on:")
	t.line(3, "# drain: {deleteEmptyDirData: true}")
	t.line(3, "pools:")
	for _, pool := range pools {
		if pool.provider == "" {
			continue
		}
		t.comment(4, "%s: %s.", pool.about, placed(len(pool.nodes), "node", zonesOf(pool.nodes)))
		entry := fmt.Sprintf("- {name: %s, %s}", scalar(pool.name), pool.provider)
		if !pool.ready() {
			t.note(4, pool.needs)
			entry = "# " + entry
		}
		t.line(4, "%s", entry)
	}
	if !slices.ContainsFunc(pools, nodePool.ready) {
		writeStandIn(t, rolled)
	}
	t.approval(approval)
	return t
}

// writeStandIn adds a pool that does nothing, since a plan must have one. It is a migration from no node at all. Its destination
// is a node in service, because a migration uncordons the retired nodes that it leads to.
func writeStandIn(t *text, nodes []corev1.Node) {
	inService := max(0, slices.IndexFunc(nodes, func(node corev1.Node) bool { return !node.Spec.Unschedulable }))
	destination := corev1.LabelHostname + "=" + nodes[inService].Labels[corev1.LabelHostname]
	t.comment(4, "A plan needs a pool, and this one rolls nothing. Delete it once you have switched on one above.")
	t.line(4, "- {name: nothing-yet, migrate: {from: stagger.dev/no-such-pool, to: %s}}", scalar(destination))
}
