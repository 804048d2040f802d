package changes

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/rollout"
)

// StillChanged returns a failure that lists the objects which have the tier's change although they should have been restored,
// or nil. It reads live each object whose history is judged, and passes over those that the request skips.
func (l Ledger) StillChanged(ctx context.Context, judged func(History) bool) (*rollout.Failure, error) {
	const maxListed = 20
	names, err := l.carrying(ctx, judged)
	if len(names) == 0 || err != nil {
		return nil, err
	}
	failure := rollout.Fail(names[0], "still has the change after the rollback: a webhook or a controller may have put it back; "+
		"restore it by hand and resume, or skip it")
	failure.Unit = names[0]
	if len(names) > 1 {
		failure.Evidence = []string{"These have it too: " + rollout.Enumerate(names[1:], maxListed)}
	}
	return failure, nil
}

// carrying names the objects that still have the change.
func (l Ledger) carrying(ctx context.Context, judged func(History) bool) ([]string, error) {
	histories, err := l.Read(ctx)
	if err != nil {
		return nil, err
	}
	var carrying []string
	for _, target := range histories.Targets() {
		history := histories.Of(target)
		edits := history.toBeAbsent()
		if len(edits) == 0 || !judged(history) || slices.Contains(rollout.SkipsIn(l.request.Skip, target.Namespace), target.String()) {
			continue
		}
		live, err := target.Get(ctx, l.cluster)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", target, err)
		}
		has, err := carries(live, edits)
		if err != nil {
			return nil, err
		}
		if has {
			carrying = append(carrying, history.unit())
		}
	}
	return carrying, nil
}

// unit names the object as `resume --skip-unit` takes it.
func (h History) unit() string {
	return h.prefix + h.Target.String()
}

// toBeAbsent returns the changes, newest first, that an object must not show once this tier is rolled back: those that
// the tier has yet to undo, or else those of its last undo. There are none if another tier has written since.
func (h History) toBeAbsent() []Entry {
	notUndone := slices.DeleteFunc(h.NotUndone(), func(e Entry) bool { return e.Purpose != Change || !h.own(e) })
	if len(notUndone) > 0 {
		return notUndone
	}
	last := h.lastOwnWrite()
	if last == nil || last.Undone != Change {
		return nil
	}
	var undone []Entry
	for _, index := range last.Undoes {
		undone = append(undone, h.Entries[index])
	}
	// The undo of a creation deletes the object, or leaves it and says so.
	if slices.ContainsFunc(undone, func(e Entry) bool { return e.Creates }) {
		return nil
	}
	return undone
}

// carries reports whether an object, which may be nil, has the values that some changes wrote and not those that they
// replaced. With neither, it has somebody else's change, or the earlier values as admission has rewritten them.
func carries(live *unstructured.Unstructured, newestFirst []Entry) (_ bool, err error) {
	if live == nil {
		return false, nil
	}
	target := newestFirst[0].Target
	// restored is the object with the changes taken back, newest first, and changed with them made again, oldest first.
	restored, changed := live, live
	for i, entry := range newestFirst {
		if entry.Creates {
			return true, nil
		}
		if restored, err = entry.Back.onto(target, restored); err != nil {
			return false, err
		}
		if changed, err = newestFirst[len(newestFirst)-1-i].Forward.onto(target, changed); err != nil {
			return false, err
		}
	}
	return contested(target, restored, live) && !contested(target, changed, live), nil
}
