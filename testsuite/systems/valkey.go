package systems

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"stagger.dev/stagger/testsuite/programs"
)

const (
	valkeyPort, sentinelPort = 6379, 26379
	// primaryName is the name under which the Sentinels know their primary.
	primaryName = "mymaster"
)

// A Flavour is Valkey or Redis.
type Flavour struct {
	kind   string
	bundle programs.Bundle
}

// Valkey is the flavour whose Sentinel can coordinate a failover.
func Valkey() Flavour { return Flavour{"valkey", programs.Valkey()} }

// Redis is the flavour whose Sentinel can't.
func Redis() Flavour { return Flavour{"redis", programs.Redis()} }

// keyValue is what both arrangements share.
type keyValue struct {
	Flavour
	d       *Deployment
	program string
	servers []*redis.Client
}

func (k *keyValue) install(ctx context.Context, d *Deployment, shards []int) (arranged layout, err error) {
	logging.Disable()
	k.d = d
	k.servers = k.connect(valkeyPort)
	k.program, err = k.bundle.Path(ctx, k.kind+"-server")
	return layout{annotation: fmt.Sprintf("{kind: %s, credentials: {secret: db}}", k.kind), shards: shards}, err
}

func (k *keyValue) connect(port int) (clients []*redis.Client) {
	for _, m := range k.d.Members {
		c := redis.NewClient(&redis.Options{
			Addr: m.address(port), Password: Password, Protocol: 2, MaxRetries: -1, DialerRetries: 1, ContextTimeoutEnabled: true,
			// After as many failed dials as the pool is large, the client would try only once a second.
			PoolSize: 10_000,
		})
		k.d.tb.Cleanup(func() { _ = c.Close() })
		clients = append(clients, c)
	}
	return clients
}

func (k *keyValue) server(m *Member, podIP string, more ...string) *exec.Cmd {
	return exec.Command(k.program, append([]string{
		"--bind", m.IP, podIP, "--bind-source-addr", m.IP, "--replica-announce-ip", m.IP, "--dir", m.Dir, "--appendonly", "yes",
		"--requirepass", Password, "--masterauth", Password,
	}, more...)...)
}

func (k *keyValue) probe(ctx context.Context, m *Member, _ string) error {
	return k.servers[m.Ordinal].Ping(ctx).Err()
}

func (k *keyValue) leads(ctx context.Context, m *Member) bool {
	return strings.Contains(k.servers[m.Ordinal].Info(ctx, "replication").Val(), "role:master")
}

//nolint:unparam // The types that embed keyValue implement System by it.
func (k *keyValue) hobble(_ context.Context, m *Member) (func(), error) { return m.freeze(), nil }

// UnderSentinel is three servers, each with a Sentinel in its pod. Sentinel takes a primary for down after five seconds.
func (f Flavour) UnderSentinel() *Watched { return &Watched{keyValue: keyValue{Flavour: f}} }

// Watched is servers under Sentinel.
type Watched struct {
	keyValue
	sentinels []*redis.Client
	// current is the server that the writer stays with until it is refused, as clients do.
	current *redis.Client
}

// Server returns a client of a member's server.
func (w *Watched) Server(m *Member) *redis.Client { return w.servers[m.Ordinal] }

// AllKnowPriority reports whether every Sentinel has a replica down with a priority.
func (w *Watched) AllKnowPriority(ctx context.Context, replica *Member, priority string) bool {
	for _, m := range w.d.Members {
		listed := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "replicas", primaryName)
		knows := func(fields map[string]string) bool {
			return fields["ip"] == replica.IP && fields["slave-priority"] == priority
		}
		if w.sentinels[m.Ordinal].Process(ctx, listed) != nil || !slices.ContainsFunc(listed.Val(), knows) {
			return false
		}
	}
	return true
}

func (w *Watched) setUp(ctx context.Context, d *Deployment) (layout, error) {
	arranged, err := w.install(ctx, d, threeCopies)
	w.sentinels = w.connect(sentinelPort)
	return arranged, err
}

// primary asks the Sentinels. With none to ask, it is the member in the middle.
func (w *Watched) primary(ctx context.Context) *Member {
	for _, asked := range w.d.Members {
		address, _ := w.sentinels[asked.Ordinal].Do(ctx, "sentinel", "get-master-addr-by-name", primaryName).StringSlice()
		for _, m := range w.d.Members {
			if len(address) > 0 && address[0] == m.IP {
				return m
			}
		}
	}
	return w.d.Members[1]
}

