//go:build servers

package locks_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"stagger.dev/stagger/activities/locks"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestPodsShareTheDisruptionLockAndNodesHoldItAlone(t *testing.T) {
	w := newWorld(t)
	l, ctx := w.worker(), t.Context()
	try := func(name string, mode rollout.LockMode) string {
		foretold, err := l.DisruptionWait(ctx, owner(name), here, mode)
		require.NoError(t, err)
		waitsFor, err := l.TryDisruption(ctx, owner(name), here, mode)
		require.NoError(t, err)
		assert.Equal(t, foretold, waitsFor)
		return waitsFor
	}
	assert.Empty(t, try("a", rollout.Shared))
	assert.Empty(t, try("b", rollout.Shared))
	assert.Empty(t, try("b", rollout.Shared))
	assert.Equal(t, "the disruption lock, held by rollout a, rollout b", try("nodes", rollout.Exclusive))
	assert.Equal(t, "the disruption lock, held by rollout b", try("a", rollout.Exclusive))

	require.NoError(t, l.ReleaseAll(ctx, owner("b"), here))
	assert.Empty(t, try("a", rollout.Exclusive))
	assert.Empty(t, try("a", rollout.Shared))
	assert.Equal(t, "the disruption lock, held by rollout a", try("b", rollout.Shared))

	w.closed.Store("a", true)
	require.Eventually(t, func() bool {
		waitsFor, err := l.DisruptionWait(ctx, owner("b"), here, rollout.Shared)
		return err == nil && waitsFor == ""
	}, sandbox.Patience, 20*time.Millisecond)
	assert.Empty(t, try("b", rollout.Shared))
	assert.Equal(t, map[string][]string{"": {"b"}}, w.held())
	for range 2 {
		require.NoError(t, l.ReleaseDisruption(ctx, owner("b"), here))
	}
	assert.Empty(t, w.held())
}

func TestAnExclusiveHolderIsAloneHoweverManyRace(t *testing.T) {
	w := newWorld(t)
	var inside sync.RWMutex
	var contenders errgroup.Group
	for i := range 10 {
		l, me := w.worker(), owner(fmt.Sprint("rollout-", i))
		mode, enter, leave := rollout.Shared, inside.TryRLock, inside.RUnlock
		if i%3 == 0 {
			mode, enter, leave = rollout.Exclusive, inside.TryLock, inside.Unlock
		}
		contenders.Go(func() error {
			for range 4 {
				err := await(t.Context(), func(ctx context.Context) (string, error) { return l.TryDisruption(ctx, me, here, mode) })
				if err != nil {
					return err
				}
				if assert.True(t, enter(), "%s got the lock beside an exclusive holder, or as one", me.Name) {
					time.Sleep(10 * time.Millisecond)
					leave()
				}
				if err := l.ReleaseDisruption(t.Context(), me, here); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, contenders.Wait())
	assert.Empty(t, w.held())
}

func TestAFreezeHoldsAllButTheExceptedUntilItIsLifted(t *testing.T) {
	w := newWorld(t)
	ctx, command, worker := t.Context(), w.workerAsking(nil), w.worker()
	_, err := command.Freeze(ctx, here, locks.Freeze{Reason: "typo"})
	require.NoError(t, err)
	earlier, err := command.Freeze(ctx, here, locks.Freeze{Reason: "incident 7", By: "oncall", Except: []string{"hotfix"}})
	require.NoError(t, err)
	assert.Equal(t, "typo", earlier.Reason)
	for name, want := range map[string]string{"hotfix": "", "shop": "the end of the freeze on cluster sandbox, set by oncall: incident 7"} {
		waitsFor, err := worker.FreezeWait(ctx, owner(name), here)
		require.NoError(t, err)
		assert.Equal(t, want, waitsFor)
	}
	listing, err := command.List(ctx, here)
	require.NoError(t, err)
	assert.Empty(t, listing.Locks)

	lifted, err := command.Unfreeze(ctx, here)
	require.NoError(t, err)
	assert.Equal(t, listing.Freeze, lifted)
	require.NoError(t, await(ctx, func(ctx context.Context) (string, error) { return worker.FreezeWait(ctx, owner("shop"), here) }))
	lifted, err = command.Unfreeze(ctx, here)
	require.NoError(t, err)
	assert.Nil(t, lifted)
}
