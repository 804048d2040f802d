package valkey

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/quorum"
)

// clusterState is what one node says of its Cluster.
type clusterState struct {
	// ok says that it knows a working primary for every slot.
	ok    bool
	self  clusterNode
	nodes map[string]clusterNode
}

// clusterNode is a line of CLUSTER NODES.
type clusterNode struct {
	id string
	// hosts are its IP and, if it announces one, its name.
	hosts []string
	// follows is the ID of a replica's primary.
	follows string
	failing bool
	slots   string
	// resharding says that a slot is on its way to it or from it. Only its own line shows that.
	resharding bool
}

func (c client) readCluster(ctx context.Context, state *clusterState) error {
	info, err := c.ClusterInfo(ctx).Result()
	if err != nil {
		return c.explain(err)
	}
	lines, err := c.ClusterNodes(ctx).Result()
	*state = parseNodes(lines)
	state.ok = strings.Contains(info, "cluster_state:ok")
	return c.explain(err)
}

func parseNodes(lines string) clusterState {
	const id, address, flags, primary, firstSlot = 0, 1, 2, 3, 8
	state := clusterState{nodes: map[string]clusterNode{}}
	for line := range strings.Lines(lines) {
		fields := strings.Fields(line)
		if len(fields) < firstSlot {
			continue
		}
		ip, rest, _ := strings.Cut(fields[address], "@")
		own := strings.Split(fields[flags], ",")
		settled := slices.DeleteFunc(slices.Clone(fields[firstSlot:]), func(slot string) bool { return strings.HasPrefix(slot, "[") })
		node := clusterNode{
			id: fields[id], hosts: append([]string{ip}, strings.Split(rest, ",")[1:]...), follows: strings.Trim(fields[primary], "-"),
			failing: slices.Contains(own, "fail") || slices.Contains(own, "fail?"),
			slots:   strings.Join(settled, " "), resharding: len(settled) < len(fields[firstSlot:]),
		}
		state.nodes[node.id] = node
		if slices.Contains(own, "myself") {
			state.self = node
		}
	}
	return state
}

// owners has the slots of each primary that has any.
func (s *clusterState) owners() map[string]string {
	slots := map[string]string{}
	for id, node := range s.nodes {
		if node.slots != "" {
			slots[id] = node.slots
		}
	}
	return slots
}

// clusterReading makes a view of a Cluster, in which each shard is a group. It does no I/O.
type clusterReading struct {
	servers
	// states has the pods that have answered as nodes of a Cluster.
	states map[string]*clusterState
	// witness is the state that most nodes agree with.
	witness *clusterState
}

func clusterView(s servers) quorum.View {
	r := clusterReading{servers: s, states: map[string]*clusterState{}}
	for pod, one := range s.Of {
		if one.cluster != nil {
			r.states[pod] = one.cluster
		}
	}
	r.witness = r.states[slices.MaxFunc(r.nodePods(), func(a, b string) int { return r.support(a) - r.support(b) })]

	view := quorum.View{Members: map[string]quorum.Member{}, Busy: r.busy()}
	primaries := quorum.Group{Name: "the primaries"}
	someAlone := false
	for _, id := range slices.Sorted(maps.Keys(r.witness.owners())) {
		shard := r.addShard(r.witness.nodes[id], view.Members)
		view.Groups = append(view.Groups, shard)
		primaries.Members = append(primaries.Members, shard.Leader)
		if slices.Contains(shard.InSync, shard.Leader) {
			primaries.InSync = append(primaries.InSync, shard.Leader)
		}
		someAlone = someAlone || len(shard.Members) == 1
	}
	if someAlone {
		// Only a primary with no replica is ever stopped as a primary.
		primaries.Need = quorum.Majority(len(primaries.Members))
		view.Groups = append(view.Groups, primaries)
	}
	for _, pod := range s.pods {
		if _, placed := view.Members[pod.Name]; !placed {
			view.Members[pod.Name] = r.outsider(pod.Name)
		}
	}
	return view
}

func (r clusterReading) nodePods() []string { return slices.Sorted(maps.Keys(r.states)) }

