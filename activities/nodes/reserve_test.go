package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/activities/nodes/room"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

var onDemand = pool.Group{Mode: pool.Elastic}

// reserving returns the flight that reserves room for a member of p in zone a.
func reserving(member string) *flight {
	return replacing(member, func(f *flight) {
		f.ID, f.Unit, f.Disrupts = "reserve/"+member, "", false
		f.detail = detail{Stage: reserveStage, Group: "p", RoomFor: member}
	})
}

func placeholder(from, on string) room.Placeholder {
	return room.Placeholder{Pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"stagger.dev/node": from}},
		Spec:       corev1.PodSpec{NodeName: on},
	}}
}

func TestNodesGoInBatchesAndOnlyOnceTheirPodsHaveRoom(t *testing.T) {
	two := func(cramped ...string) scene {
		return scene{members: members(old("1", "a"), old("2", "a")), group: onDemand, spec: plan.NodePools{MaxUnavailable: amount(2)}, cramped: cramped}
	}
	during := func(s scene, f *flight) scene {
		s.flights = flights(f)
		return s
	}
	for name, c := range map[string]struct {
		scene
		want []string
	}{
		"room comes first":                         {two("1", "2"), []string{"reserve/1", "reserve/2"}},
		"for the whole batch":                      {two("2"), []string{"reserve/2"}},
		"which waits for the last reservation":     {during(two("2"), reserving("2")), nil},
		"and then goes together":                   {two(), []string{"replace/1", "replace/2"}},
		"no room is reserved during a drain":       {during(two("2"), replacing("1")), nil},
		"a node that is down needs none":           {scene{members: members(old("1", "a", broken)), group: onDemand, cramped: []string{"1"}}, []string{"replace/1"}},
		"a node left half drained is taken up too": {scene{members: members(old("1", "a", drained)), group: onDemand, cramped: []string{"1"}}, []string{"replace/1"}},
	} {
		assert.Equal(t, c.want, idsOf(c.admitted()), name)
	}
}

func TestAReservationDisruptsNothing(t *testing.T) {
	move := scene{members: members(old("1", "a")), group: onDemand, cramped: []string{"1"}}.admitted()[0]
	assert.False(t, move.Disrupts)
	assert.Empty(t, move.Lock)
	assert.Equal(t, "zone a", move.Wave, "it waits for its wave's turn and holds")
}

func TestAWaitForRoomNamesItsCause(t *testing.T) {
	pending := room.Status{Awaited: placeholder("1", ""), Why: "no up-to-date node has room"}
	placed := room.Status{Awaited: placeholder("1", "new"), Why: "new has not started a pod"}
	with := func(more ...pool.Member) scene { return scene{members: append(more, old("1", "a")), group: onDemand} }
	for name, c := range map[string]struct {
		scene
		status room.Status
		want   string
	}{
		"no machine comes":      {with().in(pool.Group{Mode: pool.Elastic, Trouble: "no AMI"}), pending, "waits for room for the pods of 1: no up-to-date node has room: no AMI"},
		"one that doesn't join": {with(current("new", "a", unjoined)), pending, "waits for room for the pods of 1: new has not joined the cluster"},
		"one that has a taint":  {with(current("new", "a")).with("new", tainted), pending, "waits for room for the pods of 1: new has the taint starting"},
		"a dead agent":          {with(current("new", "a")).with("new", agentDead), placed, "fails: new: lacks its agent"},
		"not another's agent":   {with(current("new", "a"), current("new2", "a")).with("new2", agentDead), placed, "waits for room for the pods of 1: new has not started a pod"},
	} {
		v := c.view()
		assert.Equal(t, c.want, spell(t, v.followRoom(reserving("1"), v.groups[0].byID["1"], c.status)), name)
	}
}

func TestOnlyAnOpenUpToDateNodeThatWorksHoldsRoom(t *testing.T) {
	g := scene{
		members: members(old("1", "a"), current("new", "a"), current("new-closed", "a", theirCordon), current("new-tainted", "a")), group: onDemand,
	}.with("new-tainted", tainted).view().groups[0]
	assert.Equal(t, room.Host{}, g.hosts("new"))
	assert.True(t, g.hosts("1").Closed)
	assert.True(t, g.hosts("new-closed").Closed)
	assert.Equal(t, room.Host{NotYet: "new-tainted has the taint starting"}, g.hosts("new-tainted"))
	assert.NotEmpty(t, g.hosts("stranger").NotYet)
}

