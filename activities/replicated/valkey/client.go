package valkey

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"stagger.dev/stagger/activities/replicated/driver"
)

// client talks to one server or one Sentinel.
type client struct {
	*redis.Client
	pod driver.Pod
}

// connect returns a client that repeats no command, since a repeated failover moves the primary twice.
func connect(pod driver.Pod, port int) client {
	return client{pod: pod, Client: redis.NewClient(&redis.Options{
		Addr:     net.JoinHostPort(pod.Name, strconv.Itoa(port)),
		Dialer:   func(ctx context.Context, _, _ string) (net.Conn, error) { return pod.Dial(ctx, port) },
		Username: pod.Username, Password: pod.Password,
		Protocol: 2, DisableIdentity: true, MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		MaxRetries: -1, DialerRetries: 1, ReadTimeout: driver.AnswerTimeout, ContextTimeoutEnabled: true,
	})}
}

// explain turns a refusal of the credentials into a failure.
func (c client) explain(err error) error {
	if redis.IsAuthError(err) || redis.IsPermissionError(err) {
		return driver.Denied(c.pod, err.Error())
	}
	return err
}

// server is what a server says of itself.
type server struct {
	runID, version string
	// history is the ID of the stream of writes that it makes or follows, and offset how far it has come in that.
	history string
	offset  int64
	replica bool
	// linked says that a replica has its link to a primary, and loading that it reads a snapshot.
	linked, loading bool
	// failingOver says that a primary is in the middle of the command FAILOVER.
	failingOver bool
	// minReplicas is how many replicas a primary needs to accept writes.
	minReplicas int
	// configurable says that Stagger may use CONFIG.
	configurable bool
	// watched says that some Sentinel is connected to it.
	watched bool
	// cluster is nil unless it is a node of a Cluster.
	cluster *clusterState
}

func (s server) isPrimary() bool { return !s.replica }

func readServer(ctx context.Context, pod driver.Pod) (server, error) {
	c := connect(pod, pod.Declared.Port)
	defer c.Close()
	s, err := c.server(ctx)
	if err != nil {
		return s, err
	}
	const minReplicas = "min-replicas-to-write"
	// If CONFIG is switched off, the least that INFO has shown stands.
	settings, err := c.ConfigGet(ctx, minReplicas).Result()
	s.configurable = err == nil
	if configured, _ := strconv.Atoi(settings[minReplicas]); s.minReplicas > 0 {
		s.minReplicas = max(s.minReplicas, configured)
	}
	if s.cluster != nil {
		return s, c.readCluster(ctx, s.cluster)
	}
	const hello = "__sentinel__:hello"
	listeners, err := c.PubSubNumSub(ctx, hello).Result()
	s.watched = listeners[hello] > 0
	return s, c.explain(err)
}

// server reads what INFO tells.
func (c client) server(ctx context.Context) (server, error) {
	info := c.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return server{}, c.explain(err)
	}
	if info.Val()["Sentinel"] != nil {
		return server{}, errors.New("its port is a Sentinel's")
	}
	replication := func(key string) string { return info.Item("Replication", key) }
	s := server{
		runID: info.Item("Server", "run_id"), version: versionIn(info),
		history: replication("master_replid"), replica: replication("role") != "master", linked: replication("master_link_status") == "up",
		loading:     info.Item("Persistence", "loading") == "1" || replication("master_sync_in_progress") == "1",
		failingOver: cmp.Or(replication("master_failover_state"), "no-failover") != "no-failover",
	}
	s.offset, _ = strconv.ParseInt(cmp.Or(replication("slave_repl_offset"), replication("master_repl_offset")), 10, 64)
	if replication("min_slaves_good_slaves") != "" {
		s.minReplicas = 1
	}
	if info.Item("Cluster", "cluster_enabled") == "1" {
		s.cluster = &clusterState{}
	}
	return s, nil
}

// versionIn prefers Valkey's own version to the one of Redis that it also reports.
func versionIn(info *redis.InfoCmd) string {
	return cmp.Or(info.Item("Server", "valkey_version"), info.Item("Server", "redis_version"))
}
