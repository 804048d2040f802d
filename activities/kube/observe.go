package kube

import (
	"context"
	"sync"
)

type observerKey struct{}

// observer is one caller of Observe.
type observer struct {
	ctx     context.Context
	changes chan struct{}
	// confirmed holds the rollback records that have been compared with the API server under this context.
	confirmed sync.Map
}

// Observe returns a context and a channel. Each cache that is read with the context signals the channel from then on,
// until ctx ends, whenever its content changes or its watch breaks or recovers. No change after a read is missed, and
// signals that nobody has taken yet count as one. Call it once per activity.
func Observe(ctx context.Context) (context.Context, <-chan struct{}) {
	o := &observer{ctx: ctx, changes: make(chan struct{}, 1)}
	return context.WithValue(ctx, observerKey{}, o), o.changes
}

func observerOf(ctx context.Context) *observer {
	o, _ := ctx.Value(observerKey{}).(*observer)
	return o
}

func (o *observer) signal() {
	select {
	case o.changes <- struct{}{}:
	default:
	}
}
