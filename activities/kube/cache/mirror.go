package cache

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

const (
	byController = "controller"
	byNode       = "node"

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
	version  uint64
	// floor and removals are the writes that the store must show before it is read.
	floor      uint64
	removals   map[types.UID]string
	listWanted bool
	// With neither live nor err, the mirror is catching up and readers wait.
	live      bool
	err       error
	ended     bool
	usedAt    time.Time
	changed   chan struct{}
	observers map[*observer]struct{}
}

func newMirror(scope Scope, selector labels.Selector, stop context.CancelFunc) *mirror {
	return &mirror{
		scope: scope, selector: selector, stop: stop, trimmer: newTrimmer(), relist: make(chan struct{}, 1),
		store:    toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, toolscache.Indexers{byController: controllerOf, byNode: nodeOf}),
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
	for {
		floor = min(floor, m.floor)
		if m.err != nil || m.live && !m.listWanted && m.version >= floor && m.showsRemovals() {
			break
		}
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
	}
	defer m.mu.Unlock()
	// Subscribing under the lock that guards the read leaves no gap for a change to fall in.
	m.subscribe(observerOf(ctx))
	if m.err == nil {
		view(m.store)
	}
	return m.err
}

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

func (m *mirror) showsRemovals() bool {
	for uid, key := range m.removals {
		if item, found, _ := m.store.GetByKey(key); found && item.(Object).GetUID() == uid && item.(Object).GetDeletionTimestamp() == nil {
			return false
		}
		delete(m.removals, uid)
	}
	return true
}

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

// suspend makes readers wait. Before a list it drops what is expected, since a list shows all earlier writes.
func (m *mirror) suspend(forList bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.live = false
	if forList {
		m.floor, m.listWanted = 0, false
		clear(m.removals)
		select {
		case <-m.relist:
		default:
		}
	}
}

func (m *mirror) replace(items []any, resourceVersion string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.version = ParseVersion(resourceVersion)
	// A list that finds nothing new must wake nobody, or a survey that refreshes would wake itself for ever.
	m.announce(len(items) != len(m.store.ListKeys()) || slices.ContainsFunc(items, func(item any) bool {
		known, found, _ := m.store.Get(item)
		return !found || known.(Object).GetResourceVersion() != item.(Object).GetResourceVersion()
	}))
	clear(m.extracts)
	return m.store.Replace(items, resourceVersion)
}

// known returns the stored object in place of an equal one from a list, so that a second list doesn't double the memory.
func (m *mirror) known(listed Object) Object {
	m.mu.Lock()
	defer m.mu.Unlock()
	if item, found, _ := m.store.Get(listed); found {
		stored := item.(Object)
		if stored.GetUID() == listed.GetUID() && stored.GetResourceVersion() == listed.GetResourceVersion() && stored.GetResourceVersion() != "" {
			return stored
		}
	}
	return listed
}

// resume lets readers in.
func (m *mirror) resume() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.ended {
		recovered := m.err != nil
		m.live, m.err = true, nil
		m.announce(recovered)
	}
}

func (m *mirror) apply(change watch.EventType, object Object) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if change != watch.Bookmark {
		// The object may have left one controller or node for another.
		if earlier, found, _ := m.store.Get(object); found {
			m.outdate(earlier)
		}
		m.outdate(object)
	}
	switch change {
	case watch.Added, watch.Modified:
		err = m.store.Update(m.trimmer.trim(object))
	case watch.Deleted:
		err = m.store.Delete(object)
	default:
	}
	m.version = max(m.version, ParseVersion(object.GetResourceVersion()))
	m.announce(change != watch.Bookmark)
	return err
}

func (m *mirror) fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.ended {
		news := m.err == nil
		m.live, m.err = false, err
		m.announce(news)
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
		m.live, m.ended, m.err = false, true, err
		m.stop()
		m.announce(true)
	}
}

func (m *mirror) endIfIdle(timeout time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.observers) == 0 && time.Since(m.usedAt) > timeout {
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
