package cache

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
)

const (
	byController  = "controller"
	byNode        = "node"
	byTermination = "terminating"

	// lagTimeout is how long a watch may take to show a write before it is taken for stuck.
	lagTimeout = 10 * time.Second
)

// mirror is the local copy of the objects in a scope, and what is known of its freshness.
type mirror struct {
	scope    Scope
	selector labels.Selector
	stop     context.CancelFunc
	trimmer  trimmer
	// relist wakes the feed when listWanted is set.
	relist chan struct{}

	mu       sync.Mutex
	store    toolscache.Indexer
	extracts map[extract]any
	// version is the resourceVersion that the store has reached.
	version uint64
	// floor and removals are the writes that the store must show before it is read.
	floor      uint64
	removals   map[types.UID]string
	listWanted bool
	// With neither live nor err, the mirror is catching up and readers wait.
	live   bool
	err    error
	ended  bool
	usedAt time.Time
	// changed is closed and replaced whenever the readers that wait should look again.
	changed   chan struct{}
	observers map[*observer]struct{}
}

var indexers = toolscache.Indexers{byController: controllerOf, byNode: nodeOf, byTermination: terminationOf}

func newMirror(scope Scope, selector labels.Selector, stop context.CancelFunc) *mirror {
	return &mirror{
		scope: scope, selector: selector, stop: stop, trimmer: newTrimmer(), relist: make(chan struct{}, 1),
		store:    toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, indexers),
		extracts: map[extract]any{},
		removals: map[types.UID]string{}, usedAt: time.Now(), changed: make(chan struct{}), observers: map[*observer]struct{}{},
	}
}

func controllerOf(item any) ([]string, error) {
	if owner := metav1.GetControllerOfNoCopy(item.(Object)); owner != nil {
		return []string{string(owner.UID)}, nil
	}
	return nil, nil
}

// terminationOf files every terminating object under the index's own name.
func terminationOf(item any) ([]string, error) {
	if item.(Object).GetDeletionTimestamp() != nil {
		return []string{byTermination}, nil
	}
	return nil, nil
}

func nodeOf(item any) ([]string, error) {
	if pod, ok := item.(*corev1.Pod); ok && pod.Spec.NodeName != "" {
		return []string{pod.Spec.NodeName}, nil
	}
	if attachment, ok := item.(*storagev1.VolumeAttachment); ok {
		return []string{attachment.Spec.NodeName}, nil
	}
	return nil, nil
}

// read calls view once the store is fit to be read.
func (m *mirror) read(ctx context.Context, view func(toolscache.Indexer)) error {
	if owesList(ctx, m) {
		m.askForList()
	}
	var lagging <-chan time.Time
	m.mu.Lock()
	// Only earlier writes count, or a steady stream of later ones would starve the reader.
	floor := m.floor
	for m.err == nil && !m.isFresh(floor) {
		if m.live && lagging == nil {
			lagging = time.After(lagTimeout)
		}
		changed := m.changed
		m.mu.Unlock()
		select {
		case <-changed:
		case <-lagging:
			m.askForList()
		case <-ctx.Done():
			return fmt.Errorf("read %s: %w", m.scope, ctx.Err())
		}
		m.mu.Lock()
		// A new list resets the floor.
		floor = min(floor, m.floor)
	}
	defer m.mu.Unlock()
	// Subscribing under the same lock as the read leaves no gap for a change to fall in.
	m.subscribe(observerOf(ctx))
	if m.err == nil {
		view(m.store)
	}
	return m.err
}

// isFresh reports whether the store is being watched, and shows the writes up to a version. The caller has the lock.
func (m *mirror) isFresh(floor uint64) bool {
	return m.live && !m.listWanted && m.version >= floor && m.showsRemovals()
}

// subscribe signals an observer, which may be nil, until its context ends. The caller has the lock.
func (m *mirror) subscribe(o *observer) {
	if _, known := m.observers[o]; o == nil || known {
		return
	}
	m.observers[o] = struct{}{}
	context.AfterFunc(o.ctx, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.observers, o)
		m.usedAt = time.Now()
	})
}

// showsRemovals reports whether each object that this process has removed is terminating or gone in the store. The answer
// to an eviction has no version to wait for. The caller has the lock.
func (m *mirror) showsRemovals() bool {
	for uid, key := range m.removals {
		item, _, _ := m.store.GetByKey(key)
		if stored, found := item.(Object); found && stored.GetUID() == uid && stored.GetDeletionTimestamp() == nil {
			return false
		}
		delete(m.removals, uid)
	}
	return true
}

// expect makes readers wait for a write. One that the selector doesn't match may never be sent to the watch.
func (m *mirror) expect(w Write) {
	if m.selector.Matches(labels.Set(w.Labels)) {
		m.raiseFloor(w.Version)
	}
	if w.Removed != "" {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.removals[w.Removed] = toolscache.NewObjectName(w.Namespace, w.Name).String()
	}
}

func (m *mirror) raiseFloor(version uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.floor = max(m.floor, version)
}

// askForList makes readers wait for a list that begins after now.
func (m *mirror) askForList() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.listWanted = true
	select {
	case m.relist <- struct{}{}:
	default:
	}
}

// end stops the mirror for good. The next read starts another.
func (m *mirror) end(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endLocked(err)
}

func (m *mirror) endLocked(err error) {
	if !m.ended {
		m.live = false
		m.ended = true
		m.err = err
		m.stop()
		m.announce(true)
	}
}

func (m *mirror) endIfIdle() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.observers) == 0 && time.Since(m.usedAt) > idleTimeout {
		m.endLocked(errClosed)
	}
}

// touch notes a use, and reports whether the mirror is still running.
func (m *mirror) touch() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.usedAt = time.Now()
	return !m.ended
}

// announce wakes the readers that wait and, if there is news, the observers.
func (m *mirror) announce(news bool) {
	close(m.changed)
	m.changed = make(chan struct{})
	if news {
		for o := range m.observers {
			o.signal()
		}
	}
}
