package locks

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
)

// Deadlocks are found by passing tokens against the direction of the waits. A rollout that waits makes up a token and
// marks its own locks with it, and with every token on the lock that it waits for. A token that comes back to its maker
// has been passed on by each rollout of a cycle since that wait began, which no stale mark can feign.
const (
	// markPrefix is followed by the identity of the cluster in which the holder waits, as it may wait in several.
	markPrefix  = "stagger.dev/waits-in-"
	markTimeout = 3 * time.Second
	// waitLapse is the gap between two attempts after which they no longer count as one wait.
	waitLapse = time.Minute
)

type waitKey struct {
	holder  Holder
	cluster string
}

// wait is one rollout's unbroken wait for one lock in the same hands.
type wait struct {
	Holder Holder    `json:"holder"`
	Target string    `json:"target"`
	Since  time.Time `json:"since"`
	Token  string    `json:"token"`

	heldBy  Holder
	triedAt time.Time
}

// chain is a series of waits, each for the holder of the next. It stands for the token of its last.
type chain []wait

// trace publishes what a rollout waits for in one cluster, which may be nothing, and fails if that closes a cycle.
func (l *Locks) trace(ctx context.Context, key waitKey, blocked *obstacle, clusters []rollout.Cluster) error {
	if blocked == nil {
		if !l.endWait(key) {
			// This process left no marks elsewhere, and it need not wait for other clusters to say so.
			clusters = clusters[:1]
		}
		l.mark(ctx, key, nil, clusters)
		return nil
	}
	mine := l.continueWait(key, blocked)
	chains := map[string]chain{mine.Token: {mine}}
	for _, ahead := range chainsOn(blocked.lease) {
		token := ahead[len(ahead)-1].Token
		// Of the rollouts in a cycle, all of which see it, only the last to join halts.
		if token == mine.Token && slices.MaxFunc(ahead, compareWaits).Token == token {
			l.endWait(key)
			l.mark(ctx, key, nil, clusters)
			return deadlock(ahead)
		}
		if _, known := chains[token]; !known && !slices.ContainsFunc(ahead, func(w wait) bool { return w.Holder == key.holder }) {
			chains[token] = append(chain{mine}, ahead...)
		}
	}
	l.mark(ctx, key, chains, clusters)
	return nil
}

func compareWaits(a, b wait) int {
	return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Token, b.Token))
}

func deadlock(cycle chain) *rollout.Failure {
	mine := cycle[len(cycle)-1]
	story := "this rollout waits for " + mine.Target
	for _, w := range cycle[:len(cycle)-1] {
		story += ", held by " + w.Holder.seenBy(mine.Holder) + ", which waits for " + w.Target
	}
	return rollout.Fail(mine.Target, "deadlock: %s, held by this rollout; abort or roll back one of them", story)
}

func (l *Locks) continueWait(key waitKey, blocked *obstacle) wait {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.waits, func(_ waitKey, w wait) bool { return time.Since(w.triedAt) > waitLapse })
	w := l.waits[key]
	if w.Target != blocked.target || w.heldBy != blocked.holder {
		w = wait{Holder: key.holder, Target: blocked.target, Since: time.Now().UTC(), Token: rand.Text(), heldBy: blocked.holder}
	}
	w.triedAt = time.Now()
	l.waits[key] = w
	return w
}

func (l *Locks) endWait(key waitKey) (waited bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, waited = l.waits[key]
	delete(l.waits, key)
	return waited
}

func chainsOn(l *lease) []chain {
	var all []chain
	for _, name := range slices.Sorted(maps.Keys(l.Annotations)) {
		var chains map[string]chain
		if !strings.HasPrefix(name, markPrefix) || json.Unmarshal([]byte(l.Annotations[name]), &chains) != nil {
			continue
		}
		for _, c := range chains {
			if len(c) > 0 {
				all = append(all, c)
			}
		}
	}
	return all
}

// mark sets or, with no chains, clears one wait's mark on the rollout's target locks. It is best effort: the next attempt
// makes up for a write that fails.
func (l *Locks) mark(ctx context.Context, key waitKey, chains map[string]chain, clusters []rollout.Cluster) {
	ctx, cancel := context.WithTimeout(ctx, markTimeout)
	defer cancel()
	name, value := markPrefix+key.cluster, ""
	if len(chains) > 0 {
		value = string(rollout.Pack(chains))
	}
	var marking sync.WaitGroup
	for _, cluster := range clusters {
		marking.Go(func() {
			s, err := l.open(ctx, cluster)
			if err != nil {
				return
			}
			leases, _ := s.cache.List(ctx)
			for _, held := range leases {
				if kindOf(held) != Target || held.Annotations[name] == value || !slices.Contains(holdersOf(held), key.holder) {
					continue
				}
				next := held.DeepCopy()
				if metav1.SetMetaDataAnnotation(&next.ObjectMeta, name, value); value == "" {
					delete(next.Annotations, name)
				}
				_, _ = s.swap(ctx, held, next)
			}
		})
	}
	marking.Wait()
}
