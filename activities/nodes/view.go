package nodes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// A view is a tier as one survey or one start sees it.
type view struct {
	*Kind
	request rollout.Request
	spec    *plan.NodePools
	cluster *kube.Cluster
	// owner is in every mark. It leaves out the rollout's ID, so that a later rollout of the name removes what a
	// terminated one has left.
	owner   string
	nodes   pool.Nodes
	drain   *drain.Drain
	stopped []drain.Stopped
	flights []*flight
	// workers names the nodes that host a Stagger worker.
	workers map[string]bool
	groups  []*group
	// only, if set, is the one member that gets a unit. Counts over a group then mean nothing.
	only    string
	recheck time.Duration
}

// look reads the cluster, the flights and every pool.
func (k *Kind) look(ctx context.Context, request rollout.Request) (*view, error) {
	v, err := k.lookAtCluster(ctx, request)
	if err != nil {
		return nil, err
	}
	if v.flights, err = unpackFlights(request.Flights); err != nil {
		return nil, err
	}
	return v, v.readPools(ctx)
}

func (v *view) readPools(ctx context.Context) error {
	for rank := range v.spec.Pools {
		if err := v.readPool(ctx, rank); err != nil {
			return err
		}
	}
	return nil
}

func (k *Kind) lookAtCluster(ctx context.Context, request rollout.Request) (v *view, err error) {
	v = &view{Kind: k, request: request, spec: request.Tier.NodePools, owner: kube.ObjectName("by", request.Owner.Name+"/"+request.Tier.Name)}
	if v.cluster, err = k.fleet.Connect(ctx, request.Cluster); err != nil {
		return nil, err
	}
	if v.nodes, err = pool.ReadNodes(ctx, v.cluster); err != nil {
		return nil, err
	}
	if v.drain, err = drain.New(ctx, v.cluster, request, v.owner, k.guards); err != nil {
		return nil, err
	}
	if v.stopped, err = v.drain.Stopped(ctx); err != nil {
		return nil, err
	}
	return v, v.findWorkers(ctx)
}

// findWorkers knows a worker by the label that its manifests give it, and this one by its hostname too.
func (v *view) findWorkers(ctx context.Context) error {
	pods, err := v.cluster.Pods("").Only("app.kubernetes.io/name=stagger").List(ctx)
	v.workers = map[string]bool{v.hostname: true}
	for _, pod := range pods {
		v.workers[pod.Spec.NodeName] = true
	}
	if v.namespace == "" || err != nil {
		return err
	}
	own, err := v.cluster.Pods("").Get(ctx, v.namespace+"/"+v.hostname)
	if own != nil {
		v.workers[own.Spec.NodeName] = true
	}
	return err
}

func (v *view) scope(rank int) (pool.Provider, pool.Scope, error) {
	scope := pool.Scope{Request: v.request, Cluster: v.cluster, Pool: v.spec.Pools[rank], Nodes: v.nodes}
	i := slices.IndexFunc(v.providers, func(p pool.Provider) bool { return p.Serves(scope.Pool) })
	if i < 0 {
		return nil, scope, rollout.Fail("pool "+scope.Pool.Name, "this worker has no provider for it")
	}
	return v.providers[i], scope, nil
}

func (v *view) readPool(ctx context.Context, rank int) error {
	provider, scope, err := v.scope(rank)
	if err != nil {
		return err
	}
	groups, err := provider.Read(ctx, scope)
	if failure := kube.Permanent(err); failure != nil {
		named := *failure
		named.Object = cmp.Or(named.Object, "pool "+scope.Pool.Name)
		return &named
	} else if err != nil {
		return fmt.Errorf("pool %s: %w", scope.Pool.Name, err)
	}
	for _, read := range groups {
		g := &group{Group: read, name: "pool " + scope.Pool.Name, rank: rank, provider: provider, scope: scope}
		if len(groups) > 1 {
			g.name += " (" + read.ID + ")"
		}
		if g.baseline, err = scope.Baseline(ctx, read.ID); err != nil {
			return err
		}
		v.judge(g)
		v.groups = append(v.groups, g)
		v.recheckIn(read.Recheck)
	}
	return nil
}

func (v *view) recheckIn(d time.Duration) { v.recheck = rollout.Sooner(v.recheck, d) }

func (v *view) group(id string) *group {
	if i := slices.IndexFunc(v.groups, func(g *group) bool { return g.ID == id }); i >= 0 {
		return v.groups[i]
	}
	return nil
}

func (v *view) slot(g *group, zone string) rollout.Slot {
	ordering := rollout.Ordering{Order: v.spec.Order, Zones: v.spec.ZoneOrder}
	place := rollout.Position{Group: "pool " + g.scope.Pool.Name, Rank: g.rank, Zone: zone, Spread: zone == unknownZone}
	return ordering.SlotOf(place)
}

// unknownZone is where a machine stands that has no node yet and could come up in any zone. Its wave is its own, so
// that it holds up every other.
const unknownZone = "?"

// zoneOf gives the zone of a member, or with the zero value of one that is missing.
func (v *view) zoneOf(g *group, member pool.Member) string {
	label := cmp.Or(v.spec.ZoneLabel, plan.DefaultZoneLabel)
	switch {
	case joined(member.Node):
		return member.Node.Labels[label]
	case label != plan.DefaultZoneLabel:
		return unknownZone
	}
	return cmp.Or(member.Zone, g.Zone, unknownZone)
}
