package cache

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/rollout"
)

// idleTimeout is how long a mirror outlives its last reader.
const idleTimeout = 5 * time.Minute

var errClosed = errors.New("the connection was closed")

// Scope is what one watch covers.
type Scope struct {
	Resource schema.GroupVersionResource
	// Namespace is empty for all namespaces, and Selector for all labels.
	Namespace, Selector string
	// Dynamic asks for unstructured objects.
	Dynamic bool
}

func (s Scope) String() string {
	if s.Namespace == "" {
		return s.Resource.GroupResource().String()
	}
	return s.Resource.GroupResource().String() + " in namespace " + s.Namespace
}

// Mirrors is the running mirrors of one cluster.
type Mirrors struct {
	cluster string
	source  Source

	mu      sync.Mutex
	running map[Scope]*mirror
	closed  bool
}

// NewMirrors returns the mirrors of a named cluster. Each starts at its first read, and stops some minutes after its last.
func NewMirrors(cluster string, source Source) *Mirrors {
	return &Mirrors{cluster: cluster, source: source, running: map[Scope]*mirror{}}
}

// open returns the mirror of a scope, which it starts if need be.
func (s *Mirrors) open(scope Scope) (*mirror, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, fmt.Errorf("cluster %s: %w", s.cluster, errClosed)
	}
	if m := s.running[scope]; m != nil && m.touch() {
		return m, nil
	}
	selector, err := labels.Parse(scope.Selector)
	if err != nil {
		return nil, rollout.Fail("", "the selector %q is not valid: %v", scope.Selector, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	m := newMirror(scope, selector, cancel)
	s.running[scope] = m
	go feed{source: s.source, mirror: m}.run(ctx)
	go s.retire(ctx, m)
	return m, nil
}

// retire forgets a mirror once it is idle or has ended.
func (s *Mirrors) retire(ctx context.Context, m *mirror) {
	ticker := time.NewTicker(idleTimeout / 5)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			m.endIfIdle()
		case <-ctx.Done():
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running[m.scope] == m {
		delete(s.running, m.scope)
	}
}

// Write is a change that the API server accepted from this process.
type Write struct {
	Resource        schema.GroupResource
	Namespace, Name string
	Labels          map[string]string
	// Version is zero if the answer did not carry the object.
	Version uint64
	// Removed is the UID of an object that was deleted or evicted.
	Removed types.UID
}

// ParseVersion gives zero for a resourceVersion that can't be ordered, as some aggregated APIs have.
func ParseVersion(resourceVersion string) uint64 {
	version, err := strconv.ParseUint(resourceVersion, 10, 64)
	if err != nil {
		return 0
	}
	return version
}

// Expect makes the readers of each mirror that covers a write wait until it shows the write. A mirror that starts later
// shows it from its first list.
func (s *Mirrors) Expect(w Write) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for scope, m := range s.running {
		coversNamespace := scope.Namespace == "" || scope.Namespace == w.Namespace
		if coversNamespace && scope.Resource.GroupResource() == w.Resource {
			m.expect(w)
		}
	}
}

// Close stops all watches. Every later read fails.
func (s *Mirrors) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, m := range s.running {
		m.end(errClosed)
	}
}
