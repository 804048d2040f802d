package vitess

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/recent"
	"stagger.dev/stagger/activities/vitess/gate"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/activities/vitess/vtctld"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
)

const (
	// idle is how long connections and answers are kept unused.
	idle = 15 * time.Minute
	// always is the age at which an answer that can't change is asked for again.
	always = 1000 * time.Hour
)

// address identifies an installation and the way to its vtctld.
type address struct{ identity, namespace, vitessCluster, endpoint string }

// session is what a process keeps of an installation between activities: connections, and recent answers of vtctld and
// the gates, which can't be watched. Losing it costs time, and never safety.
type session struct {
	address
	fleet  *kube.Fleet
	pinned rollout.Cluster
	used   time.Time

	mu      sync.Mutex
	connect func() (*vtctld.Client, error)
	client  *vtctld.Client

	records    recent.Answers[struct{}, []shard.Record]
	workflows  recent.Answers[struct{}, []vtctld.Workflow]
	durability recent.Answers[string, shard.Durability]
	serves     recent.Answers[shard.Name, bool]
	readings   recent.Answers[shard.Name, shard.Reading]
	homes      recent.Answers[tenantKey, shard.Name]
	gates      recent.Answers[types.UID, reachedGate]
	sights     recent.Answers[sightKey, map[string]shard.Sight]
	// onsets has the time since which a condition has been seen to hold, and disturbed when each shard's last reparent
	// ended.
	onsets    recent.Answers[string, time.Time]
	disturbed recent.Answers[shard.Name, time.Time]
}

type reachedGate struct {
	client *gate.Client
	config gate.Config
}

type sightKey struct {
	gate     types.UID
	keyspace string
}

type sessions struct {
	fleet    *kube.Fleet
	settings config.Settings

	mu   sync.Mutex
	open map[address]*session
}

func (all *sessions) get(pinned rollout.Cluster, at address) *session {
	all.mu.Lock()
	defer all.mu.Unlock()
	for key, s := range all.open {
		if time.Since(s.used) > idle {
			s.close()
			delete(all.open, key)
		}
	}
	s := all.open[at]
	if s == nil {
		pinned.Identity = at.identity
		s = &session{address: at, fleet: all.fleet, pinned: pinned}
		s.connect = func() (*vtctld.Client, error) { return all.connect(s) }
		all.open[at] = s
	}
	s.used = time.Now()
	return s
}

func (all *sessions) connect(s *session) (*vtctld.Client, error) {
	if s.endpoint == "" {
		return vtctld.Through(s.dialVtctld)
	}
	endpoint, err := all.settings.Endpoint(s.endpoint, s.pinned.Name)
	switch {
	case err != nil:
		return nil, rollout.Fail("", "%v", err)
	case endpoint.Vtctld == "":
		return nil, rollout.Fail("", "endpoint %q is no vtctld; give it a vtctld address in the settings", s.endpoint)
	}
	return vtctld.At(endpoint)
}

func (s *session) vtctld() (client *vtctld.Client, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client == nil {
		s.client, err = s.connect()
	}
	return s.client, err
}

func (s *session) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client != nil {
		s.client.Close()
	}
}

func (s *session) dialVtctld(ctx context.Context) (net.Conn, error) {
	cluster, err := s.fleet.Connect(ctx, s.pinned)
	if err != nil {
		return nil, err
	}
	pods, err := s.podsOf(ctx, cluster, "vtctld")
	if err != nil {
		return nil, err
	}
	if pods = slices.DeleteFunc(pods, isUnavailable); len(pods) == 0 {
		return nil, fmt.Errorf("namespace %s has no Ready pod with a container named vtctld; start one, or name an endpoint as vtctld", s.namespace)
	}
	return cluster.DialPod(ctx, pods[0], portOf(pods[0], "vtctld", "grpc", 15999))
}

func (s *session) dialGate(pod *corev1.Pod) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) {
		cluster, err := s.fleet.Connect(ctx, s.pinned)
		if err != nil {
			return nil, err
		}
		return cluster.DialPod(ctx, pod, portOf(pod, "vtgate", "web", 15000))
	}
}

// podsOf returns the installation's pods that have a container named after a component.
func (s *session) podsOf(ctx context.Context, cluster *kube.Cluster, component string) ([]*corev1.Pod, error) {
	pods, err := cluster.Pods(s.namespace).List(ctx)
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return containerNamed(pod.Spec.Containers, component) == nil || pod.Labels[clusterLabel] != s.vitessCluster
	}), err
}

// lasted reports how long a condition has held without a break, as far as this process has seen.
func (s *session) lasted(condition string, holds bool) time.Duration {
	if !holds {
		s.onsets.Forget(condition)
		return 0
	}
	onset, _ := s.onsets.Get(condition, always, func() (time.Time, error) { return time.Now(), nil })
	return time.Since(onset)
}