func TestANewNodeIsKeptFromItsFirstPlaceholderUntilTheDrainsHaveEnded(t *testing.T) {
	s := scene{members: members(old("1", "a"), current("new", "a")), group: onDemand, placeholders: []room.Placeholder{placeholder("1", "new")}}
	kept := func() bool {
		s.view()
		return s.members[1].Node.Annotations[pool.KeptAnnotation] == us
	}
	assert.True(t, kept())
	s.placeholders, s.flights = nil, flights(replacing("1"))
	assert.True(t, kept())
	s.flights = nil
	assert.False(t, kept())
}

func TestThePlaceholdersOfANodeThatStaysOrHasGoneAreTidiedAway(t *testing.T) {
	s := scene{
		members: members(old("1", "a"), old("2", "a")), group: onDemand, skip: []string{"2"},
		placeholders: []room.Placeholder{placeholder("1", ""), placeholder("2", ""), placeholder("gone", "")},
	}
	assert.Equal(t, s.placeholders[1:], s.view().orphanedPlaceholders())
	assert.Equal(t, []string{"tidy"}, idsOf(s.admitted()))
}

func TestAGroupThatFollowsDemandCountsTheNodesThatGo(t *testing.T) {
	s := scene{
		members: members(old("1", "a", leaving, retired), old("2", "a", drained), old("3", "a"), current("new1", "a"), current("new2", "a")),
		group:   pool.Group{Mode: pool.Migration}, gone: []string{"0"}, flights: flights(replacing("2")),
	}
	assert.Equal(t, []rollout.Wave{{Name: "zone a", Units: 4, Done: 2, Outdated: 1, Down: "2 is being replaced"}}, s.view().waves())
}

func TestAServiceIsReachableOnlyThroughANodeThatStaysInItsLoadBalancers(t *testing.T) {
	service := &corev1.Service{Spec: corev1.ServiceSpec{Selector: map[string]string{"app": "ingress"}}}
	v := scene{
		members: members(old("1", "a", stillBalanced), old("2", "a"), old("3", "a", drained), old("4", "a", broken), old("5", "a")),
		flights: flights(replacing("1"), replacing("2")),
	}.view()
	podOn := func(node string) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Labels: service.Spec.Selector},
			Spec:       corev1.PodSpec{NodeName: node},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		}
	}
	starting, stopping, elsewhere := podOn("5"), podOn("5"), podOn("5")
	starting.Status.Conditions = nil
	stopping.DeletionTimestamp = &metav1.Time{Time: now}
	elsewhere.Namespace = "other"

	assert.False(t, v.reachable(service, []*corev1.Pod{podOn("1"), podOn("2"), podOn("3"), podOn("4"), starting, stopping, elsewhere}))
	assert.True(t, v.reachable(service, []*corev1.Pod{podOn("5")}))
	assert.True(t, backs(stopping, service), "a terminating pod holds its own node")
}

func TestAnElasticGroupWhoseNewNodesDriftIsRefusedUntilThePlanIsRunAgain(t *testing.T) {
	since := func(m *pool.Member) { m.Node.CreationTimestamp.Time = now.Add(time.Second) }
	failure := scene{members: members(old("new", "a", since)), group: onDemand}.view().survey(nil).Failure
	assert.Contains(t, failure.Cause, "new is new, yet already outdated")
	assert.True(t, failure.Superseded)
	assert.Nil(t, scene{members: members(old("new", "a")), group: onDemand}.view().survey(nil).Failure)
}

func TestANodeThatAnAutoscalerIsStillBringingUpIsNeitherDownNorRepaired(t *testing.T) {
	s := scene{
		members: members(old("1", "a"), old("new-old", "b", broken), current("new", "b")), group: pool.Group{Mode: pool.Migration},
		unused: []string{"new-old", "new"},
	}.with("new", tainted)
	assert.Equal(t, []string{"replace/1"}, idsOf(s.admitted()))
	s.unused = []string{"new-old"}
	assert.Empty(t, s.admitted(), "one that has had pods is down")
}

func TestANewPoolThatDoesNotWorkDoesNotHoldUpTheRollback(t *testing.T) {
	s := scene{members: members(current("1", "a"), current("new", "a")), group: pool.Group{Mode: pool.Migration}, goal: rollout.Goal{Undo: true}}
	assert.True(t, s.with("new", agentDead).view().survey(nil).Done)
}
