//go:build servers

package locks_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"

	"stagger.dev/stagger/activities/locks"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestTheSecondRolloutTakesNothingAndSaysForWhomItWaits(t *testing.T) {
	w := newWorld(t)
	l := w.worker()
	for range 2 {
		assert.Empty(t, w.try(l, owner("first"), "b", "c", "b"))
		assert.Equal(t, "the lock on b, held by rollout first", w.try(l, owner("second"), "a", "b"))
	}
	assert.Equal(t, map[string][]string{"b": {"first"}, "c": {"first"}}, w.held())

	require.NoError(t, l.ReleaseAll(t.Context(), owner("second"), here))
	assert.Len(t, w.held(), 2)
	require.NoError(t, l.ReleaseAll(t.Context(), owner("first"), here))
	assert.Empty(t, w.try(l, owner("second"), "a", "b"))
	assert.Equal(t, map[string][]string{"a": {"second"}, "b": {"second"}}, w.held())
}

func TestAMereWaitEndsWithTheHolderAndTakesNothing(t *testing.T) {
	w := newWorld(t)
	require.Empty(t, w.try(w.worker(), owner("first"), "a"))
	l := w.worker()
	wait := func(ctx context.Context) (string, error) {
		return l.TargetsWait(ctx, owner("second"), here, []string{"a"}, nil)
	}
	waitsFor, err := wait(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "the lock on a, held by rollout first", waitsFor)

	require.NoError(t, w.worker().ReleaseAll(t.Context(), owner("first"), here))
	require.NoError(t, await(t.Context(), wait))
	assert.Empty(t, w.held())
}

func TestOnlyItsOwnInstallationTakesOverFromAClosedRollout(t *testing.T) {
	w := newWorld(t)
	l, stranger := w.worker(), rollout.Owner{Installation: "theirs", Name: "first"}
	require.Empty(t, w.try(l, owner("first"), "a", "b"))
	w.closed.Store("first", true)
	assert.Contains(t, w.try(l, stranger, "a"), "the lock on a, held by rollout first of installation ours; `stagger abort first`")
	assert.Empty(t, w.try(l, owner("second"), "b"))

	released, err := l.Unlock(t.Context(), here, locks.Holder{Rollout: "first"})
	require.NoError(t, err)
	require.Len(t, released, 1)
	assert.Equal(t, "a", released[0].Target)
	assert.Empty(t, w.try(l, stranger, "a"))
}

func TestALockIsKeptWhenNobodyCanSayThatItsHolderClosed(t *testing.T) {
	w := newWorld(t)
	require.Empty(t, w.try(w.worker(), owner("first"), "a"))
	blind := w.workerAsking(func(context.Context, string) (bool, error) { return true, errors.New("no Temporal") })
	_, err := blind.TryTargets(t.Context(), owner("second"), here, []string{"a"}, nil)
	require.ErrorContains(t, err, "no Temporal")
	assert.Equal(t, map[string][]string{"a": {"first"}}, w.held())
}

func TestANameThatIsRunAgainDuringATakeoverKeepsItsLockAndTheLoserKeepsNone(t *testing.T) {
	w := newWorld(t)
	first, asked := w.worker(), 0
	require.Empty(t, w.try(first, owner("first"), "b"))
	second := w.workerAsking(func(context.Context, string) (bool, error) {
		// The first question is about the cached Lease, and the second is the last step before the swap.
		if asked++; asked == 2 {
			require.Empty(t, w.try(first, owner("first"), "b"))
		}
		return asked <= 2, nil
	})
	assert.Equal(t, "the lock on b, held by rollout first", w.try(second, owner("second"), "a", "b"))
	assert.Equal(t, map[string][]string{"b": {"first"}}, w.held())
}

func TestRacingRolloutsNeverShareATarget(t *testing.T) {
	w := newWorld(t)
	var users [4]atomic.Int32
	var contenders errgroup.Group
	for i := range 10 {
		l, me, wanted := w.worker(), owner(fmt.Sprint("rollout-", i)), []int{i % 4, (i + 1) % 4}
		contenders.Go(func() error {
			for range 3 {
				err := await(t.Context(), func(ctx context.Context) (string, error) {
					return l.TryTargets(ctx, me, here, []string{fmt.Sprint(wanted[0]), fmt.Sprint(wanted[1])}, nil)
				})
				if err != nil {
					return err
				}
				for _, target := range wanted {
					assert.EqualValues(t, 1, users[target].Add(1))
				}
				time.Sleep(10 * time.Millisecond)
				for _, target := range wanted {
					users[target].Add(-1)
				}
				if err := l.ReleaseAll(t.Context(), me, here); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, contenders.Wait())
	assert.Empty(t, w.held())
}

func TestThePreflightNamesMissingPermissionsAndAMissingNamespace(t *testing.T) {
	w := newWorld(t)
	missing := func() []string {
		missing, err := w.worker().Missing(t.Context(), here)
		require.NoError(t, err)
		return missing
	}
	assert.Empty(t, missing())
	assert.Empty(t, w.held())

	user := w.settings.LockNamespace
	w.settings.LockNamespace = "absent"
	assert.Equal(t, []string{"the namespace absent does not exist; create it, or set lockNamespace to another"}, missing())

	var err error
	w.settings.Kubeconfig, err = shared.Cluster(t).UserKubeconfig(t.Context(), user, rbacv1.PolicyRule{
		APIGroups: []string{"", "coordination.k8s.io"}, Resources: []string{"namespaces", "leases", "configmaps"}, Verbs: []string{"get", "list", "watch", "create", "update"},
	})
	require.NoError(t, err)
	assert.Equal(t, []string{fmt.Sprintf("user %q may not delete leases.coordination.k8s.io in namespace absent; grant that permission", user)}, missing())
}

// It is not parallel, so it has the shared sandbox to itself.
func TestALockOutlastsAnAPIServerRestart(t *testing.T) {
	box := shared.Cluster(t)
	w := &world{t: t}
	w.settings.Kubeconfig = box.Kubeconfig
	l := w.worker()
	require.Empty(t, w.try(l, owner("first"), "a"))
	box.StopAPIServer()
	require.Error(t, l.ReleaseAll(t.Context(), owner("first"), here))
	require.NoError(t, box.StartAPIServer(t.Context()))

	require.NoError(t, sandbox.Until(t.Context(), func(ctx context.Context) error {
		waitsFor, err := l.TryTargets(ctx, owner("second"), here, []string{"a"}, nil)
		if err == nil {
			assert.Equal(t, "the lock on a, held by rollout first", waitsFor)
		}
		return err
	}))
}
