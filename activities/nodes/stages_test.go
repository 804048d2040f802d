package nodes

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// facts is what a session would read for a flight. The zero value is a drained node whose workloads are back.
type facts struct {
	live     *corev1.Node
	status   drain.Status
	recovery drain.Recovery
}

func (known facts) progress(v *view, f *flight) rollout.Progress {
	switch found := v.follow(f); found.needs {
	case liveNode:
		return v.followLiveNode(f, known.live)
	case drainStatus:
		return v.followDrain(f, known.status)
	case workloadRecovery:
		progress, culprit := v.followRecovery(f, known.recovery)
		if culprit != nil {
			return f.Fails(rollout.Fail(culprit.Name, "is the culprit"))
		}
		return progress
	default:
		return found.progress
	}
}

func detailOf(t require.TestingT, move *rollout.Move) detail {
	own, err := rollout.Unpack[detail](move.Detail)
	require.NoError(t, err)
	return own
}

func spell(t *testing.T, progress rollout.Progress) string {
	switch {
	case progress.Dropped:
		return "dropped"
	case progress.Done:
		return "done"
	case progress.Untouched:
		return "never began"
	case progress.Failure != nil:
		return "fails: " + progress.Failure.Error()
	case progress.Next != nil:
		return "next: " + string(detailOf(t, progress.Next).Stage)
	}
	return "waits for " + progress.WaitsFor
}

// A flightCase follows one flight in a scene. What is said of it must begin with want.
type flightCase struct {
	flight *flight
	scene
	facts
	want string
}

func followAll(t *testing.T, cases map[string]flightCase) {
	for name, c := range cases {
		c.flights = append(flights(c.flight), c.flights...)
		said := spell(t, c.progress(c.view(), c.flight))
		assert.True(t, strings.HasPrefix(said, c.want), "%s: %s", name, said)
	}
}

func one(traits ...trait) scene { return scene{members: members(old("1", "a", traits...))} }

func (s scene) in(group pool.Group) scene {
	s.group = group
	return s
}

func TestAMoveUpToTheRequestToItsProvider(t *testing.T) {
	evicts := facts{status: drain.Status{Round: drain.Round{Evict: []drain.Pod{{Key: "ns/db-0"}}}, WaitsFor: "the pods"}}
	delayed := func(delay time.Duration) scene {
		return scene{members: one(drained).members, spec: plan.NodePools{Drain: plan.Drain{LoadBalancerDelay: plan.Duration(delay)}}}
	}
	uncordoned := func(m *pool.Member) { m.Node.Spec.Unschedulable = false }
	madeAnew := func(m *pool.Member) { m.Node.UID = "another" }
	holding := func(f *flight) { f.holdsTraffic = true }
	withdrawn := func(m *pool.Member) { exclude(m.Node, now) }
	asRepair := func(f *flight) { f.Disrupts = false }
	followAll(t, map[string]flightCase{
		"a node that holds a Service is drained first": {replacing("1", holding), one(stillBalanced, traffic(pool.Serving)), evicts, "next: evict"},
		"and leaves once others serve":                 {replacing("1"), one(stillBalanced), evicts, "next: withdraw"},
		"or once it is drained":                        {replacing("1", holding), one(stillBalanced), facts{}, "next: withdraw"},
		"its delay counts from then": {
			replacing("1"), scene{members: one(stillBalanced, withdrawn).members, spec: delayed(time.Minute).spec}, facts{}, "waits for load balancers",
		},
		"a repair of a node that has come up is dropped": {replacing("1", asRepair), one(), facts{}, "dropped"},
		"a move that is given up counts for nothing":     {replacing("1"), one().in(pool.Group{Refusal: "no"}), facts{}, "dropped"},
		"a node is cordoned first":                       {replacing("1"), one(), evicts, "next: cordon"},
		"somebody else's cordon won't do":                {replacing("1"), one(theirCordon), evicts, "next: cordon"},
		"a node that somebody uncordoned is cordoned":    {replacing("1"), one(drained, uncordoned), evicts, "next: cordon"},
		"a lost cordon is forgotten on live state":       {replacing("1", unconfirmed), one(), facts{}, "never began"},
		"a cordon that the cache lacks is waited for":    {replacing("1", unconfirmed), one(), facts{live: old("1", "a", drained).Node}, "waits for 1 to be cordoned"},
		"load balancers go before the drain":             {replacing("1"), one(drained, traffic(pool.Serving)), evicts, "next: withdraw"},
		"pods are evicted while connections end":         {replacing("1"), one(drained, traffic(pool.Draining)), evicts, "next: evict"},
		"a blocked drain is waited for":                  {replacing("1"), one(drained), facts{status: drain.Status{WaitsFor: "a budget"}}, "waits for a budget"},
		"connections end before the replacement":         {replacing("1"), one(drained, traffic(pool.Draining)), facts{}, "waits for load balancers to let go of 1"},
		"the delay is waited out":                        {replacing("1"), delayed(2 * time.Minute), facts{}, "waits for load balancers to let go of 1"},
		"the delay counts from the cordon":               {replacing("1"), delayed(time.Minute), facts{}, "next: replace"},
		"a blocked member is not replaced":               {replacing("1"), one(drained, blocked), facts{}, "waits for its provider's leave"},
		"nor is one whose provider waits":                {replacing("1"), one(drained).in(pool.Group{WaitsFor: "the controller"}), facts{}, "waits for the controller"},
		"a machine with no node is replaced at once":     {replacing("1"), one(unjoined), evicts, "next: replace"},
		"a lost request for it is admitted anew":         {replacing("1", unconfirmed), one(unjoined), facts{}, "never began"},
		"a stopped Deployment comes before all else":     {replacing("1"), scene{members: one(drained).members, stopped: stoppedOn("1", true)}, evicts, "next: restart"},
		"a drain for an earlier goal is handed back":     {replacing("1", forEarlierGoal), one(drained), evicts, "next: handBack"},
		"a drain in a refused group is handed back":      {replacing("1"), one(drained).in(pool.Group{Refusal: "no"}), evicts, "next: handBack"},
		"a node that is no longer due is handed back":    {replacing("1"), scene{members: members(current("1", "a", drained))}, evicts, "next: handBack"},
		"a move that is given up awaits its workloads":   {replacing("1", forEarlierGoal), one(), facts{recovery: drain.Recovery{WaitsFor: "web"}}, "waits for web"},
		"a node that an action made anew gets no other":  {replacing("1"), one(madeAnew).in(pool.Group{Mode: pool.InPlace}), facts{}, "waits for the new node 1 to show"},
	})
}

