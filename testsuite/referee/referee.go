// Package referee watches a cluster during a rollout and judges what happened. It shares no code with the product.
//
// Begin with [Watch], which records a [Timeline], and [Rule], which judges one. The other files have rules by their subject.
package referee

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"stagger.dev/stagger/testsuite/sandbox"
)

// A Referee records one cluster: its nodes, the Leases and Stagger's ConfigMaps in kube-system, and the pods,
// workloads and Services of a namespace.
type Referee struct {
	cluster   *sandbox.Cluster
	recorders []*recorder
	stop      context.CancelFunc
	running   sync.WaitGroup
}

// Start begins to record a namespace, or all if it is empty. Further resources are recorded as unstructured objects.
// The context bounds only the start.
func Start(ctx context.Context, cluster *sandbox.Cluster, namespace string, further ...schema.GroupVersionResource) (*Referee, error) {
	r := &Referee{cluster: cluster, recorders: recorders(cluster, namespace, further)}
	for _, recorder := range r.recorders {
		if err := recorder.begin(ctx); err != nil {
			return nil, fmt.Errorf("start the referee: %w", err)
		}
	}
	lifetime, stop := context.WithCancel(context.WithoutCancel(ctx))
	r.stop = stop
	for _, recorder := range r.recorders {
		r.running.Go(func() { recorder.run(lifetime) })
	}
	return r, nil
}

// Watch is Start for a test. The referee stops when the test ends.
func Watch(tb testing.TB, cluster *sandbox.Cluster, namespace string, further ...schema.GroupVersionResource) *Referee {
	tb.Helper()
	r, err := Start(tb.Context(), cluster, namespace, further...)
	require.NoError(tb, err)
	tb.Cleanup(r.Stop)
	return r
}

// Stop ends the recording.
func (r *Referee) Stop() {
	r.stop()
	r.running.Wait()
}

// Now returns the present moment: every write that has been answered lies at or before it.
func (r *Referee) Now(ctx context.Context) (Moment, error) {
	list, err := r.cluster.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return 0, fmt.Errorf("read the cluster's revision: %w", err)
	}
	return momentOf(list.ResourceVersion), nil
}

// Mark is Now for a test.
func (r *Referee) Mark(tb testing.TB) Moment {
	tb.Helper()
	now, err := r.Now(tb.Context())
	require.NoError(tb, err)
	return now
}

// Timeline returns what has happened up to now. It first waits for the watches to catch up.
func (r *Referee) Timeline(ctx context.Context) (Timeline, error) {
	now, err := r.Now(ctx)
	if err != nil {
		return nil, err
	}
	var initial, later Timeline
	for _, recorder := range r.recorders {
		events, err := recorder.catchUp(ctx)
		if err != nil {
			return nil, err
		}
		for _, event := range events {
			if event.Initial {
				initial = append(initial, event)
			} else {
				later = append(later, event)
			}
		}
	}
	// Resource versions are comparable across kinds because the sandbox keeps them all in one etcd.
	slices.SortStableFunc(later, func(a, b Event) int { return cmp.Compare(a.Moment, b.Moment) })
	return append(initial, later.Until(now)...), nil
}

// Seen is Timeline for a test.
func (r *Referee) Seen(tb testing.TB) Timeline {
	tb.Helper()
	timeline, err := r.Timeline(tb.Context())
	require.NoError(tb, err)
	return timeline
}

// Require fails the test unless every rule has held so far.
func (r *Referee) Require(tb testing.TB, rules ...Rule) {
	tb.Helper()
	r.Seen(tb).Require(tb, rules...)
}
