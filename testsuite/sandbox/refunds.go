package sandbox

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// refundAfter is how long HastenRefunds lets a disruption budget stay spent on a pod that has not gone.
const refundAfter = 10 * time.Second

// HastenRefunds is for a test that kills a worker under a disruption budget. The API server spends the budget before it
// deletes the pod, and if the caller dies in between, the controller gives it back only after two minutes. Until the test
// ends, this cuts that to ten seconds.
//
// It can't tell why a pod has not gone, so it would also hide the eviction of a pod that had already been replaced. A test
// that cares asks the result which refunds were needed.
func (c *Cluster) HastenRefunds(tb testing.TB, namespace string) *Refunds {
	refunds := new(Refunds)
	backdate := func(ctx context.Context) {
		for _, pod := range c.backdateEvictions(ctx, namespace) {
			tb.Logf("the eviction of %s has spent a disruption budget, which is refunded early", pod)
			refunds.add(pod)
		}
	}
	var hastening sync.WaitGroup
	tb.Cleanup(hastening.Wait)
	hastening.Go(func() { wait.UntilWithContext(tb.Context(), backdate, time.Second) })
	return refunds
}

// Refunds records what HastenRefunds has done.
type Refunds struct {
	mu   sync.Mutex
	pods []string
}

// Pods names the pods for whose eviction a budget has been refunded so far.
func (r *Refunds) Pods() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.pods)
}

func (r *Refunds) add(pod string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pods = append(r.pods, pod)
}

// backdateEvictions makes the overdue evictions look so old that the controller refunds them, and returns their pods. It
// leaves what fails to its next call: a test may have stopped the API server.
func (c *Cluster) backdateEvictions(ctx context.Context, namespace string) (pods []string) {
	budgets := c.Client.PolicyV1().PodDisruptionBudgets(namespace)
	list, err := budgets.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	for _, budget := range list.Items {
		var overdue []string
		for pod, since := range budget.Status.DisruptedPods {
			if time.Since(since.Time) >= refundAfter {
				budget.Status.DisruptedPods[pod] = metav1.NewTime(since.Add(-time.Hour))
				overdue = append(overdue, pod)
			}
		}
		if len(overdue) == 0 {
			continue
		}
		if _, err := budgets.UpdateStatus(ctx, &budget, metav1.UpdateOptions{}); err == nil {
			pods = append(pods, overdue...)
		}
	}
	return pods
}