func TestAMoveAfterTheRequestToItsProvider(t *testing.T) {
	with := func(all ...pool.Member) scene { return scene{members: all} }
	inZone := func(size int) func(*flight) { return func(f *flight) { f.InZone = size } }
	elastic := pool.Group{Mode: pool.Elastic}
	followAll(t, map[string]flightCase{
		"a provider is not asked twice":         {replacing("1"), one(drained, asked), facts{}, "waits for 1 to be removed"},
		"a lost command fails at once":          {replacing("1"), one(asked, lost), facts{}, "fails: 1: its command is lost"},
		"a member that can't go fails":          {replacing("1"), one(asked, failed), facts{}, "fails: 1: no such image"},
		"an earlier goal doesn't wait for that": {replacing("1", forEarlierGoal), one(leaving), facts{}, "done"},
		"but it waits for an unknown outcome":   {replacing("1", forEarlierGoal), one(asked), facts{}, "waits for 1 to be removed"},
		"a missing replacement has a reason":    {replacing("1"), with().in(pool.Group{Missing: 1, Trouble: "no capacity"}), facts{}, "waits for the replacement of 1: pool p lacks 1 machine: no capacity"},
		"a replacement must join":               {replacing("1"), with(current("new", "a", unjoined)), facts{}, "waits for the replacement of 1: new has not joined"},
		"a replacement that has failed":         {replacing("1"), with(current("new", "a", unjoined, failed)), facts{}, "fails: new: no such image"},
		"a Ready replacement ends the move":     {replacing("1"), with(current("new", "a")), facts{}, "done"},
		"a move that shrinks awaits none":       {replacing("1", shrinking), with().in(pool.Group{Missing: 1}), facts{}, "done"},
		"the first flight takes the first": {
			replacing("1"), scene{members: members(current("new", "a")), group: pool.Group{Missing: 1}, flights: flights(replacing("2"))}, facts{}, "done",
		},
		"one that is born outdated fails":       {replacing("1"), with(old("new", "a", justJoined)), facts{}, "fails: new: is new, yet already outdated"},
		"unless it is older than the move":      {replacing("1"), with(old("new", "a"), current("new2", "a")), facts{}, "done"},
		"one that leaves zones uneven fails":    {replacing("1", inZone(1)), with(current("2", "b"), current("new", "b")), facts{}, "fails: pool p: the replacement of 1 came up in another zone"},
		"one that leaves them even is accepted": {replacing("1", inZone(2)), with(current("2", "b"), current("new", "b"), current("3", "a")), facts{}, "done"},
		"an elastic group may use any zone":     {replacing("1", inZone(1)), with(current("2", "b"), current("new", "b")).in(elastic), facts{}, "done"},
		"it had its room before the drain":      {replacing("1"), with(current("new", "a", unjoined)).in(elastic), facts{}, "done"},
		"nothing waits for a retired member":    {replacing("1"), with(old("1", "a", leaving, retired), current("new", "a")), facts{}, "done"},
	})
}

