package valkey

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"stagger.dev/stagger/activities/replicated/driver"
)

// sentinel is what a Sentinel says.
type sentinel struct {
	id, version string
	// coordinates says that it has SENTINEL FAILOVER … COORDINATED, as Valkey has from 9.
	coordinates bool
	// tilted says that it distrusts its clock, and so does nothing.
	tilted bool
	// watches has its record of each primary, by the name that clients ask for.
	watches map[string]watch
}

// A watch is one Sentinel's record of one primary.
type watch struct {
	primary         instance
	replicas, peers []instance
}

// An instance is a server or another Sentinel, as a Sentinel knows it.
type instance struct {
	Name     string `redis:"name"`
	RunID    string `redis:"runid"`
	Host     string `redis:"ip"`
	Port     string `redis:"port"`
	Flags    string `redis:"flags"`
	Quorum   int    `redis:"quorum"`
	Epoch    int64  `redis:"config-epoch"`
	Priority int    `redis:"slave-priority"`
}

func (i instance) flagged(flags ...string) bool {
	return slices.ContainsFunc(strings.Split(i.Flags, ","), func(flag string) bool { return slices.Contains(flags, flag) })
}

func (i instance) up() bool { return i.RunID != "" && !i.flagged("s_down", "o_down", "disconnected") }

// withID returns the instance that has a run ID, or the zero value, which is not up.
func withID(instances []instance, runID string) instance {
	if at := slices.IndexFunc(instances, func(i instance) bool { return runID != "" && i.RunID == runID }); at >= 0 {
		return instances[at]
	}
	return instance{}
}

func countUp(instances []instance) (up int) {
	for _, i := range instances {
		if i.up() {
			up++
		}
	}
	return up
}

func readSentinel(ctx context.Context, pod driver.Pod) (sentinel, error) {
	c := connect(pod, pod.Declared.SentinelPort)
	defer c.Close()
	s, err := c.sentinel(ctx)
	return s, c.explain(err)
}

func (c client) sentinel(ctx context.Context) (s sentinel, err error) {
	info := c.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return s, err
	}
	if info.Val()["Sentinel"] == nil {
		return s, errors.New("its sentinelPort is not a Sentinel's")
	}
	s = sentinel{version: versionIn(info), tilted: info.Item("Sentinel", "sentinel_tilt") == "1", watches: map[string]watch{}}
	s.coordinates = driver.SeriesOf(info.Item("Server", "valkey_version")).Major >= 9
	if s.id, err = c.Do(ctx, "sentinel", "myid").Text(); err != nil {
		return s, err
	}
	primaries, err := c.instances(ctx, "masters")
	if err != nil {
		return s, err
	}
	for _, primary := range primaries {
		w := watch{primary: primary}
		if w.replicas, err = c.instances(ctx, "replicas", primary.Name); err != nil {
			return s, err
		}
		if w.peers, err = c.instances(ctx, "sentinels", primary.Name); err != nil {
			return s, err
		}
		s.watches[primary.Name] = w
	}
	return s, nil
}

// instances runs a subcommand of SENTINEL that lists some.
func (c client) instances(ctx context.Context, words ...string) ([]instance, error) {
	args := []any{"sentinel"}
	for _, word := range words {
		args = append(args, word)
	}
	list := redis.NewMapStringStringSliceCmd(ctx, args...)
	if err := c.Process(ctx, list); err != nil {
		return nil, err
	}
	all := make([]instance, len(list.Val()))
	for i, fields := range list.Val() {
		if err := redis.NewMapStringStringResult(fields, nil).Scan(&all[i]); err != nil {
			return nil, err
		}
	}
	return all, nil
}
