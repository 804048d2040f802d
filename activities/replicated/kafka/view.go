package kafka

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/quorum"
)

// reading is what the brokers have said.
type reading struct {
	pods driver.Pods
	// silent has the pods that don't answer as brokers. One that is only a controller never does.
	silent map[string]error
	// witness is the broker that has told the rest.
	witness     string
	brokers     []kmsg.MetadataResponseBroker
	controllers controllers
	partitions  []partition
	minInSync   map[string]int
	onDisk      []string
	format      string

	// idOf has the node.id of each pod, and podOf the reverse.
	idOf  map[string]int32
	podOf map[int32]string
}

// identify works out each pod's node.id: from the annotation, from the host that a node advertises, or else from the IDs of
// the others in its set, which go up with the ordinals.
func (r *reading) identify() {
	hosts := maps.Clone(r.controllers.hosts)
	for _, broker := range r.brokers {
		if r.pods.At(broker.Host) != "" {
			hosts[broker.NodeID] = broker.Host
		}
	}
	r.idOf, r.podOf = map[string]int32{}, map[int32]string{}
	firstOfSet := map[string]int{}
	for _, id := range slices.Sorted(maps.Keys(hosts)) {
		if pod := r.pods.Named(r.pods.At(hosts[id])); pod.Name != "" {
			r.idOf[pod.Name], r.podOf[id] = id, pod.Name
			firstOfSet[pod.Set] = int(id) - pod.Ordinal
		}
	}
	for _, pod := range r.pods {
		first, known := firstOfSet[pod.Set]
		if declared := pod.Declared.FirstNodeID; declared != nil {
			first, known = *declared, true
		}
		id := int32(first + pod.Ordinal)
		if _, named := r.idOf[pod.Name]; known && !named && r.podOf[id] == "" {
			r.idOf[pod.Name], r.podOf[id] = id, pod.Name
		}
	}
}

func (r *reading) nameOf(id int32) string {
	return cmp.Or(r.podOf[id], driver.Podless(fmt.Sprint(id)))
}

// followsControllers reports whether a node has had the whole metadata log lately.
func (r *reading) followsControllers(id int32) bool {
	// A node that has been given a new disk is listed twice.
	caughtUpAt := map[int32]int64{}
	for _, state := range slices.Concat(r.controllers.CurrentVoters, r.controllers.Observers) {
		caughtUpAt[state.ReplicaID] = max(caughtUpAt[state.ReplicaID], state.LastCaughtUpTimestamp)
	}
	behind := time.Duration(caughtUpAt[r.controllers.LeaderID]-caughtUpAt[id]) * time.Millisecond
	return id == r.controllers.LeaderID || (caughtUpAt[id] > 0 && behind <= r.pods[0].MaxLag())
}

func (r *reading) view() quorum.View {
	view := quorum.View{Members: map[string]quorum.Member{}, Format: r.format, Groups: append(r.partitionGroups(), r.voters())}
	for _, pod := range r.pods {
		view.Members[pod.Name] = r.member(pod)
		if _, identified := r.idOf[pod.Name]; !identified && pod.Ready {
			view.Busy = fmt.Sprintf("firstNodeID in the annotation of %s, since no node advertises the name of %s", pod.Set, pod.Name)
		}
	}
	for _, topic := range r.onDisk {
		if _, described := r.minInSync[topic]; !described {
			view.Busy = fmt.Sprintf("the right to describe the topic %s, whose replicas can't be seen without it", topic)
		}
	}
	return view
}

func (r *reading) voters() quorum.Group {
	g := quorum.Group{Name: "the quorum of controllers", Leader: r.nameOf(r.controllers.LeaderID), Succession: quorum.ByElection}
	for _, voter := range r.controllers.CurrentVoters {
		g.Members = append(g.Members, r.nameOf(voter.ReplicaID))
		if r.followsControllers(voter.ReplicaID) {
			g.InSync = append(g.InSync, r.nameOf(voter.ReplicaID))
		}
	}
	g.Need = quorum.Majority(len(g.Members))
	return g
}

// partitionGroups has one group for all partitions that differ only by name.
func (r *reading) partitionGroups() (groups []quorum.Group) {
	seen := map[string]bool{}
	for _, p := range r.partitions {
		g := quorum.Group{Name: "the partition " + p.String(), Need: r.minInSync[p.topic]}
		for _, id := range slices.Sorted(slices.Values(p.replicas)) {
			g.Members = append(g.Members, r.nameOf(id))
			// A broker that has died stays in sync until its session ends.
			if slices.Contains(p.inSync, id) && r.silent[r.podOf[id]] == nil {
				g.InSync = append(g.InSync, r.nameOf(id))
			}
		}
		if shape := fmt.Sprint(g.Members, g.InSync, g.Need); !seen[shape] {
			seen[shape] = true
			groups = append(groups, g)
		}
	}
	return groups
}

func (r *reading) member(pod driver.Pod) quorum.Member {
	id, identified := r.idOf[pod.Name]
	switch {
	case !identified:
		return quorum.Member{NotBack: "is none of the nodes that Kafka lists", Unidentified: true}
	case !pod.Running:
		return quorum.Member{NotBack: driver.Silence(driver.ErrNotRunning)}
	case !r.followsControllers(id):
		return quorum.Member{NotBack: "is behind the active controller"}
	}
	hasReplicas := slices.ContainsFunc(r.partitions, func(p partition) bool { return slices.Contains(p.replicas, id) })
	registered := slices.ContainsFunc(r.brokers, func(broker kmsg.MetadataResponseBroker) bool { return broker.NodeID == id })
	switch {
	case hasReplicas && !registered:
		// A broker follows the controllers, and stays fenced, while it recovers its logs.
		return quorum.Member{NotBack: "is fenced, as while it recovers its logs", Recovering: true}
	case registered && r.silent[pod.Name] != nil:
		return quorum.Member{NotBack: driver.Silence(r.silent[pod.Name])}
	}
	for _, p := range r.partitions {
		if slices.Contains(p.replicas, id) && !slices.Contains(p.inSync, id) {
			return quorum.Member{NotBack: "is not in sync for the partition " + p.String(), Recovering: true}
		}
	}
	return quorum.Member{}
}
