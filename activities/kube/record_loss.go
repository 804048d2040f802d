package kube

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/rollout"
)

// A record only grows. So the number of entries that a rollout has seen is enough to tell later whether its record has
// been deleted, replaced or cut down, provided that no write starts another in its place.

// Count returns how many entries the record has, and fails if it has lost some of those that were seen. It makes a
// request only before it fails.
func (r Record) Count(ctx context.Context, seen int) (int, error) {
	cached, err := r.cache().Get(ctx, r.name)
	if err != nil || r.loss(cached, seen) == nil {
		return r.countIn(cached), err
	}
	return r.CountLive(ctx, seen)
}

// CountLive is Count for a verdict: it asks the API server.
func (r Record) CountLive(ctx context.Context, seen int) (int, error) {
	stored, err := r.live(ctx)
	if err != nil {
		return 0, err
	}
	return r.countIn(stored), r.loss(stored, seen)
}

// countIn counts this rollout's entries in a ConfigMap. One without the label has none, since no cache shows it.
func (r Record) countIn(stored *corev1.ConfigMap) int {
	if stored == nil || stored.Annotations[idAnnotation] != r.owner.ID || stored.Labels[recordLabel] == "" {
		return 0
	}
	return len(stored.BinaryData)
}

// RecordLost is the error of a rollback record that no longer holds what its rollout stored.
type RecordLost struct{ *rollout.Failure }

func (l RecordLost) Unwrap() error { return l.Failure }

// loss returns a RecordLost if a ConfigMap, which may be nil, lacks entries that were seen. If the record has gone to another
// installation with the rollout, it returns rollout.TakenOver.
func (r Record) loss(stored *corev1.ConfigMap, seen int) error {
	if err := r.oustedIn(stored); err != nil {
		return err
	}
	var fate string
	switch count := r.countIn(stored); {
	case r.replacedIn(stored):
		fate = "now belongs to a later rollout named " + r.owner.Name
	case count >= seen:
		return nil
	case stored == nil:
		fate = "has been deleted"
	case count == 0:
		fate = "has been replaced"
	default:
		fate = "has lost entries"
	}
	return RecordLost{r.fail("%s, so this rollout can neither go on nor be undone; put a copy of the record back and resume, "+
		"or abort and run a plan for the version that you want", fate)}
}

type entryCountKey struct{}

// EntryCount is how many entries a rollback record is known to have had.
type EntryCount struct{ entries atomic.Int64 }

// WithEntryCount returns a context under which a write to a rollback record fails if that has lost entries: those that were
// seen, or those that an earlier write under the context added. The count follows the writes.
func WithEntryCount(ctx context.Context, seen int) (context.Context, *EntryCount) {
	count := &EntryCount{}
	count.entries.Store(int64(seen))
	return context.WithValue(ctx, entryCountKey{}, count), count
}

// Entries returns the count.
func (t *EntryCount) Entries() int { return int(t.entries.Load()) }

func entryCountOf(ctx context.Context) *EntryCount {
	if count, ok := ctx.Value(entryCountKey{}).(*EntryCount); ok {
		return count
	}
	return &EntryCount{}
}
