package patroni

import (
	"encoding/json"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/driver/drivertest"
	"stagger.dev/stagger/activities/replicated/quorum"
)

// fake is the API of three members, of which the first leads.
type fake struct {
	pods    driver.Pods
	nodes   [3]node
	members [3]map[string]any
	paused  bool
	config  string
}

func newFake(t *testing.T) *fake {
	f := &fake{pods: drivertest.Pods(t, 3, "patroni"), config: "{}"}
	for i, pod := range f.pods {
		f.nodes[i] = node{State: running, Role: "replica", ServerVersion: 150006}
		f.nodes[i].Log.Replayed = 100
		f.members[i] = map[string]any{"name": pod.Name, "role": "replica", "lag": "unknown"}
		f.pods[i].Link = drivertest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			_ = json.NewEncoder(w).Encode(map[string]any{
				"/patroni": f.nodes[i], "/config": json.RawMessage(f.config), "/cluster": map[string]any{"members": f.members, "pause": f.paused},
			}[r.URL.Path])
		})
	}
	f.nodes[0].Role, f.members[0]["role"] = "master", "leader"
	f.nodes[0].Replication = []sender{{"db-1", "streaming"}, {"db-2", "streaming"}}
	return f
}

func TestWhatAViewOfPatroniAllows(t *testing.T) {
	const needsTwo = "wait: the cluster to have 2 in sync without db-1: db-2 "
	for behaviour, c := range map[string]struct {
		edit func(*fake)
		want drivertest.Expect
	}{
		"replicas go, and the leader hands over": {func(*fake) {}, drivertest.Expect{"db-0": "hand over to db-1", "db-1": "stop"}},
		"a replica that replays too slowly keeps the other": {
			func(f *fake) { f.nodes[2].Log.Replayed = 99 }, drivertest.Expect{"db-1": needsTwo + "lags"},
		},
		"so does one that runs and does not stream": {
			func(f *fake) { f.nodes[0].Replication = f.nodes[0].Replication[:1] }, drivertest.Expect{"db-1": needsTwo + "is not streaming"},
		},
		"no roll goes on past a Pending pod, as in zalando/postgres-operator#1765": {
			func(f *fake) { f.pods[2].Running, f.members[2] = false, nil }, drivertest.Expect{"db-1": needsTwo + "is being replaced", "db-0": "wait"},
		},
		"a replica in recovery is not deleted, as in zalando/postgres-operator#486": {
			func(f *fake) { f.pods[2].Ready, f.nodes[2].State = false, "starting" }, drivertest.Expect{"db-2": "wait: db-2 to catch up"},
		},
		"in synchronous mode the standby is the candidate, unlike in zalando/postgres-operator#1686": {
			func(f *fake) { f.config, f.members[2]["role"] = `{"synchronous_mode": true}`, "sync_standby" }, drivertest.Expect{"db-0": "hand over to db-2"},
		},
		"and it is waited for, unlike in zalando/postgres-operator#1983": {
			func(f *fake) { f.config = `{"synchronous_mode": "on"}` }, drivertest.Expect{"db-0": "wait: the cluster to have a member that can take the lead"},
		},
		"strict mode keeps all its standbys": {
			func(f *fake) {
				f.config = `{"synchronous_mode": true, "synchronous_mode_strict": true, "synchronous_node_count": 2}`
			},
			drivertest.Expect{"db-1": "refuse: the cluster needs 3"},
		},
		"nofailover is no candidate": {
			func(f *fake) { f.members[1]["tags"] = map[string]any{"nofailover": true} }, drivertest.Expect{"db-0": "hand over to db-2"},
		},
		"nor is a failover_priority of 0": {
			func(f *fake) { f.members[1]["tags"] = map[string]any{"failover_priority": 0} }, drivertest.Expect{"db-0": "hand over to db-2"},
		},
		"a paused Patroni keeps all": {func(f *fake) { f.paused = true }, drivertest.Expect{"db-1": "wait: Patroni to be resumed"}},
		"a stale store is not believed": {
			func(f *fake) { f.nodes[0].Role, f.nodes[1].Role = "replica", "primary" }, drivertest.Expect{"db-1": "wait", "db-2": "wait"},
		},
	} {
		t.Run(behaviour, func(t *testing.T) {
			f := newFake(t)
			c.edit(f)
			view, err := Driver{}.Observe(t.Context(), f.pods)
			require.NoError(t, err)
			c.want.Require(t, view, f.pods)
		})
	}
}

func TestASwitchoverNamesBothMembersAndOnlyRefusedCredentialsHalt(t *testing.T) {
	for status, halts := range map[int]bool{http.StatusPreconditionFailed: false, http.StatusServiceUnavailable: false, http.StatusUnauthorized: true} {
		pods, bodies := drivertest.Pods(t, 2, "patroni"), make(chan []byte, 1)
		pods[0].Link = drivertest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			bodies <- body
			w.WriteHeader(status)
		})

		err := Driver{}.HandOver(t.Context(), pods, driver.Move{Move: quorum.Move{From: "db-0", To: "db-1"}})

		require.Error(t, err)
		require.Equal(t, halts, kube.Permanent(err) != nil, err)
		require.JSONEq(t, `{"leader": "db-0", "candidate": "db-1"}`, string(<-bodies))
	}
}
