package patroni

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"stagger.dev/stagger/activities/replicated/driver"
)

// This file has the documents of Patroni's REST API.

const running = "running"

// node is the answer to GET /patroni, which the member reads from its own PostgreSQL.
type node struct {
	State         string `json:"state"`
	Role          string `json:"role"`
	ServerVersion int    `json:"server_version"`
	Log           struct {
		Written  int64 `json:"location"`
		Replayed int64 `json:"replayed_location"`
	} `json:"xlog"`
	Replication []sender `json:"replication"`
}

// sender is a stream of the log to one replica.
type sender struct {
	Replica string `json:"application_name"`
	State   string `json:"state"`
}

func (n node) leads() bool {
	return slices.Contains([]string{"master", "primary", "standby_leader"}, n.Role)
}

// position is how far a primary has written, or any other has replayed.
func (n node) position() int64 { return max(n.Log.Written, n.Log.Replayed) }

// cluster is the answer to GET /cluster, which comes from the store.
type cluster struct {
	Members             []listedMember `json:"members"`
	Pause               bool           `json:"pause"`
	ScheduledSwitchover *struct{}      `json:"scheduled_switchover"`
}

type listedMember struct {
	Name string `json:"name"`
	Role string `json:"role"`
	// Lag is a number of bytes, or "unknown".
	Lag  json.RawMessage `json:"lag"`
	Tags struct {
		NoFailover flag `json:"nofailover"`
		// Priority is nil unless it is set.
		Priority *json.Number `json:"failover_priority"`
	} `json:"tags"`
}

// find returns a member, or the zero value.
func (c cluster) find(name string) listedMember {
	if at := slices.IndexFunc(c.Members, func(m listedMember) bool { return m.Name == name }); at >= 0 {
		return c.Members[at]
	}
	return listedMember{}
}

func (m listedMember) leads() bool { return m.Role == "leader" || m.Role == "standby_leader" }

// mayLead reports whether a member's tags let it be promoted.
func (m listedMember) mayLead() bool {
	priority, _ := cmp.Or(m.Tags.Priority, new(json.Number("1"))).Int64()
	return priority > 0 && !bool(m.Tags.NoFailover)
}

func (m listedMember) hasNoLag() bool { return string(m.Lag) == "0" }

// settings is the answer to GET /config.
type settings struct {
	Synchronous flag        `json:"synchronous_mode"`
	Strict      flag        `json:"synchronous_mode_strict"`
	Standbys    json.Number `json:"synchronous_node_count"`
}

// standbysRequired is how many standbys the primary needs to commit anything.
func (s settings) standbysRequired() int {
	if !s.Synchronous || !s.Strict {
		return 0
	}
	count, _ := s.Standbys.Int64()
	return max(1, int(count))
}

// mayTakeOver reports whether Patroni would accept a member as the candidate of a switchover.
func (s settings) mayTakeOver(m listedMember) bool {
	synchronous := m.Role == "sync_standby" || m.Role == "quorum_standby"
	acceptable := synchronous || !bool(s.Synchronous)
	return acceptable && m.mayLead()
}

// flag is a switch of Patroni's, which keeps whatever its user wrote: true, "on", "quorum" and so on.
type flag bool

// UnmarshalJSON implements json.Unmarshaler.
func (f *flag) UnmarshalJSON(text []byte) error {
	off := []string{"false", "off", "no", "0", "null", ""}
	*f = flag(!slices.Contains(off, strings.ToLower(strings.Trim(string(text), `"`))))
	return nil
}

type switchover struct {
	Leader    string `json:"leader"`
	Candidate string `json:"candidate"`
}

func readNode(ctx context.Context, pod driver.Pod) (n node, err error) {
	err = get(ctx, pod, "/patroni", &n)
	return n, err
}

func get[T any](ctx context.Context, pod driver.Pod, path string, document *T) error {
	answer, err := pod.Call(ctx, driver.Request{Method: http.MethodGet, Port: pod.Declared.Port, Path: path})
	switch {
	case err != nil:
		return err
	case answer.Denied():
		return driver.Denied(pod, fmt.Sprintf("GET %s has the status %d", path, answer.Status))
	case !answer.OK():
		return fmt.Errorf("GET %s has the status %d", path, answer.Status)
	}
	if err := json.Unmarshal(answer.Body, document); err != nil {
		return fmt.Errorf("the answer to GET %s is not Patroni's: %w", path, err)
	}
	return nil
}
