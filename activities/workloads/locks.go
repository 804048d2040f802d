package workloads

import (
	"context"
	"sync"
)

// clusterLocks has a lock for each cluster, so that a slow one holds up no other. The zero value is ready to use.
type clusterLocks struct {
	mutex sync.Mutex
	// byIdentity has a channel for each cluster, which is full while the lock is taken.
	byIdentity map[string]chan struct{}
}

// lock waits for a cluster's lock, or until the context ends.
func (l *clusterLocks) lock(ctx context.Context, identity string) (unlock func(), err error) {
	taken := l.of(identity)
	select {
	case taken <- struct{}{}:
		return func() { <-taken }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *clusterLocks) of(identity string) chan struct{} {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.byIdentity == nil {
		l.byIdentity = map[string]chan struct{}{}
	}
	if l.byIdentity[identity] == nil {
		l.byIdentity[identity] = make(chan struct{}, 1)
	}
	return l.byIdentity[identity]
}
