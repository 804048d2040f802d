package quorum_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/replicated/driver/drivertest"
	"stagger.dev/stagger/activities/replicated/quorum"
)

// scene is one group, whose members p0, p1 and so on are in sync, Ready and in a zone each. p0 leads.
type scene struct{ quorum.Facts }

func newScene(members, need int) *scene {
	s := &scene{quorum.Facts{View: quorum.View{Members: map[string]quorum.Member{}}, Pods: map[string]quorum.Pod{}}}
	var names []string
	for i := range members {
		name := fmt.Sprint("p", i)
		names = append(names, name)
		s.Members[name], s.Pods[name] = quorum.Member{}, quorum.Pod{Ready: true, Zone: fmt.Sprint("z", i)}
	}
	s.Groups = []quorum.Group{{Name: "g", Members: names, InSync: slices.Clone(names), Successors: slices.Clone(names), Need: need, Leader: "p0"}}
	return s
}

func (s *scene) group() *quorum.Group { return &s.Groups[0] }

func (s *scene) pod(name string, edit func(*quorum.Pod)) {
	pod := s.Pods[name]
	edit(&pod)
	s.Pods[name] = pod
}

func (s *scene) lag(name string) {
	s.Members[name] = quorum.Member{NotBack: "lags"}
	s.group().InSync = slices.DeleteFunc(s.group().InSync, func(member string) bool { return member == name })
}

// rename gives a pod's place in the group to a member with no pod.
func (s *scene) rename(pod string) {
	g := s.group()
	for _, names := range [][]string{g.Members, g.InSync, g.Successors} {
		names[slices.Index(names, pod)] = "member x"
	}
	if g.Leader == pod {
		g.Leader = "member x"
	}
}

func notReady(p *quorum.Pod) { p.Ready = false }
func going(p *quorum.Pod)    { p.Going = true }
func outdated(p *quorum.Pod) { p.Outdated = true }
func doomed(p *quorum.Pod)   { p.Doomed = true }

func handOver(stage quorum.Attempt) func(*quorum.Pod) {
	return func(p *quorum.Pod) { p.HandOver = stage }
}

