//go:build servers

package locks_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/sandbox"
)

// holdAndWait is a rollout that holds the target of its own name in one cluster, and wants another's.
type holdAndWait struct {
	name, wants    string
	holds, waitsIn rollout.Cluster
}

// runCycle returns the failures of rollouts that each end as soon as they have failed or got their locks.
func runCycle(t *testing.T, w *world, members ...holdAndWait) (failures []*rollout.Failure) {
	t.Helper()
	for _, m := range members {
		waitsFor, err := w.worker().TryTargets(t.Context(), owner(m.name), m.holds, []string{m.name}, nil)
		require.NoError(t, err)
		require.Empty(t, waitsFor)
	}
	results := make(chan error)
	for _, m := range members {
		l := w.worker()
		go func() {
			err := await(t.Context(), func(ctx context.Context) (string, error) {
				return l.TryTargets(ctx, owner(m.name), m.waitsIn, []string{m.wants}, []rollout.Cluster{m.holds})
			})
			assert.NoError(t, l.ReleaseAll(t.Context(), owner(m.name), m.holds))
			results <- err
		}()
	}
	for range members {
		if err := <-results; err != nil {
			require.NotNil(t, kube.Permanent(err), err)
			failures = append(failures, kube.Permanent(err))
		}
	}
	return failures
}

func TestACycleOfWaitsHaltsExactlyOneRollout(t *testing.T) {
	w := newWorld(t)
	failures := runCycle(t, w, holdAndWait{"a", "b", here, here}, holdAndWait{"b", "c", here, here}, holdAndWait{"c", "a", here, here})
	require.Len(t, failures, 1)
	next := map[string]string{"a": "b", "b": "c", "c": "a"}
	first := failures[0].Object
	assert.Equal(t, fmt.Sprintf("deadlock: this rollout waits for %[1]s, held by rollout %[1]s, which waits for %[2]s, held by rollout %[2]s, "+
		"which waits for %[3]s, held by this rollout; abort or roll back one of them", first, next[first], next[next[first]]), failures[0].Cause)
}

func TestACycleAcrossClustersIsFound(t *testing.T) {
	w, there := newWorld(t), rollout.Cluster{Name: "there"}
	box := sandbox.New(t, sandbox.Options{Name: there.Name, NoNodes: true})
	require.NoError(t, box.Create(t.Context(), "", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.settings.LockNamespace}}))
	w.settings.Kubeconfig = t.TempDir() + "/kubeconfig"
	require.NoError(t, sandbox.MergeKubeconfigs(w.settings.Kubeconfig, shared.Cluster(t), box))
	assert.Len(t, runCycle(t, w, holdAndWait{"a", "b", here, there}, holdAndWait{"b", "a", there, here}), 1)
}

func TestAMarkThatOutlivedItsWaitRaisesNoAlarm(t *testing.T) {
	w := newWorld(t)
	l := w.worker()
	for _, name := range []string{"a", "b", "c"} {
		require.Empty(t, w.try(l, owner(name), name))
	}
	require.NotEmpty(t, w.try(l, owner("a"), "c"))
	// b waits for a, passes its token on, and then stops waiting without a word, as it does when its plan is replaced.
	require.NotEmpty(t, w.try(l, owner("b"), "a"))
	for range 3 {
		assert.NotEmpty(t, w.try(l, owner("c"), "b"))
		assert.NotEmpty(t, w.try(l, owner("a"), "c"))
	}
	for range 3 {
		assert.NotEmpty(t, w.try(l, owner("a"), "b"))
	}
}
