// Package locks keeps rollouts out of each other's way, whichever Temporal installation runs them.
//
// A lock is a Lease that names its holders and never expires. Each target has one, each cluster has one disruption lock,
// and a freeze is a Lease too. Every write is a compare-and-swap. No method waits for a lock: it says what it would wait
// for, in words that read well after "waits for", and under cache.Observe signals when a lock changes. A holder's
// workflow closes without a signal, so ask again every few seconds as well.
//
// Begin with TryTargets and TryDisruption. store.go has the compare-and-swap below them, and deadlock.go finds rollouts
// that wait for each other. life.go shows that a rollout of an embedded server runs, and takeover.go takes over one that doesn't.
package locks

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// openFor is how long a workflow that was seen open is taken to be so. That one is closed is never remembered, since its
// name may be run again.
const openFor = time.Second

// Locks takes and releases the locks of a fleet. It is safe for concurrent use.
type Locks struct {
	fleet  *kube.Fleet
	closed func(ctx context.Context, workflowID string) (bool, error)

	// mu is shared by all clusters, so it is never kept during a request.
	mu       sync.Mutex
	seenOpen map[string]time.Time
	waits    map[waitKey]wait
	tenures  map[tenureKey]*tenure
}

// New returns the locks of a fleet. closed reports whether this installation has no open workflow of an ID. If it is
// nil, as for commands that need no Temporal, no lock is ever taken over.
func New(fleet *kube.Fleet, closed func(ctx context.Context, workflowID string) (bool, error)) *Locks {
	return &Locks{fleet: fleet, closed: closed, seenOpen: map[string]time.Time{}, waits: map[waitKey]wait{}, tenures: map[tenureKey]*tenure{}}
}

// Missing returns a line for each thing that locks and rollback records need in a cluster and don't have.
func (l *Locks) Missing(ctx context.Context, cluster rollout.Cluster) ([]string, error) {
	s, err := l.open(ctx, cluster)
	if err != nil {
		return nil, err
	}
	namespace := s.cluster.LockNamespace
	leases := kube.Need{Verbs: "get list watch create update delete", Resource: "leases.coordination.k8s.io", Namespace: namespace}
	missing, err := s.cluster.Missing(ctx, append(s.cluster.RecordNeeds(), leases)...)
	if err != nil || len(missing) > 0 {
		return missing, err
	}
	_, err = s.client.Create(ctx, newLease("stagger-preflight", Target), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if apierrors.IsNotFound(err) {
		return []string{fmt.Sprintf("the namespace %s does not exist; create it, or set lockNamespace to another", namespace)}, nil
	}
	if failure := kube.Permanent(err); failure != nil {
		return []string{fmt.Sprintf("no lock can be taken in namespace %s: %s", namespace, failure.Cause)}, nil
	}
	return nil, err
}

// blocks reports whether another holder still counts. Only its own installation can tell that it doesn't.
func (l *Locks) blocks(ctx context.Context, me, other Holder) (bool, error) {
	if l.closed == nil || other.Installation != me.Installation {
		return true, nil
	}
	if l.wasJustOpen(other.Rollout) {
		return true, nil
	}
	closed, err := l.closed(ctx, other.Rollout)
	if err != nil {
		return true, fmt.Errorf("ask whether rollout %s, which holds a lock, is still open: %w", other.Rollout, err)
	}
	if !closed {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.seenOpen[other.Rollout] = time.Now()
	}
	return !closed, nil
}

// wasJustOpen reports whether a rollout has been seen open within openFor.
func (l *Locks) wasJustOpen(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.seenOpen, func(_ string, seen time.Time) bool { return time.Since(seen) > openFor })
	_, open := l.seenOpen[name]
	return open
}
