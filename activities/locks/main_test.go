//go:build servers

package locks_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/activities/locks"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/sandbox"
)

var shared sandbox.Shared

func TestMain(m *testing.M) {
	defer shared.Stop()
	m.Run()
}

var here = rollout.Cluster{Name: "sandbox"}

// world is one test's lock namespace, and the workflows that have closed in it.
type world struct {
	t        *testing.T
	settings config.Settings
	closed   sync.Map
}

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	box := shared.Cluster(t)
	return &world{t: t, settings: config.Settings{Kubeconfig: box.Kubeconfig, LockNamespace: box.Namespace(t)}}
}

// worker returns locks with connections and caches of their own.
func (w *world) worker() *locks.Locks {
	return w.workerAsking(func(_ context.Context, name string) (bool, error) {
		_, closed := w.closed.Load(name)
		return closed, nil
	})
}

func (w *world) workerAsking(closed func(context.Context, string) (bool, error)) *locks.Locks {
	fleet := kube.NewFleet(w.settings)
	w.t.Cleanup(fleet.Close)
	return locks.New(fleet, closed)
}

func owner(name string) rollout.Owner {
	return rollout.Owner{Installation: "ours", Name: name, ID: name}
}

func (w *world) try(l *locks.Locks, owner rollout.Owner, targets ...string) string {
	w.t.Helper()
	waitsFor, err := l.TryTargets(w.t.Context(), owner, here, targets, nil)
	require.NoError(w.t, err)
	return waitsFor
}

// held maps each target, or "" for the disruption lock, to the names of its holders.
func (w *world) held() map[string][]string {
	w.t.Helper()
	listing, err := w.worker().List(w.t.Context(), here)
	require.NoError(w.t, err)
	held := map[string][]string{}
	for _, lock := range listing.Locks {
		for _, holder := range lock.Holders {
			held[lock.Target] = append(held[lock.Target], holder.Rollout)
		}
	}
	return held
}

// await repeats an attempt until it waits for nothing. It is woken by signals alone, so a missed one fails the test.
func await(ctx context.Context, attempt func(context.Context) (string, error)) error {
	ctx, cancel := context.WithTimeout(ctx, sandbox.Patience)
	defer cancel()
	ctx, changes := cache.Observe(ctx)
	for {
		if waitsFor, err := attempt(ctx); waitsFor == "" || err != nil {
			return err
		}
		select {
		case <-changes:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
