package sandbox

import (
	"context"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// HastenRefunds is for a test that kills a worker under a disruption budget. The API server spends the budget before it
// deletes the pod, and if the caller dies in between, the controller gives it back only after two minutes. Until the test
// ends, this cuts that to ten seconds.
func (c *Cluster) HastenRefunds(tb testing.TB, namespace string) {
	var hastening sync.WaitGroup
	tb.Cleanup(hastening.Wait)
	hastening.Go(func() {
		wait.UntilWithContext(tb.Context(), func(ctx context.Context) { c.backdateEvictions(ctx, tb, namespace) }, time.Second)
	})
}

// backdateEvictions leaves what fails to its next call: a test may have stopped the API server.
func (c *Cluster) backdateEvictions(ctx context.Context, tb testing.TB, namespace string) {
	budgets := c.Client.PolicyV1().PodDisruptionBudgets(namespace)
	list, err := budgets.List(ctx, metav1.ListOptions{})
	if err != nil {
		return
	}
	for _, budget := range list.Items {
		for pod, since := range budget.Status.DisruptedPods {
			if time.Since(since.Time) < 10*time.Second {
				continue
			}
			budget.Status.DisruptedPods[pod] = metav1.NewTime(since.Add(-time.Hour))
			if _, err := budgets.UpdateStatus(ctx, &budget, metav1.UpdateOptions{}); err == nil {
				tb.Logf("the eviction of %s was cut off, and the budget %s is refunded early", pod, budget.Name)
			}
		}
	}
}
