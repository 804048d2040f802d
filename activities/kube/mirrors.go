package kube

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"stagger.dev/stagger/rollout"
)

// idleTimeout is how long a mirror outlives its last reader.
const idleTimeout = 5 * time.Minute

// scope is what one watch covers.
type scope struct {
	resource            schema.GroupVersionResource
	namespace, selector string
	dynamic             bool
}

func (s scope) String() string {
	if s.namespace == "" {
		return s.resource.GroupResource().String()
	}
	return s.resource.GroupResource().String() + " in namespace " + s.namespace
}

// mirrors is the running mirrors of one cluster.
type mirrors struct {
	idleTimeout time.Duration

	mu      sync.Mutex
	running map[scope]*mirror
	closed  bool
}

func newMirrors() *mirrors { return &mirrors{idleTimeout: idleTimeout, running: map[scope]*mirror{}} }

// open returns the mirror of a scope, which it starts if need be.
func (s *mirrors) open(c *Cluster, scope scope) (*mirror, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, fmt.Errorf("cluster %s: %w", c.Settings.Name, errClosed)
	}
	if m := s.running[scope]; m != nil && m.touch() {
		return m, nil
	}
	selector, err := labels.Parse(scope.selector)
	if err != nil {
		return nil, rollout.Fail("", "the selector %q is not valid: %v", scope.selector, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	m := newMirror(scope, selector, cancel)
	s.running[scope] = m
	go feed{cluster: c, mirror: m}.run(ctx)
	go s.retire(ctx, m)
	return m, nil
}

// retire forgets a mirror once it is idle or has ended.
func (s *mirrors) retire(ctx context.Context, m *mirror) {
	ticker := time.NewTicker(s.idleTimeout / 5)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			m.endIfIdle(s.idleTimeout)
		case <-ctx.Done():
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running[m.scope] == m {
		delete(s.running, m.scope)
	}
}

// expect holds back the readers of each mirror that covers a write, until it shows the write. A mirror that starts later
// shows it from its first list.
func (s *mirrors) expect(w write) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for scope, m := range s.running {
		if scope.resource.GroupResource() == w.resource && (scope.namespace == "" || scope.namespace == w.namespace) {
			m.expect(w)
		}
	}
}

func (s *mirrors) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, m := range s.running {
		m.end(errClosed)
	}
}