func TestWhatIsNextInAQuorumOfThree(t *testing.T) {
	unidentified := quorum.Member{NotBack: "does not answer", Unidentified: true}
	for behaviour, c := range map[string]struct {
		edit      func(*scene)
		pod, want string
	}{
		"a follower goes":           {func(*scene) {}, "p1", "stop"},
		"not while another lags":    {func(s *scene) { s.lag("p2") }, "p1", "wait: g to have 2 in sync without p1: p2 lags"},
		"nor while another is gone": {func(s *scene) { s.pod("p2", going) }, "p1", "wait: g to have 2 in sync without p1: p2 is being replaced"},
		"nor if it is not Ready and still votes": {
			func(s *scene) { s.lag("p2"); s.pod("p1", notReady) }, "p1", "wait: g to have 2 in sync without p1: p2 lags",
		},
		"nor while the system is busy":   {func(s *scene) { s.Busy = "a backup" }, "p1", "wait: a backup"},
		"nor against the system's veto":  {func(s *scene) { s.Members["p1"] = quorum.Member{Veto: "a queue"} }, "p1", "wait: a queue"},
		"one that lags is given time":    {func(s *scene) { s.lag("p1") }, "p1", "wait: p1 to catch up; it lags"},
		"unless its pod is broken":       {func(s *scene) { s.lag("p1"); s.pod("p1", notReady) }, "p1", "stop"},
		"or the change is what ails it":  {func(s *scene) { s.lag("p1"); s.RollingBack = true }, "p1", "stop"},
		"or it has just handed over":     {func(s *scene) { s.lag("p1"); s.pod("p1", handOver(quorum.Asked)) }, "p1", "stop"},
		"a rollback keeps the quorum":    {func(s *scene) { s.lag("p2"); s.RollingBack = true }, "p1", "wait: g to have 2 in sync without p1: p2 lags"},
		"acceptOutage keeps it too":      {func(s *scene) { s.lag("p2"); s.AcceptOutage = true }, "p1", "wait: g to have 2 in sync without p1: p2 lags"},
		"a leader hands over":            {func(*scene) {}, "p0", "hand over to p1"},
		"to a pod that is updated":       {func(s *scene) { s.pod("p1", outdated) }, "p0", "hand over to p2"},
		"and whose node stays":           {func(s *scene) { s.pod("p1", doomed) }, "p0", "hand over to p2"},
		"or else goes last":              {func(s *scene) { s.pod("p1", doomed); s.pod("p2", doomed) }, "p0", "hand over to p2"},
		"unless the system ranks them":   {func(s *scene) { s.pod("p1", doomed); s.group().Ranked = true }, "p0", "hand over to p1"},
		"never to a member with no pod":  {func(s *scene) { s.rename("p1") }, "p0", "hand over to p2"},
		"it waits for a successor":       {func(s *scene) { s.group().Successors = nil }, "p0", "wait: g to have a member that can take the lead from p0"},
		"it needs none in an election":   {func(s *scene) { s.group().Succession = quorum.ByElection }, "p0", "stop"},
		"it is refused if none may lead": {func(s *scene) { s.group().Succession = quorum.Never }, "p0", "refuse: g has no member that may take the lead from p0"},
		"a request is not repeated":      {func(s *scene) { s.pod("p0", handOver(quorum.Asked)) }, "p0", "wait: the hand-over from p0 to take effect"},
		"and keeps the successor":        {func(s *scene) { s.pod("p0", handOver(quorum.Asked)) }, "p1", "wait: the hand-over from p0 to take effect"},
		"until it has had its time":      {func(s *scene) { s.pod("p0", handOver(quorum.Lapsed)) }, "p0", "hand over to p1"},
		"and then another successor is tried": {
			func(s *scene) { s.Pods["p0"] = quorum.Pod{HandOver: quorum.Lapsed, TriedSuccessor: "p1"} }, "p0", "hand over to p2",
		},
		"one that was cut off is finished": {
			func(s *scene) { s.pod("p0", handOver(quorum.Asked)); s.group().HalfMoved, s.Busy = true, "a leader" }, "p0", "finish",
		},
		"but not somebody else's": {func(s *scene) { s.group().HalfMoved, s.Busy = true, "a leader" }, "p0", "wait: a leader"},
		"a pod that may be a member with no pod is taken for it": {
			func(s *scene) { s.rename("p1"); s.Members["p1"] = unidentified; s.pod("p1", notReady); s.lag("p2") }, "p1",
			"wait: g to have 2 in sync without p1: p2 lags; p1 does not say which member it is",
		},
		"also for the leader": {
			func(s *scene) { s.rename("p0"); s.Members["p0"] = unidentified; s.pod("p0", notReady) }, "p0",
			"wait: p0 to answer, since it may be the leader of g",
		},
		"a member that needs notice gets it": {func(s *scene) { s.Members["p1"] = quorum.Member{NeedsNotice: true} }, "p1", "hand over to "},
		"and then goes, whatever it says in maintenance": {
			func(s *scene) {
				s.Members["p1"] = quorum.Member{NeedsNotice: true, Veto: "a queue"}
				s.pod("p1", handOver(quorum.Noticed))
			}, "p1", "stop",
		},
		"a notice that has failed half way is given again": {
			func(s *scene) {
				s.Members["p1"] = quorum.Member{NeedsNotice: true, NotBack: "drains"}
				s.pod("p1", handOver(quorum.Lapsed))
			}, "p1", "hand over to ",
		},
		"a member that is out of order needs none": {
			func(s *scene) {
				s.Members["p1"] = quorum.Member{NeedsNotice: true, NotBack: "is down"}
				s.pod("p1", notReady)
			}, "p1", "stop",
		},
		"one that has had it counts as gone": {
			func(s *scene) {
				s.Members["p2"] = quorum.Member{NeedsNotice: true}
				s.pod("p2", handOver(quorum.Noticed))
			}, "p1",
			"wait: g to have 2 in sync without p1: p2 is being replaced",
		},
	} {
		s := newScene(3, 2)
		c.edit(s)
		require.Equal(t, c.want, drivertest.Next(s.Facts, c.pod), behaviour)
	}
}

// In etcd-io/etcd#15702 a stopping leader spent seven seconds on a member that had stopped beside it.
func TestNoFollowerStopsBesideItsLeaderEvenWithMembersToSpare(t *testing.T) {
	s := newScene(5, 3)
	s.pod("p0", going)
	require.Equal(t, "wait: g to have a leader that stays; p0 is being replaced", drivertest.Next(s.Facts, "p1"))
}

func TestAGroupThatCanNeverBeSafeIsRefusedUnlessTheOutageIsAccepted(t *testing.T) {
	single, pair := newScene(1, 1), newScene(2, 2)
	require.Equal(t, "refuse: g has p0 as its only member", drivertest.Next(single.Facts, "p0"))
	require.Equal(t, "refuse: g needs 2 members in sync and has only 2, so none can stop", drivertest.Next(pair.Facts, "p1"))

	single.AcceptOutage, pair.AcceptOutage = true, true
	require.Equal(t, "stop", drivertest.Next(single.Facts, "p0"))
	require.Equal(t, "stop", drivertest.Next(pair.Facts, "p1"))
	require.Equal(t, "hand over to p1", drivertest.Next(pair.Facts, "p0"))
	pair.lag("p1")
	require.Contains(t, drivertest.Next(pair.Facts, "p0"), "wait")
}

// In bitnami/charts#5443 a member of etcd leaves the cluster as its pod stops.
func TestAGroupThatIsSmallOnlyWhileAPodRestartsIsWaitedFor(t *testing.T) {
	for _, accepted := range []bool{false, true} {
		s := newScene(2, 2)
		s.Pods["p2"], s.AcceptOutage = quorum.Pod{Going: true}, accepted
		require.Contains(t, drivertest.Next(s.Facts, "p1"), "wait: p2 to rejoin")
	}
}

func TestAGroupThatLooksSmallWhileItsLeadMovesIsNotRefused(t *testing.T) {
	s := newScene(1, 1)
	s.Busy = "a failover"
	require.Equal(t, "wait: a failover", drivertest.Next(s.Facts, "p0"))
}
