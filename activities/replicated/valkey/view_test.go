package valkey

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/driver/drivertest"
	"stagger.dev/stagger/activities/replicated/quorum"
)

// scene is three servers, of which the first is the primary, each with a Sentinel. A pod's name serves as both its IDs.
type scene struct {
	servers
	sentinels driver.Answers[sentinel]
}

func newScene(t *testing.T) *scene {
	s := &scene{
		servers: servers{
			Answers: driver.Answers[server]{Of: map[string]server{}, Errors: map[string]error{}},
			pods:    drivertest.Pods(t, 3, "valkey"), caughtUp: map[string]bool{"db-1": true, "db-2": true},
		},
		sentinels: driver.Answers[sentinel]{Of: map[string]sentinel{}, Errors: map[string]error{}},
	}
	for i, pod := range s.pods {
		s.Of[pod.Name] = server{runID: pod.Name, history: "h", replica: i > 0, linked: i > 0, watched: true, configurable: true}
		w := watch{primary: instance{Name: "m", RunID: "db-0", Quorum: 2}, replicas: []instance{{RunID: "db-1", Priority: 100}, {RunID: "db-2", Priority: 100}}}
		for _, other := range s.pods {
			if other.Name != pod.Name {
				w.peers = append(w.peers, instance{RunID: other.Name})
			}
		}
		s.sentinels.Of[pod.Name] = sentinel{id: pod.Name, watches: map[string]watch{"m": w}}
	}
	return s
}

func (s *scene) server(pod string, edit func(*server)) {
	one := s.Of[pod]
	edit(&one)
	s.Of[pod] = one
}

// watches edits the record of some Sentinels, or with none named of all.
func (s *scene) watches(edit func(*watch), pods ...string) {
	for pod, own := range s.sentinels.Of {
		if w := own.watches["m"]; len(pods) == 0 || slices.Contains(pods, pod) {
			edit(&w)
			own.watches["m"] = w
		}
	}
}

func (s *scene) silenceSentinels(pods ...string) {
	for _, pod := range pods {
		delete(s.sentinels.Of, pod)
		s.sentinels.Errors[pod] = errors.New("refused")
	}
}

func TestWhatAViewUnderSentinelAllows(t *testing.T) {
	const data, votes = "wait: the data of m to have 2 in sync without db-1: db-2 ", "wait: the Sentinels of m to have "
	for behaviour, c := range map[string]struct {
		edit func(*scene)
		want drivertest.Expect
	}{
		"replicas go, and the primary hands over": {func(*scene) {}, drivertest.Expect{"db-0": "hand over to db-1", "db-1": "stop"}},
		"a replica that lags keeps the other":     {func(s *scene) { s.caughtUp["db-2"] = false }, drivertest.Expect{"db-1": data + "lags"}},
		"so does one that one Sentinel takes for down": {
			func(s *scene) { s.watches(func(w *watch) { w.replicas[1].Flags = "s_down,slave" }, "db-1") }, drivertest.Expect{"db-1": data + "is not yet"},
		},
		"and one that has come back as a primary": {
			func(s *scene) { s.server("db-2", func(one *server) { *one = server{runID: "new", history: "other"} }) },
			drivertest.Expect{"db-1": data + "takes itself for a primary"},
		},
		"a Sentinel that is down keeps the others": {func(s *scene) { s.silenceSentinels("db-2") }, drivertest.Expect{"db-1": votes + "2"}},
		"so do those that are gone and not forgotten": {
			func(s *scene) {
				s.watches(func(w *watch) { w.peers = append(w.peers, instance{RunID: "ghost", Flags: "s_down,sentinel"}) })
			},
			drivertest.Expect{"db-1": votes + "3"},
		},
		"min-replicas-to-write is kept": {
			func(s *scene) { s.server("db-0", func(one *server) { one.minReplicas = 2 }) }, drivertest.Expect{"db-1": "refuse: the data of m needs 3"},
		},
		"a priority of 0 is no successor": {
			func(s *scene) { s.watches(func(w *watch) { w.replicas[0].Priority = 0 }) }, drivertest.Expect{"db-0": "hand over to db-2"},
		},
		"with no CONFIG, no primary goes whose successor is uncertain": {
			func(s *scene) { s.server("db-1", func(one *server) { one.configurable = false }) },
			drivertest.Expect{"db-0": "refuse: the data of m can't be handed over without the command CONFIG"},
		},
		"a primary that does not answer keeps all": {
			func(s *scene) { delete(s.Of, "db-0"); s.Errors["db-0"] = errors.New("refused") }, drivertest.Expect{"db-0": "wait: the primary of m", "db-1": "wait"},
		},
		"a failover keeps all": {
			func(s *scene) { s.watches(func(w *watch) { w.primary.Flags = "master,failover_in_progress" }, "db-2") },
			drivertest.Expect{"db-0": "wait: the failover of m to end", "db-1": "wait"},
		},
		"so does a primary that Sentinel has yet to identify": {
			func(s *scene) { s.watches(func(w *watch) { w.primary.RunID, w.primary.Epoch = "", 1 }, "db-2") }, drivertest.Expect{"db-0": "wait", "db-1": "wait"},
		},
	} {
		t.Run(behaviour, func(t *testing.T) {
			s := newScene(t)
			c.edit(s)
			c.want.Require(t, sentinelView(s.servers, s.sentinels), s.pods)
		})
	}
}

