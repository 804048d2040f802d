package mongodb

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/driver/drivertest"
)

// healthy is a set whose first member is the primary.
func healthy(t *testing.T, members int) *reading {
	r := &reading{
		pods: drivertest.Pods(t, members, "mongodb"), caughtUp: map[string]bool{},
		greetings: driver.Answers[greeting]{Of: map[string]greeting{}, Errors: map[string]error{}},
	}
	for i, pod := range r.pods {
		host := pod.Name + ".db:27017"
		r.config.Members = append(r.config.Members, memberConfig{Host: host, Votes: 1, Priority: 1})
		r.status.Members = append(r.status.Members, memberStatus{Host: host})
		r.set(i, secondaryState)
	}
	r.set(0, primaryState)
	return r
}

func (r *reading) set(member int, state string) {
	name := r.pods[member].Name
	r.status.Members[member].State, r.caughtUp[name] = state, state == secondaryState
	r.greetings.Of[name] = greeting{
		Set: "rs", Me: r.config.Members[member].Host, Primary: state == primaryState, Secondary: state == secondaryState, Arbiter: state == arbiterState,
	}
	if state == arbiterState {
		r.config.Members[member].Arbiter, r.config.Members[member].Priority = true, 0
	}
}

func TestWhatAViewOfMongoDBAllows(t *testing.T) {
	for behaviour, c := range map[string]struct {
		members int
		edit    func(*reading)
		want    drivertest.Expect
	}{
		"secondaries go, and the primary hands over": {3, func(*reading) {}, drivertest.Expect{"db-0": "hand over to db-1", "db-1": "stop"}},
		"a pod that is Ready while it syncs keeps all, unlike in mongodb/mongodb-kubernetes-operator#336": {
			3, func(r *reading) { r.set(2, "STARTUP2") },
			drivertest.Expect{"db-0": "wait", "db-1": "wait: the vote to have 2 in sync without db-1: db-2 is in the state STARTUP2", "db-2": "wait"},
		},
		"no data member goes beside the arbiter, unlike in bitnami/charts#17432": {
			5, func(r *reading) { r.set(4, arbiterState); r.pods[3].Running, r.pods[4].Running = false, false },
			drivertest.Expect{"db-1": "wait: the vote to have 3 in sync"},
		},
		"two data members and an arbiter can't spare one for majority writes": {
			3, func(r *reading) { r.set(2, arbiterState) }, drivertest.Expect{"db-1": "refuse: the majority that acknowledges writes needs 2", "db-2": "stop"},
		},
		"a delayed member is back without catching up, and acknowledges nothing in time": {
			3, func(r *reading) { r.config.Members[2].Delay, r.caughtUp["db-2"] = 3600, false },
			drivertest.Expect{"db-2": "stop", "db-1": "refuse: the majority that acknowledges writes needs 2"},
		},
		"the lead goes to the highest priority, which would take it anyway": {
			3, func(r *reading) { r.config.Members[0].Priority, r.config.Members[2].Priority = 5, 2 }, drivertest.Expect{"db-0": "hand over to db-2"},
		},
		"a member with a higher priority is back once it leads again": {
			3, func(r *reading) { r.config.Members[2].Priority = 5 }, drivertest.Expect{"db-2": "wait: db-2 to catch up; it has yet to take the lead back"},
		},
		"a silent pod is found by its host": {
			3, func(r *reading) { delete(r.greetings.Of, "db-2"); r.greetings.Errors["db-2"] = errors.New("refused") },
			drivertest.Expect{"db-1": "wait: the vote to have 2 in sync without db-1: db-2 does not answer"},
		},
		"a member elsewhere counts": {3, func(r *reading) { r.pods = r.pods[:2]; delete(r.greetings.Of, "db-2") }, drivertest.Expect{"db-1": "stop"}},
		"no primary keeps all":      {3, func(r *reading) { r.set(0, secondaryState) }, drivertest.Expect{"db-1": "wait: MongoDB to have a primary"}},
	} {
		t.Run(behaviour, func(t *testing.T) {
			r := healthy(t, c.members)
			c.edit(r)
			c.want.Require(t, r.view(), r.pods)
		})
	}
}

// In bitnami/charts#6741 the first pod came back with no data, and began a replica set of its own.
func TestAPodThatHasBegunASetOfItsOwnIsNotBelieved(t *testing.T) {
	r := healthy(t, 3)
	r.set(1, primaryState)
	r.status.Members[0].State = "(not reachable/healthy)"
	for name, g := range r.greetings.Of {
		if g.Hosts = []string{g.Me}; name != "db-0" {
			g.Hosts = []string{"db-0.db:27017", "db-1.db:27017", "db-2.db:27017"}
		}
		r.greetings.Of[name] = g
	}
	require.Equal(t, "db-1", r.witness())
	require.NotEmpty(t, r.view().Members["db-0"].NotBack)
	drivertest.Expect{"db-1": "wait: MongoDB to have one primary; db-0 and db-1"}.Require(t, r.view(), r.pods)
}

func TestMongoDBStepsAsFarAsItsCompatibilityVersionLets(t *testing.T) {
	step := func(from, to, format string) driver.Step {
		return Driver{}.Step(driver.SeriesOf(from), driver.SeriesOf(to), format)
	}
	require.Zero(t, step("7.0", "8.0", "7.0"))
	require.Zero(t, step("8.0", "7.0", "7.0"))
	require.Contains(t, step("6.0", "8.0", "6.0").Impossible, "skips")
	require.Contains(t, step("7.0", "8.0", "6.0").Impossible, "raised from 6.0")
	require.Contains(t, step("8.0", "7.0", "8.0").Impossible, "lowered from 8.0")
}
