package referee

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// A listing is the objects of a resource at a moment.
type listing struct {
	moment  Moment
	objects []metav1.Object
	has     map[types.UID]bool
}

func (r *recorder) list(ctx context.Context, options metav1.ListOptions) (listing, error) {
	list, err := r.source.ListWithContext(ctx, options)
	if err != nil {
		return listing{}, fmt.Errorf("list %s: %w", r.resource, err)
	}
	l := listing{moment: momentOf(list.(metav1.ListInterface).GetResourceVersion()), has: map[types.UID]bool{}}
	return l, meta.EachListItem(list, func(item runtime.Object) error {
		object := item.(metav1.Object)
		l.objects, l.has[object.GetUID()] = append(l.objects, object), true
		return nil
	})
}

// begin records what is there at the start.
func (r *recorder) begin(ctx context.Context) error {
	first, err := r.list(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, object := range first.objects {
		r.add(Event{Moment: momentOf(object.GetResourceVersion()), Object: object, Initial: true})
	}
	r.position = first.moment
	return nil
}

// isTooOld reports whether the API server no longer has the moment that a request asked for.
func isTooOld(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

// closeGap records what has happened since the position, when a watch can't resume there. A restarted API server offers no
// watch of what happened before it filled its cache, but it still lists earlier moments.
func (r *recorder) closeGap(ctx context.Context) error {
	now, err := r.list(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return r.retrace(ctx, now)
}

// retrace records each change between the position and a later listing, by halving the stretch until it holds only one.
// It can miss an object that both came and went in the stretch.
func (r *recorder) retrace(ctx context.Context, to listing) error {
	for to.moment > r.position+1 && len(r.changesIn(to)) > 0 {
		middle := (r.position + to.moment) / 2
		earlier, err := r.list(ctx, metav1.ListOptions{
			ResourceVersion: middle.resourceVersion(), ResourceVersionMatch: metav1.ResourceVersionMatchExact,
		})
		if isTooOld(err) {
			// etcd keeps at least five minutes of revisions. Assume that the watch saw anything older.
			r.position = middle
			continue
		}
		if err != nil {
			return err
		}
		if err := r.retrace(ctx, earlier); err != nil {
			return err
		}
	}
	changes := r.changesIn(to)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, change := range changes {
		r.add(change)
	}
	r.position = to.moment
	return nil
}

// changesIn returns how a listing differs from what was last seen.
func (r *recorder) changesIn(l listing) []Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	var changes []Event
	for uid, object := range r.live {
		if !l.has[uid] {
			gone := object.(runtime.Object).DeepCopyObject().(metav1.Object)
			changes = append(changes, Event{Moment: l.moment, Object: gone, Deleted: true})
		}
	}
	for _, object := range l.objects {
		if moment := momentOf(object.GetResourceVersion()); moment > r.latest[object.GetUID()] {
			changes = append(changes, Event{Moment: moment, Object: object})
		}
	}
	return changes
}