func TestAMoveWhoseNodeStays(t *testing.T) {
	with := func(all ...pool.Member) scene {
		return scene{members: all, group: pool.Group{Mode: pool.InPlace, Version: "reboot"}}
	}
	ofOne := func(f *flight) { f.Size = 1 }
	followAll(t, map[string]flightCase{
		"its action is awaited":                {replacing("1"), with(old("1", "a", drained, asked)), facts{}, "waits for reboot to take effect on 1"},
		"even if the proof shows already":      {replacing("1"), with(current("1", "a", drained, rebooted, asked)), facts{}, "waits for reboot to take effect on 1"},
		"it must be Ready again":               {replacing("1"), with(current("1", "a", drained, rebooted, broken)), facts{}, "waits for 1 to be ready again"},
		"and is then handed back":              {replacing("1"), with(current("1", "a", drained, rebooted)), facts{}, "next: handBack"},
		"which ends the move":                  {replacing("1"), with(current("1", "a", rebooted)), facts{}, "done"},
		"if it has gone, another must join":    {replacing("1", ofOne), with(), facts{}, "waits for 1, or a node in its place"},
		"another in its place will do":         {replacing("1", ofOne), with(current("new", "a")), facts{}, "done"},
		"but not without the proof":            {replacing("1", ofOne), with(old("new", "a", justJoined)), facts{}, "waits for the new node new to show"},
		"a rollback waits for it for a while":  {replacing("1", forEarlierGoal), with(current("1", "a", rebooted, broken)), facts{}, "waits for 1 to be ready again"},
		"and then goes on without it":          {replacing("1", forEarlierGoal, longAgo), with(current("1", "a", rebooted, broken)), facts{}, "done"},
		"a lost command doesn't fail it then":  {replacing("1", forEarlierGoal), with(old("1", "a", asked, lost)), facts{}, "done"},
		"a failed action doesn't fail it then": {replacing("1", forEarlierGoal), with(old("1", "a", asked, failed)), facts{}, "done"},
	})
}

func TestAMoveWaitsForItsWorkloads(t *testing.T) {
	slow := facts{recovery: drain.Recovery{WaitsFor: "db"}}
	crashing := facts{recovery: drain.Recovery{WaitsFor: "db", Hopeless: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "db-0"}}}}
	// These flights are owed no machine, so that only the workloads are waited for.
	replacing := func(member string, edits ...func(*flight)) *flight {
		return replacing(member, append(edits, shrinking)...)
	}
	followAll(t, map[string]flightCase{
		"however long they take":             {replacing("1", longAgo), scene{}, slow, "waits for db"},
		"a hopeless pod fails it":            {replacing("1"), scene{}, crashing, "fails: db-0"},
		"but is explained only once":         {replacing("1", func(f *flight) { f.Failed = true }), scene{}, crashing, "waits for db"},
		"a pod that is stopping keeps it":    {replacing("1"), scene{stopped: stoppedOn("1", false)}, facts{}, "waits for a pod of Deployment ns/cdc to stop"},
		"for an earlier goal, only a minute": {replacing("1", forEarlierGoal, longAgo), scene{}, slow, "done"},
		"and never up to its timeout":        {replacing("1", forEarlierGoal, func(f *flight) { f.Waited = time.Hour }), scene{}, slow, "done"},
		"and not for a hopeless pod":         {replacing("1", forEarlierGoal), scene{}, crashing, "done"},
	})
}

