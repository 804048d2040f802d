package nodes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/activities/nodes/room"
	"stagger.dev/stagger/rollout"
)

// A session is one survey, start or cleanup: a view, and the means to read more and to write.
type session struct {
	*view
	cluster   *kube.Cluster
	drain     *drain.Drain
	providers []pool.Provider
	// room is nil unless a pool of the tier may follow demand.
	room *room.Room
}

// open reads the cluster, the flights and every pool.
func (k *Kind) open(ctx context.Context, request rollout.Request) (*session, error) {
	s, err := k.openCluster(ctx, request)
	if err != nil {
		return nil, err
	}
	s.flights, err = unpackFlights(request.Flights)
	if err != nil {
		return nil, err
	}
	s.memo, err = rollout.Unpack[memo](request.Memo)
	if err != nil {
		return nil, err
	}
	return s, s.readPools(ctx)
}

// openCluster reads what needs no provider. Its view has no flights and no groups.
func (k *Kind) openCluster(ctx context.Context, request rollout.Request) (*session, error) {
	cluster, err := k.fleet.Connect(ctx, request.Cluster)
	if err != nil {
		return nil, err
	}
	s := &session{view: newView(request, time.Now()), cluster: cluster, providers: k.providers}
	if err := s.readNodes(ctx); err != nil {
		return nil, err
	}
	guards := k.guards
	if s.spec.ReservesRoom() {
		s.room, err = room.Read(ctx, cluster, k.placeholdersIn(cluster), s.owner, request.Owner.Name)
		if err != nil {
			return nil, err
		}
		s.placeholders = s.room.Placeholders
		guards = slices.Concat(guards, guard.Set{roomGuard{room: s.room}})
	}
	s.drain, err = drain.New(ctx, cluster, request, s.owner, guards)
	if err != nil {
		return nil, err
	}
	s.stopped, err = s.drain.Stopped(ctx)
	if err != nil {
		return nil, err
	}
	s.workers, err = k.findWorkers(ctx, cluster)
	return s, err
}

// findWorkers names the nodes that host a worker. It knows a worker by the label that its manifests give it, and this one
// by its hostname too.
func (k *Kind) findWorkers(ctx context.Context, cluster *kube.Cluster) (map[string]bool, error) {
	pods, err := cluster.Pods("").Only("app.kubernetes.io/name=stagger").List(ctx)
	if err != nil {
		return nil, err
	}
	nodes := map[string]bool{k.hostname: true}
	for _, pod := range pods {
		nodes[pod.Spec.NodeName] = true
	}
	if k.namespace == "" {
		return nodes, nil
	}
	own, err := cluster.Pods("").Get(ctx, k.namespace+"/"+k.hostname)
	if own != nil {
		nodes[own.Spec.NodeName] = true
	}
	return nodes, err
}

// readNodes brings the view's nodes up to date. Its units keep the nodes that they were judged by.
func (s *session) readNodes(ctx context.Context) (err error) {
	s.nodes, err = pool.ReadNodes(ctx, s.cluster)
	return err
}

func (s *session) readPools(ctx context.Context) error {
	for rank := range s.spec.Pools {
		if err := s.readPool(ctx, rank); err != nil {
			return err
		}
	}
	return nil
}

// readPool adds the groups of one of the plan's pools to the view.
func (s *session) readPool(ctx context.Context, rank int) error {
	provider, err := s.provider(rank)
	if err != nil {
		return err
	}
	scope := s.scope(rank)
	groups, err := provider.Read(ctx, scope)
	if err != nil {
		return namePool(scope.Pool.Name, err)
	}
	for _, read := range groups {
		if err := pool.Validate(provider, read); err != nil {
			return namePool(scope.Pool.Name, err)
		}
		baseline, err := scope.Baseline(ctx, read.ID)
		if err != nil {
			return err
		}
		name := "pool " + scope.Pool.Name
		if len(groups) > 1 {
			name += " (" + read.ID + ")"
		}
		// A cloud may have taken seconds to answer.
		s.now = time.Now()
		g := &group{Group: read, name: name, rank: rank, baseline: baseline}
		if err := s.examine(ctx, g); err != nil {
			return err
		}
		s.add(g)
	}
	return nil
}

// namePool makes a provider's error say which pool it is about. A failure stays one.
func namePool(name string, err error) error {
	failure := kube.Permanent(err)
	if failure == nil {
		return fmt.Errorf("pool %s: %w", name, err)
	}
	named := *failure
	named.Object = cmp.Or(named.Object, "pool "+name)
	return &named
}

// provider returns the provider of one of the plan's pools.
func (s *session) provider(rank int) (pool.Provider, error) {
	wanted := s.spec.Pools[rank]
	i := slices.IndexFunc(s.providers, func(p pool.Provider) bool { return p.Serves(wanted) })
	if i < 0 {
		return nil, rollout.Fail("pool "+wanted.Name, "this worker has no provider for it")
	}
	return s.providers[i], nil
}

// providerAs returns the provider of one of the plan's pools as one of the optional interfaces, if it has that.
func providerAs[T any](s *session, rank int) (T, bool) {
	provider, _ := s.provider(rank)
	able, ok := provider.(T)
	return able, ok
}

func (s *session) scope(rank int) pool.Scope {
	return pool.Scope{Request: s.request, Cluster: s.cluster, Pool: s.spec.Pools[rank], Nodes: s.nodes}
}

// edit changes the live node by compare-and-swap.
func (s *session) edit(ctx context.Context, node *corev1.Node, edit func(*corev1.Node)) error {
	_, err := pool.EditNode(ctx, s.cluster, node, edit)
	return err
}