func TestRolesThatSentinelHasNotHeardOfAreAHalfMovedLead(t *testing.T) {
	s := newScene(t)
	s.server("db-0", func(one *server) { one.replica = true })
	s.server("db-1", func(one *server) { one.replica = false })
	facts := drivertest.Facts(sentinelView(s.servers, s.sentinels), s.pods)
	facts.Pods["db-0"] = quorum.Pod{HandOver: quorum.Asked}
	require.Equal(t, "finish", drivertest.Next(facts, "db-0"))
	require.Contains(t, drivertest.Next(facts, "db-2"), "wait")
}

func TestSentinelsThatAnswerDoNotSpeakForServersThatRefuse(t *testing.T) {
	s := newScene(t)
	for _, pod := range s.pods {
		delete(s.Of, pod.Name)
		s.Errors[pod.Name] = driver.Denied(pod, "NOAUTH")
	}
	_, err := s.viewWithSentinels(s.sentinels)
	require.ErrorContains(t, err, "refuses Stagger: NOAUTH")
}

func TestServersWhoseSentinelsDoNotAnswerAreNotTakenForPlainOnes(t *testing.T) {
	s := newScene(t)
	s.silenceSentinels("db-0", "db-1", "db-2")
	_, err := s.viewWithSentinels(s.sentinels)
	require.ErrorContains(t, err, "the same name")

	for _, pod := range s.pods {
		s.server(pod.Name, func(one *server) { one.watched = false })
	}
	view, err := s.viewWithSentinels(s.sentinels)
	require.NoError(t, err)
	drivertest.Expect{"db-0": "refuse: the data, with no Sentinel and no Cluster, has no member that may take the lead", "db-1": "stop"}.Require(t, view, s.pods)

	s.pods = s.pods[1:]
	delete(s.Of, "db-0")
	_, err = s.viewWithSentinels(s.sentinels)
	require.ErrorContains(t, err, "all its pods are replicas; give the annotation of their primary's set the same name")
}

// asCluster has each pod answer with the same CLUSTER NODES, given as "FLAGS PRIMARY SLOTS" for each.
func asCluster(t *testing.T, nodes ...string) servers {
	s := servers{
		Answers: driver.Answers[server]{Of: map[string]server{}, Errors: map[string]error{}},
		pods:    drivertest.Pods(t, len(nodes), "valkey"), caughtUp: map[string]bool{},
	}
	for _, pod := range s.pods {
		s.tell(pod, nodes...)
	}
	return s
}

func (s servers) tell(pod driver.Pod, nodes ...string) {
	var text string
	for i, node := range nodes {
		fields := strings.SplitN(node+" ", " ", 3)
		if i == pod.Ordinal {
			fields[0] = "myself," + fields[0]
		}
		text += fmt.Sprintf("id%d 10.0.0.%d:6379@16379,,shard-id=x %s %s 0 0 1 connected %s\n", i, i, fields[0], fields[1], fields[2])
	}
	state := parseNodes(text)
	state.ok = true
	replica, history := state.self.follows != "", state.self.id
	if replica {
		history = state.self.follows
	}
	s.Of[pod.Name], s.caughtUp[pod.Name] = server{history: history, replica: replica, linked: replica, cluster: &state}, true
}

func TestWhatAViewOfAClusterAllows(t *testing.T) {
	const first, second, ofFirst, ofSecond = "master - 0-99", "master - 100-199", "slave id0", "slave id1"
	for behaviour, c := range map[string]struct {
		nodes []string
		want  drivertest.Expect
	}{
		"replicas go, and each primary hands over to its own": {
			[]string{first, second, ofFirst, ofSecond}, drivertest.Expect{"db-0": "hand over to db-2", "db-1": "hand over to db-3", "db-2": "stop"},
		},
		"a failed replica keeps only its own primary": {
			[]string{first, second, "slave,fail id0", ofSecond}, drivertest.Expect{"db-0": "wait: the shard of the slots 0-99", "db-1": "hand over"},
		},
		"a slot on its way keeps all": {[]string{first + " [5->-id1]", second, ofFirst, ofSecond}, drivertest.Expect{"db-3": "wait: the slots that are moving"}},
		"so does a failed primary":    {[]string{"master,fail? - 0-99", second, ofFirst, ofSecond}, drivertest.Expect{"db-3": "wait: the primary db-0"}},
		"a lone primary is refused":   {[]string{first, second, ofFirst}, drivertest.Expect{"db-1": "refuse: the shard of the slots 100-199 has db-1 as its only"}},
		"a spare goes":                {[]string{first, ofFirst, "master -"}, drivertest.Expect{"db-2": "stop"}},
	} {
		t.Run(behaviour, func(t *testing.T) {
			s := asCluster(t, c.nodes...)
			c.want.Require(t, clusterView(s), s.pods)
		})
	}
}

// In OT-CONTAINER-KIT/redis-operator#1855 the primary was stopped in the middle of its CLUSTER FAILOVER.
func TestAnOldPrimaryStaysUntilAllPrimariesKnowItsSuccessor(t *testing.T) {
	moved := []string{"slave id2", "master - 100-199", "master - 0-99", "slave id1"}
	s := asCluster(t, "master - 0-99", "master - 100-199", "slave id0", "slave id1")
	for _, informed := range []int{2, 0, 3} {
		s.tell(s.pods[informed], moved...)
		drivertest.Expect{"db-0": "wait: the primaries to agree"}.Require(t, clusterView(s), s.pods)
	}
	s.tell(s.pods[1], moved...)
	drivertest.Expect{"db-0": "stop"}.Require(t, clusterView(s), s.pods)
}