func TestAPodWhoseMachineIsGoneCountsForNoRecovery(t *testing.T) {
	other := current("new-1", "a")
	lingering := old("a1", "a").Node
	namesake := current("a1", "a", func(m *pool.Member) { m.Node.UID = "another" }).Node
	for name, c := range map[string]struct {
		scene scene
		// strays are nodes of no member.
		strays []*corev1.Node
		podOn  string
		went   bool
	}{
		"it is not scheduled yet":            {podOn: ""},
		"it runs on another node":            {podOn: "new-1"},
		"its node is deleted":                {podOn: "a1", went: true},
		"its node outlasts the machine":      {strays: []*corev1.Node{lingering}, podOn: "a1", went: true},
		"a new node has the old one's name":  {strays: []*corev1.Node{namesake}, podOn: "a1"},
		"its node is retired and still runs": {scene: scene{members: members(old("a1", "a", retired))}, podOn: "a1"},
		"its node is rebooted": {
			scene: scene{members: members(current("a1", "a", rebooted)), group: pool.Group{Mode: pool.InPlace}}, podOn: "a1",
		},
	} {
		f := replacing("a1")
		c.scene.members, c.scene.flights = append(c.scene.members, other), flights(f)
		v := c.scene.view()
		v.nodes = pool.IndexNodes(append(c.strays, v.nodes.All...)...)
		assert.Equal(t, c.went, v.wentWithNode(f, &corev1.Pod{Spec: corev1.PodSpec{NodeName: c.podOn}}), name)
	}
}

func TestTheMovesThatReplaceNoNode(t *testing.T) {
	move := func(own detail, edits ...func(*flight)) *flight {
		return replacing("", append(edits, func(f *flight) { f.detail = own })...)
	}
	tidy := detail{Stage: tidyStage}
	prepare := detail{Stage: prepareStage, Group: "p"}
	surge := detail{Stage: surgeStage, Group: "p", Surplus: 1}
	grown := func(traits ...trait) scene {
		return scene{members: members(old("1", "a"), current("new", "a", traits...)), group: pool.Group{Surplus: 1}}
	}
	followAll(t, map[string]flightCase{
		"tidying goes on while nodes are left":    {move(tidy), scene{members: one().members, untidy: true}, facts{}, "next: tidy"},
		"and then ends":                           {move(tidy), one(), facts{}, "done"},
		"a preparation is repeated till it shows": {move(prepare), one().in(pool.Group{Unprepared: true}), facts{}, "next: prepare"},
		"a lost one is admitted anew":             {move(prepare, unconfirmed), one().in(pool.Group{Unprepared: true}), facts{}, "never began"},
		"a refused group is not prepared":         {move(prepare), one().in(pool.Group{Unprepared: true, Refusal: "no"}), facts{}, "done"},
		"a surge is repeated till it shows":       {move(surge), one(), facts{}, "next: surge"},
		"but not for an earlier goal":             {move(surge, forEarlierGoal), one(), facts{}, "done"},
		"it waits for its node":                   {move(surge), grown(broken), facts{}, "waits for the new node: new is not ready"},
		"it fails with its node":                  {move(surge), grown(unjoined, failed), facts{}, "fails: new: no such image"},
		"it ends with its node":                   {move(surge), grown(), facts{}, "done"},
	})
}

func TestASurgeThatRepairsHaveGivenBackGrowsAgainOnlyForTheNodesThatAreLeft(t *testing.T) {
	surge := replacing("", func(f *flight) { f.detail = detail{Stage: surgeStage, Group: "p", Surplus: 2} })
	s := scene{members: members(old("1", "a"), current("new", "a")), flights: flights(surge)}

	assert.Equal(t, 1, detailOf(t, facts{}.progress(s.view(), s.flights[0]).Next).Surplus)
}

func TestOfTheFlightsOfOneSurveyOnlyTheLastGiveTheSurgeBack(t *testing.T) {
	s := scene{
		members: members(old("1", "a", drained), old("2", "a", drained), current("new", "a")),
		group:   pool.Group{Surplus: 1},
		flights: flights(replacing("1"), replacing("2")),
	}
	v := s.view()
	assert.False(t, detailOf(t, facts{}.progress(v, s.flights[0]).Next).Shrink)
	assert.True(t, detailOf(t, facts{}.progress(v, s.flights[1]).Next).Shrink)
}

func TestAMoveCarriesItsNodesWorkloadsAndOnlyItsStartGetsThePods(t *testing.T) {
	workloads := []drain.Workload{{Kind: "Deployment", Name: "web", Available: 2}}
	member := old("1", "a")
	cordon(member.Node, mark{By: us, Member: "1", Before: drain.Before{Workloads: workloads}})
	exclude(member.Node, now)
	s := scene{members: members(member), flights: flights(replacing("1"))}
	last := drain.Round{Evict: []drain.Pod{{Key: "ns/late"}}}

	next := facts{status: drain.Status{Last: last}}.progress(s.view(), s.flights[0]).Next

	assert.Equal(t, workloads, detailOf(t, next).Workloads)
	assert.Equal(t, rollout.Pack(last), next.Fresh)
	assert.NotContains(t, string(next.Detail), "ns/late")
}
