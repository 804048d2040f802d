package migrate

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/nodes/action"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// namedNodes bounds the nodes that a message lists.
const namedNodes = 100

// A migration is the two pools, as seen from a goal. Its methods do no I/O.
type migration struct {
	// from and to are as in the plan. back says that the goal is a rollback, which leads from the second to the first.
	from, to side
	back     bool
	// action is nil if the plan names none.
	action *action.Action
	// baseline is nil until the rollout has begun, and earlier is read from it.
	baseline *pool.Baseline
	earlier  earlier
	// podsMoved says that the new pool has pods that are younger than the rollout. It is read for a rollback only.
	podsMoved bool
}

// earlier is how things were before the rollout.
type earlier struct {
	At time.Time `json:"at"`
	// FromZones and ToZones are those in which each pool had nodes.
	FromZones []string `json:"fromZones,omitempty"`
	ToZones   []string `json:"toZones,omitempty"`
}

func newMigration(wanted plan.MigratePool, nodes pool.Nodes, back bool) (migration, error) {
	from, err := newSide(wanted.From, nodes)
	if err != nil {
		return migration{}, err
	}
	to, err := newSide(wanted.To, nodes)
	m := migration{from: from, to: to, back: back}
	m.earlier = earlier{FromZones: from.zones(), ToZones: to.zones()}
	return m, err
}

func (m *migration) recall(baseline *pool.Baseline) (err error) {
	m.baseline = baseline
	m.earlier, err = rollout.Unpack[earlier](baseline.Earlier)
	return err
}

func (m migration) id() string {
	return fmt.Sprintf("migration/%s/%s", m.from.selector, m.to.selector)
}

// memberID tells a node from a later one of its name.
func memberID(node *corev1.Node) string { return fmt.Sprintf("%s@%.8s", node.Name, node.UID) }

// source is the pool that the goal drains, and target the one that takes the pods.
func (m migration) source() side {
	if m.back {
		return m.to
	}
	return m.from
}

func (m migration) target() side {
	if m.back {
		return m.from
	}
	return m.to
}

// actsOn reports whether a node gets the action. One that has joined the old pool during the rollout is only retired: it
// may be the successor of a machine that the action has removed, and removing those would never end.
func (m migration) actsOn(node *corev1.Node) bool {
	if m.action == nil || m.back {
		return false
	}
	if m.baseline == nil {
		return m.from.has(node)
	}
	return m.baseline.WasOutdated(memberID(node))
}

// group describes the migration to the tier.
func (m migration) group(members []pool.Member, now time.Time) pool.Group {
	before := m.earlier
	before.At = now
	group := pool.Group{
		ID:          m.id(),
		Mode:        pool.Migration,
		Version:     "the nodes with " + m.target().selector.String(),
		Members:     members,
		Destination: m.destination(),
		Earlier:     rollout.Pack(before),
		Warnings:    m.warnings(),
	}
	if i := slices.IndexFunc(m.from.nodes, m.to.has); i >= 0 {
		group.Refusal = "node " + m.from.nodes[i].Name + " matches both from and to; narrow one of them"
	}
	if m.back {
		group.Irreversible = m.whyNoWayBack(members)
	}
	if retired := m.target().retired(); len(retired) > 0 && group.Irreversible == "" {
		cordoned := "cordoned: [" + rollout.Enumerate(namesOf(retired), namedNodes) + "]\n"
		group.Change = &rollout.Change{Target: group.ID, Before: cordoned, After: "cordoned: []\n"}
	}
	return group
}

func (m migration) members() (members []pool.Member) {
	// A rollback leaves the new pool alone unless it has taken pods. Once it has begun on that pool, it goes through with it.
	drains := !m.back || m.podsMoved || slices.ContainsFunc(m.to.nodes, outOfService)
	for _, node := range m.source().nodes {
		// A plan with an action also removes the nodes that an earlier plan has retired.
		retired := pool.IsRetired(node) && !m.actsOn(node)
		members = append(members, pool.Member{ID: memberID(node), Node: node, Outdated: drains, Leaving: retired, Retired: retired})
	}
	for _, node := range m.target().nodes {
		if !m.source().has(node) {
			members = append(members, pool.Member{ID: memberID(node), Node: node})
		}
	}
	return members
}

// outOfService reports whether a migration has cordoned a node.
func outOfService(node *corev1.Node) bool {
	return pool.IsRetired(node) || metav1.HasAnnotation(node.ObjectMeta, pool.ReplacingAnnotation)
}

// destination says where pods find room. A pool's zones are those that its selector names. Otherwise they are those in which
// it has nodes, unless it had none to begin with: an autoscaler must then grow it, and may do so anywhere.
func (m migration) destination() pool.Destination {
	target := m.target()
	destination := pool.Destination{
		Selector:     target.selector,
		OldNodesStay: true,
		Advice: fmt.Sprintf("add a node there or, if an autoscaler can, add `%s in (ZONES)` to the selector `to`",
			corev1.LabelTopologyZone),
	}
	atFirst := m.earlier.ToZones
	if m.back {
		atFirst = m.earlier.FromZones
	}
	served := slices.Concat(atFirst, target.zones())
	for _, zone := range m.source().zones() {
		allowed, named := target.allowsZone(zone)
		neverSeenThere := len(atFirst) > 0 && !slices.Contains(served, zone)
		if named && allowed {
			continue
		}
		if named || neverSeenThere {
			destination.Unserved = append(destination.Unserved, zone)
		}
	}
	return destination
}

// whyNoWayBack says why a rollback can't move the pods back, or returns "".
func (m migration) whyNoWayBack(members []pool.Member) string {
	const advice = "; to go back, grow the old pool and run the plan with from and to swapped"
	if m.baseline == nil {
		return ""
	}
	spared := map[string]bool{}
	for _, member := range members {
		spared[member.ID] = member.Asked.IsZero()
	}
	anyRemoved := slices.ContainsFunc(m.baseline.Outdated, func(id string) bool { return !spared[id] })
	anyAsked := slices.ContainsFunc(members, func(member pool.Member) bool { return !member.Asked.IsZero() })
	begun := m.podsMoved || anyAsked
	if m.action != nil && anyRemoved && begun {
		return "some of its old nodes are gone, or are being removed" + advice
	}
	for _, zone := range m.earlier.FromZones {
		if !slices.Contains(m.from.zones(), zone) {
			return "the old nodes of zone " + zone + " are gone" + advice
		}
	}
	return ""
}

func (m migration) warnings() (warnings []string) {
	if len(m.from.nodes) == 0 {
		warnings = append(warnings, fmt.Sprintf("the selector %q matches no node, so there is nothing to move", m.from.selector))
	}
	if len(m.to.nodes) == 0 {
		warnings = append(warnings, fmt.Sprintf("the selector %q matches no node yet, so an autoscaler has to grow that pool", m.to.selector))
	}
	return warnings
}

// leftCordoned describes the nodes that are retired.
func (m migration) leftCordoned(poolName string) (left []string) {
	for _, s := range []side{m.from, m.to} {
		if retired := s.retired(); len(retired) > 0 {
			left = append(left, fmt.Sprintf("pool %s leaves %s with %s drained and cordoned, for you to remove: %s",
				poolName, rollout.Count(len(retired), "node"), s.selector, rollout.Enumerate(namesOf(retired), namedNodes)))
		}
	}
	return left
}
