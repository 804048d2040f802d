package nodes

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/fitness"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/activities/nodes/room"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// us is the owner of the marks in these tests.
const us = "us"

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// A trait changes a member.
type trait func(*pool.Member)

// old returns an outdated member with a Ready node, a day old.
func old(name, zone string, traits ...trait) pool.Member {
	return current(name, zone, append([]trait{outdated}, traits...)...)
}

// current is old for a member that is up to date. If its name starts with "new", the rollout has brought it about.
func current(name, zone string, traits ...trait) pool.Member {
	member := pool.Member{ID: name, Node: &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID(name), Labels: map[string]string{plan.DefaultZoneLabel: zone},
			CreationTimestamp: metav1.NewTime(now.Add(-24 * time.Hour)),
		},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}}
	if strings.HasPrefix(name, "new") {
		member.Node.CreationTimestamp = metav1.NewTime(now.Add(-90 * time.Second))
	}
	for _, apply := range traits {
		apply(&member)
	}
	return member
}

func outdated(m *pool.Member)    { m.Outdated = true }
func unjoined(m *pool.Member)    { m.Node = nil }
func leaving(m *pool.Member)     { m.Leaving = true }
func retired(m *pool.Member)     { m.Retired = true }
func asked(m *pool.Member)       { m.Asked = now.Add(-time.Second) }
func justJoined(m *pool.Member)  { m.Node.CreationTimestamp = metav1.NewTime(now) }
func theirCordon(m *pool.Member) { m.Node.Spec.Unschedulable = true }
func broken(m *pool.Member)      { unreadyFor(time.Hour)(m) }
func blocked(m *pool.Member)     { m.BlockedBy = "its provider's leave" }

func failed(m *pool.Member) {
	m.Hopeless = true
	m.Trouble = "no such image"
}

func lost(m *pool.Member) {
	m.Lost = true
	m.Trouble = "its command is lost"
}

// drained gives the member's node our cordon, a minute old.
func drained(m *pool.Member) {
	stillBalanced(m)
	exclude(m.Node, time.Time{})
}

// stillBalanced is drained for a node that has stayed in its load balancers.
func stillBalanced(m *pool.Member) {
	cordon(m.Node, mark{By: us, Member: m.ID, Since: now.Add(-time.Minute)})
}

// rebooted makes the member the successor of the one that its node was.
func rebooted(m *pool.Member) { m.ID = "new-boot-of-" + m.ID }

func unreadyFor(span time.Duration) trait {
	return func(m *pool.Member) {
		since := metav1.NewTime(now.Add(-span))
		m.Node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse, LastTransitionTime: since}}
	}
}

func traffic(state pool.Traffic) trait { return func(m *pool.Member) { m.Traffic = state } }

// A scene is a tier to decide on. It has the group p, made of its members and group, and then any others.
type scene struct {
	members []pool.Member
	group   pool.Group
	others  []pool.Group

	spec      plan.NodePools
	olderThan time.Duration
	goal      rollout.Goal
	skip      []string
	worker    string
	flights   []*flight
	stopped   []drain.Stopped
	// flaws are by member, and cramped and unused list members.
	flaws           map[string]fitness.Flaw
	cramped, unused []string
	placeholders    []room.Placeholder
	memo            memo
	// gone lists the members of p that were outdated when the rollout began, and are no longer there.
	gone []string
	// unprepared leaves out the baselines, and untidy leaves the nodes' hints as they are.
	unprepared, untidy bool
}

func members(all ...pool.Member) []pool.Member { return all }

func amount(value int) *plan.Amount { return &plan.Amount{Value: value} }

func (s scene) view() *view {
	first := s.group
	first.ID = "p"
	first.Members = s.members
	groups := append([]pool.Group{first}, s.others...)
	for _, read := range groups {
		s.spec.Pools = append(s.spec.Pools, plan.Pool{Name: read.ID, OlderThan: plan.Duration(s.olderThan)})
	}
	tier := plan.Tier{NodePools: &s.spec, ProgressTimeout: plan.Duration(30 * time.Minute)}
	v := newView(rollout.Request{Tier: tier, Goal: s.goal, Skip: s.skip, Began: now, Cluster: rollout.Cluster{Name: "here"}}, now)
	v.owner = us
	v.workers = map[string]bool{s.worker: true}
	v.flights = slices.Clone(s.flights)
	v.stopped = s.stopped
	v.memo = s.memo
	v.placeholders = s.placeholders
	var nodes []*corev1.Node
	for rank, read := range groups {
		read.Mode = cmp.Or(read.Mode, pool.OneForOne)
		g := &group{Group: read, name: "pool " + read.ID, rank: rank, baseline: s.baselineOf(read), flaws: s.flaws, unused: s.unused}
		v.add(g)
		for _, id := range s.cramped {
			g.byID[id].cramped = true
		}
		for _, u := range g.where(func(u *unit) bool { return u.Node != nil }) {
			nodes = append(nodes, u.Node)
			if !s.untidy {
				v.hintsFor(g, u).apply(u.Node, us)
			}
		}
	}
	v.nodes = pool.IndexNodes(nodes...)
	return v
}

func (s scene) baselineOf(read pool.Group) *pool.Baseline {
	if s.unprepared {
		return nil
	}
	baseline := pool.Baseline{Zones: map[string]int{"a": len(s.gone)}}
	if read.ID == "p" {
		baseline.Outdated = slices.Clone(s.gone)
	}
	for _, member := range read.Members {
		if !strings.HasPrefix(member.ID, "new") {
			baseline.Outdated = append(baseline.Outdated, member.ID)
			baseline.Zones[zoneLabel(member)]++
		}
	}
	slices.Sort(baseline.Outdated)
	return &baseline
}

// admitted returns what the engine would start in the scene, if no flight ends.
func (s scene) admitted() []rollout.Move {
	var flights []rollout.Flight
	for _, f := range s.flights {
		flights = append(flights, f.Flight)
	}
	return rollout.Admit(s.view().survey(nil), flights, "").Moves
}

func idsOf(moves []rollout.Move) (ids []string) {
	for _, move := range moves {
		ids = append(ids, move.ID)
	}
	return ids
}

// replacing returns the flight of a member of p in zone a. Its latest stage was ten seconds ago.
func replacing(member string, edits ...func(*flight)) *flight {
	f := &flight{
		Flight: rollout.Flight{Move: rollout.Move{
			ID: "replace/" + member, Unit: member, Wave: "zone a", Disrupts: true,
			Claims: []rollout.Claim{{Of: "pool p", Count: 1}}, Object: rollout.Object{UID: member},
		}},
		detail: detail{
			Stage: cordonStage, Group: "p", Member: member, Node: member, Zone: "a",
			Began: now.Add(-time.Minute), Since: now.Add(-10 * time.Second),
		},
	}
	for _, edit := range edits {
		edit(f)
	}
	return f
}

func flights(all ...*flight) []*flight { return all }

func unconfirmed(f *flight)    { f.Unconfirmed = true }
func forEarlierGoal(f *flight) { f.ForEarlierGoal = true }
func shrinking(f *flight)      { f.Shrink = true }
func longAgo(f *flight)        { f.Since = now.Add(-10 * time.Minute) }

// stoppedOn returns the Deployment cdc, scaled down for its pod on a node.
func stoppedOn(node string, due bool) []drain.Stopped {
	labels := map[string]string{"stagger.dev/stopped-on": kube.ObjectName("node", node)}
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "cdc", Labels: labels}}
	deployment.Spec.Replicas = new(int32(0))
	return []drain.Stopped{{Deployment: deployment, Due: due}}
}
