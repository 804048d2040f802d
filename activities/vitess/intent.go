package vitess

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// intent is an entry of the rollback record, stored before a guard's reparent so that another worker can finish it. It
// holds for as long as the pod that is to be evicted exists.
type intent struct {
	// Pod is namespace/name.
	Pod   string     `json:"pod"`
	UID   types.UID  `json:"uid"`
	Shard shard.Name `json:"shard"`
	From  string     `json:"from"`
	To    string     `json:"to"`
	At    time.Time  `json:"at"`
}

func intentsOf(cluster *kube.Cluster, request rollout.Request) (entries kube.Entries[intent], prefix string) {
	return kube.EntriesOf[intent](cluster.Record(request.Owner)), request.Tier.Name + "/reparent/"
}

func (e *eviction) intend(ctx context.Context, decision shard.Decision) error {
	entries, prefix := intentsOf(e.cluster, e.Request)
	// Entries never change, and a second attempt may have another successor.
	_, err := entries.Put(ctx, prefix+string(e.pod.UID)+"/"+decision.Successor.Alias, intent{
		Pod: e.pod.Namespace + "/" + e.pod.Name, UID: e.pod.UID, Shard: e.group.name,
		From: decision.Tablet.Alias, To: decision.Successor.Alias, At: time.Now(),
	})
	return err
}

// interrupted finds the reparent, made for this pod's sake, that has left the shard in disorder.
func (e *eviction) interrupted(ctx context.Context, a assessment) (intent, bool, error) {
	if !a.HalfReparented() {
		return intent{}, false, nil
	}
	entries, prefix := intentsOf(e.cluster, e.Request)
	stored, err := entries.List(ctx, prefix+string(e.pod.UID)+"/")
	primary, _ := a.Primary()
	var latest intent
	for _, attempt := range stored {
		if attempt.To == primary.Alias {
			return attempt, true, err
		}
		if attempt.At.After(latest.At) {
			latest = attempt
		}
	}
	return latest, latest.From != "" && latest.From == a.Recorded && !a.StillLedBy(latest.From), err
}

// Cleanup finishes the reparents that an abort finds cut off, and names the shards where it could not.
func (g Guard) Cleanup(ctx context.Context, request rollout.Request) (left []string, err error) {
	cluster, err := g.kind.fleet.Connect(ctx, request.Cluster)
	if err != nil {
		return nil, err
	}
	entries, prefix := intentsOf(cluster, request)
	stored, err := entries.List(ctx, prefix)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		attempt := stored[key]
		namespace, name, _ := strings.Cut(attempt.Pod, "/")
		pod, err := cluster.Pods(namespace).Get(ctx, name)
		if err != nil {
			return nil, err
		}
		if pod == nil || pod.UID != attempt.UID || terminating(pod) {
			continue
		}
		if err := g.finishReparent(ctx, guard.Stop{Request: request, Cluster: cluster, Pod: pod}); err != nil {
			left = append(left, unmended(attempt.Shard, attempt.To, err))
		}
	}
	return left, nil
}

func (g Guard) finishReparent(ctx context.Context, stop guard.Stop) error {
	e, err := g.find(ctx, stop)
	if e == nil || e.group == nil {
		return err
	}
	a, err := e.assess(ctx, e.group, e.in.gatePods, 0)
	if err != nil {
		return err
	}
	before, interrupted, err := e.interrupted(ctx, a)
	if !interrupted || err != nil {
		return err
	}
	return e.mend(ctx, e.group, e.in, a.Shard, before.From, before.To)
}

func unmended(name shard.Name, successor string, err error) string {
	return fmt.Sprintf("shard %s may not take writes (%v); if so, run: vtctldclient PlannedReparentShard --new-primary %s %[1]s", name, err, successor)
}