func (w *Watched) commands(ctx context.Context, m *Member, podIP string) ([]*exec.Cmd, error) {
	primary, settings := w.primary(ctx), filepath.Join(m.Dir, "sentinel.conf")
	server := w.server(m, podIP)
	if primary != m {
		server = w.server(m, podIP, "--replicaof", primary.IP, strconv.Itoa(valkeyPort))
	}
	commands := []*exec.Cmd{server, exec.Command(w.program, settings, "--sentinel", "--bind", m.IP, podIP)}
	if _, err := os.Stat(settings); err == nil {
		return commands, nil
	}
	return commands, os.WriteFile(settings, fmt.Appendf(nil, `dir %[1]s
bind-source-addr %[2]s
requirepass %[3]s
sentinel announce-ip %[2]s
sentinel monitor %[4]s %[5]s 6379 2
sentinel auth-pass %[4]s %[3]s
sentinel down-after-milliseconds %[4]s 5000
sentinel failover-timeout %[4]s 15000
`, m.Dir, m.IP, Password, primaryName, primary.IP), 0o600)
}

func (w *Watched) form(ctx context.Context) (map[string]string, error) {
	for _, m := range w.d.Members {
		if info := w.sentinels[m.Ordinal].Info(ctx, "sentinel"); !strings.Contains(info.Val(), "slaves=2,sentinels=3") {
			return nil, fmt.Errorf("the Sentinel of %s has yet to find the others: %s", m.Name, info)
		}
	}
	return secretOf(), nil
}

func (w *Watched) write(ctx context.Context, row int) error {
	if w.current == nil {
		w.current = w.Server(w.primary(ctx))
	}
	err := w.current.SAdd(ctx, "rows", row).Err()
	if err != nil {
		w.current = nil
	}
	return err
}

func (w *Watched) holds(ctx context.Context, m *Member, row int) bool {
	return w.Server(m).SIsMember(ctx, "rows", row).Val()
}

func (w *Watched) rows(ctx context.Context) (map[int]bool, error) {
	numbers, err := w.Server(w.primary(ctx)).SMembers(ctx, "rows").Result()
	return rowSet(numbers), err
}

// AsCluster is three shards, each a primary with a replica in another zone.
func (f Flavour) AsCluster() System { return &sharded{keyValue{Flavour: f}} }

type sharded struct{ keyValue }

// shardKeys has a key in each third of the slots.
var shardKeys = []string{"b", "c", "a"}

func (s *sharded) setUp(ctx context.Context, d *Deployment) (layout, error) {
	return s.install(ctx, d, []int{0, 1, 2, 2, 0, 1})
}

func (s *sharded) commands(_ context.Context, m *Member, podIP string) ([]*exec.Cmd, error) {
	return []*exec.Cmd{s.server(m, podIP, "--cluster-enabled", "yes", "--cluster-announce-ip", m.IP)}, nil
}

func (s *sharded) form(ctx context.Context) (map[string]string, error) {
	const slots = 16384
	for _, m := range s.d.Members {
		own, primary := s.servers[m.Ordinal], s.servers[m.Shard]
		if err := own.ClusterMeet(ctx, s.d.Members[0].IP, strconv.Itoa(valkeyPort)).Err(); err != nil {
			return nil, err
		}
		if own != primary {
			continue
		}
		err := own.Do(ctx, "cluster", "addslotsrange", m.Shard*slots/3, (m.Shard+1)*slots/3-1).Err()
		if err != nil && !strings.Contains(err.Error(), "already busy") {
			return nil, err
		}
	}
	for _, m := range s.d.Members[len(shardKeys):] {
		if err := s.servers[m.Ordinal].ClusterReplicate(ctx, s.servers[m.Shard].ClusterMyID(ctx).Val()).Err(); err != nil {
			return nil, err
		}
	}
	return secretOf(), nil
}

// write stores the row in every shard. A replica redirects, and then the shard's other member is tried.
func (s *sharded) write(ctx context.Context, row int) error {
	for shard, key := range shardKeys {
		if err := s.onPrimary(shard, func(c *redis.Client) error { return c.SAdd(ctx, key, row).Err() }); err != nil {
			return err
		}
	}
	return nil
}

func (s *sharded) onPrimary(shard int, run func(*redis.Client) error) error {
	first := s.d.LeaderOf(shard)
	if first == nil {
		return errors.New("no primary is known yet")
	}
	if run(s.servers[first.Ordinal]) == nil {
		return nil
	}
	return run(s.servers[s.d.Mates(first)[0].Ordinal])
}

func (s *sharded) holds(ctx context.Context, m *Member, row int) bool {
	pipeline := s.servers[m.Ordinal].Pipeline()
	pipeline.ReadOnly(ctx)
	found := pipeline.SIsMember(ctx, shardKeys[m.Shard], row)
	pipeline.ReadWrite(ctx)
	_, err := pipeline.Exec(ctx)
	return err == nil && found.Val()
}

func (s *sharded) rows(ctx context.Context) (map[int]bool, error) {
	copies := map[string]int{}
	var inAll []string
	for shard, key := range shardKeys {
		var numbers []string
		err := s.onPrimary(shard, func(c *redis.Client) (err error) {
			numbers, err = c.SMembers(ctx, key).Result()
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, number := range numbers {
			if copies[number]++; copies[number] == len(shardKeys) {
				inAll = append(inAll, number)
			}
		}
	}
	return rowSet(inAll), nil
}
