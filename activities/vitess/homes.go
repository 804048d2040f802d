package vitess

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// tenant is a tablet's pod whose shard only vtctld knows.
type tenant struct {
	*shard.Pod
	// owner is its controller. Under one owner, a pod of the same name is always the same tablet.
	owner types.UID
}

type tenantKey struct {
	owner types.UID
	name  string
}

func (p tenant) key() tenantKey { return tenantKey{p.owner, p.Name} }

// findShards returns the shard of each pod that can be placed, by the pod's name. It lists the whole topology only when
// it meets a pod that it has not placed before.
func (t *tier) findShards(ctx context.Context, tenants []tenant) (map[string]shard.Name, error) {
	homes := make(map[string]shard.Name, len(tenants))
	for _, pod := range tenants {
		if known, ok := t.session.homes.Peek(pod.key()); ok {
			homes[pod.Name] = known
		}
	}
	if len(homes) == len(tenants) {
		return homes, nil
	}
	records, err := t.readRecords(ctx, 2*recheck)
	if err != nil {
		return nil, err
	}
	pods := make([]shard.Pod, len(tenants))
	for i, pod := range tenants {
		pods[i] = *pod.Pod
	}
	matched, vacant := shard.Match(records, pods)
	if len(matched) == 0 && slices.ContainsFunc(pods, func(pod shard.Pod) bool { return pod.Down == "" }) {
		return nil, t.foreignVtctld("none of its %s runs in a pod of this tier", rollout.Count(len(records), "tablet"))
	}
	for _, pod := range tenants {
		// A pod that is not Ready may have an IP that a crashed tablet's record still names.
		if record, ok := matched[pod.Name]; ok {
			if homes[pod.Name] = record.Shard; pod.Down == "" {
				t.session.homes.Put(pod.key(), record.Shard, time.Now())
			}
		}
	}
	guessShards(tenants, homes, vacant)
	return homes, nil
}

// guessShards places the pods whose tablets are not running. Each goes to a shard that lacks a pod, if possible one
// that its siblings are in, or else to its siblings' shard.
func guessShards(tenants []tenant, homes map[string]shard.Name, vacant []shard.Record) {
	siblings := map[types.UID][]shard.Name{}
	for _, pod := range tenants {
		if home, placed := homes[pod.Name]; placed {
			siblings[pod.owner] = append(siblings[pod.owner], home)
		}
	}
	for _, pod := range tenants {
		if _, placed := homes[pod.Name]; placed {
			continue
		}
		near := siblings[pod.owner]
		i := slices.IndexFunc(vacant, func(r shard.Record) bool { return len(near) == 0 || slices.Contains(near, r.Shard) })
		if i >= 0 {
			homes[pod.Name] = vacant[i].Shard
			vacant = slices.Delete(vacant, i, i+1)
		} else if len(near) > 0 {
			homes[pod.Name] = near[0]
		}
	}
}

func (t *tier) readRecords(ctx context.Context, maxAge time.Duration) ([]shard.Record, error) {
	client, err := t.session.vtctld()
	if err != nil {
		return nil, err
	}
	return t.session.records.Get(struct{}{}, t.within(maxAge), func() ([]shard.Record, error) { return client.Records(ctx) })
}

func (t *tier) foreignVtctld(format string, args ...any) *rollout.Failure {
	failure := rollout.Fail("vtctld "+cmp.Or(t.spec.Vtctld, "in namespace "+t.namespace), format, args...)
	failure.Cause = "it serves another Vitess cluster: " + failure.Cause +
		"; name the right endpoint as vtctld, and scope it to cluster " + t.Cluster.Name + " in the settings"
	return failure
}
