package vitess

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/activities/vitess/vtctld"
	"stagger.dev/stagger/rollout"
)

// intent is an entry of the rollback record, stored before each of the guard's reparents. From it another worker can finish
// the reparent, for as long as the pod exists, and knows of the gates' cooldown.
type intent struct {
	// Pod is the one that is to be stopped, as namespace/name.
	Pod   string     `json:"pod"`
	UID   types.UID  `json:"uid"`
	Shard shard.Name `json:"shard"`
	From  string     `json:"from"`
	To    string     `json:"to"`
	// At is when the attempt began.
	At time.Time `json:"at"`
}

// key names an intent's entry. Each attempt has its own, so that they can be counted, and the cooldown run from the last.
func (i intent) key() string {
	return string(i.UID) + "/" + i.To + "/" + strconv.FormatInt(i.At.UnixMilli(), 10)
}

// intents stores the intents of one tier.
type intents struct {
	entries kube.Entries[intent]
	prefix  string
}

func intentsOf(cluster *kube.Cluster, request rollout.Request) intents {
	return intents{entries: kube.EntriesOf[intent](cluster.Record(request.Owner)), prefix: request.Tier.Name + "/reparent/"}
}

func (s intents) store(ctx context.Context, attempt intent) error {
	_, err := s.entries.Put(ctx, s.prefix+attempt.key(), attempt)
	return err
}

// list returns the intents that any worker has stored, the latest first.
func (s intents) list(ctx context.Context) ([]intent, error) {
	stored, err := s.entries.List(ctx, s.prefix)
	return slices.SortedFunc(maps.Values(stored), func(a, b intent) int { return b.At.Compare(a.At) }), err
}

// anyFor reports whether a reparent has been attempted for a pod's sake. It makes no request, and may miss the latest.
func (s intents) anyFor(ctx context.Context, pod *corev1.Pod) (bool, error) {
	stored, err := s.entries.ListCached(ctx, s.prefix+string(pod.UID)+"/")
	return len(stored) > 0, err
}

// The functions below take intents as list returns them.

func latestOfEachPod(stored []intent) (latest []intent) {
	seen := map[types.UID]bool{}
	for _, attempt := range stored {
		if !seen[attempt.UID] {
			seen[attempt.UID] = true
			latest = append(latest, attempt)
		}
	}
	return latest
}

// findInterrupted returns the reparent, made for a pod's sake, that has left its shard in disorder, or nil.
func findInterrupted(s shard.Shard, pod types.UID, stored []intent) *intent {
	// A skipped tablet that doesn't replicate looks like disorder, but is no trouble, and mending would never end.
	if !s.HalfReparented() || s.Trouble() == "" {
		return nil
	}
	own := slices.DeleteFunc(slices.Clone(stored), func(attempt intent) bool { return attempt.UID != pod })
	if len(own) == 0 {
		return nil
	}
	primary, _ := s.Primary()
	if i := slices.IndexFunc(own, func(attempt intent) bool { return attempt.To == primary.Alias }); i >= 0 {
		return &own[i]
	}
	// No successor has been promoted. So the disorder is the attempt's only if the old primary is still on record, and demoted.
	latest := &own[0]
	if latest.From == s.Recorded && !s.StillLedBy(latest.From) {
		return latest
	}
	return nil
}

// attemptsFor counts the reparents that have been attempted for a pod's sake.
func attemptsFor(pod types.UID, stored []intent) (attempts int) {
	for _, attempt := range stored {
		if attempt.UID == pod {
			attempts++
		}
	}
	return attempts
}

// lastAttempt returns the latest intent for a shard, or nil.
func lastAttempt(stored []intent, namespace string, name shard.Name) *intent {
	for i, attempt := range stored {
		if attempt.Shard == name && strings.HasPrefix(attempt.Pod, namespace+"/") {
			return &stored[i]
		}
	}
	return nil
}

// endOfAttempt returns the time from which the cooldown after an attempt runs. One that failed leaves no trace in the topology,
// and only the worker that made it saw it end, as knownEnd. For any other it was over by its timeout, or by the time that this
// worker noticed it, with the shard in order.
func endOfAttempt(began, knownEnd, noticed time.Time) time.Time {
	if !knownEnd.Before(began) {
		return knownEnd
	}
	if timedOut := began.Add(vtctld.ReparentTimeout); timedOut.Before(noticed) {
		return timedOut
	}
	return noticed
}