// support counts the nodes that agree with a pod's on who has which slots. One that knows no slots has none.
func (r clusterReading) support(pod string) (agreeing int) {
	owners := r.states[pod].owners()
	for _, other := range r.states {
		if len(owners) > 0 && maps.Equal(owners, other.owners()) {
			agreeing++
		}
	}
	return agreeing
}

func (r clusterReading) agrees(pod string) bool {
	return maps.Equal(r.states[pod].owners(), r.witness.owners())
}

func (r clusterReading) busy() string {
	for _, pod := range r.nodePods() {
		switch self := r.states[pod].self; {
		case self.resharding:
			return "the slots that are moving to or from " + pod + " to arrive"
		case self.slots != "" && !r.agrees(pod):
			return "the primaries to agree on who has which slots"
		}
	}
	for _, id := range slices.Sorted(maps.Keys(r.witness.owners())) {
		if primary := r.witness.nodes[id]; primary.failing {
			return fmt.Sprintf("the primary %s to recover or be replaced", r.nameOf(primary))
		}
	}
	if !r.witness.ok {
		return "the Cluster's state to be ok"
	}
	return ""
}

// nameOf names a node by the pod that answers with its ID. Failing that, a silent pod may have its address.
func (r clusterReading) nameOf(node clusterNode) string {
	for pod, state := range r.states {
		if state.self.id == node.id {
			return pod
		}
	}
	for _, host := range node.hosts {
		if pod := r.pods.At(host); r.Errors[pod] != nil {
			return pod
		}
	}
	return driver.Podless(node.id)
}

// leaderOf returns the ID of a node's primary. Just after a failover a replica may still follow the old primary, which follows
// the new, so it takes two steps.
func (r clusterReading) leaderOf(node clusterNode) string { return r.followed(r.followed(node)).id }

// followed returns the node that another follows, or else that node itself. Its own word is newer than the witness's.
func (r clusterReading) followed(node clusterNode) clusterNode {
	if own := r.states[r.nameOf(node)]; own != nil {
		node = own.self
	}
	if primary, known := r.witness.nodes[node.follows]; known {
		return primary
	}
	return node
}

// addShard judges a primary and its replicas, and returns their group.
func (r clusterReading) addShard(primary clusterNode, members map[string]quorum.Member) quorum.Group {
	leader := r.nameOf(primary)
	var names []string
	for _, id := range slices.Sorted(maps.Keys(r.witness.nodes)) {
		node := r.witness.nodes[id]
		if id != primary.id && r.leaderOf(node) != primary.id {
			continue
		}
		name := r.nameOf(node)
		names = append(names, name)
		if r.pods.Named(name).Set != "" {
			member := r.member(name, leader)
			member.NotBack = cmp.Or(member.NotBack, r.estrangement(name))
			members[name] = member
		}
	}
	slices.Sort(names)
	firstRange, _, _ := strings.Cut(primary.slots, " ")
	g := r.dataGroup("the shard of the slots "+firstRange, leader, names, members)
	if _, hasPod := members[leader]; !hasPod && !primary.failing {
		g.InSync = append(g.InSync, leader)
	}
	g.Successors = g.InSync
	return g
}

// estrangement says why a node that answers is not yet a full member, or returns "".
func (r clusterReading) estrangement(pod string) string {
	own := r.states[pod]
	if own == nil || !own.ok || !r.agrees(pod) {
		return "does not agree with the others on who has which slots"
	}
	for _, other := range r.nodePods() {
		seen, known := r.states[other].nodes[own.self.id]
		if r.states[other].ok && (!known || seen.failing) {
			return "is not yet a healthy node to " + other
		}
	}
	return ""
}

// outsider judges a pod that is in no shard. A node that has joined and has no slots is a spare.
func (r clusterReading) outsider(pod string) quorum.Member {
	if err := r.Errors[pod]; err != nil {
		return quorum.Member{NotBack: driver.Silence(err), Unidentified: true}
	}
	return quorum.Member{Version: r.Of[pod].version, NotBack: r.estrangement(pod)}
}
