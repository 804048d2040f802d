package kube

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Budgets is a snapshot of disruption budgets. The zero value has none, and so allows every eviction.
type Budgets struct {
	byNamespace map[string][]budget
}

// budget is a disruption budget with its selector parsed.
type budget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
}

// Allowance is what the Eviction API would say about one pod now.
type Allowance struct {
	// Covering names the budgets that select the pod.
	Covering []string
	// Spends is the budget from which the eviction would take one, as "poddisruptionbudget/NAMESPACE/NAME", and Left is
	// how many evictions that allows now. Spends is empty if the eviction is free.
	Spends string
	Left   int
	// WaitsFor is empty if the eviction would be accepted. Otherwise it reads well after "waits for".
	WaitsFor string
	// Never says why the eviction would be refused even with every pod healthy. It is for a preflight: during a rollout
	// it can be true for a moment, while a replacement has not been created.
	Never string
	// UsedUp says that the eviction is refused because pods of the budget are down, with their numbers. It is for a preflight too.
	UsedUp string
}

// Zero reports whether the pod has one budget, and that would refuse its eviction even with every pod healthy.
func (a Allowance) Zero() bool { return a.Never != "" && len(a.Covering) == 1 }

// Budgets reads the disruption budgets of a namespace, or with "" of all, from the cache.
func (c *Cluster) Budgets(ctx context.Context, namespace string) (Budgets, error) {
	all, err := c.DisruptionBudgets(namespace).List(ctx)
	return NewBudgets(all...), err
}

// NewBudgets makes a snapshot of the given budgets.
func NewBudgets(all ...*policyv1.PodDisruptionBudget) Budgets {
	budgets := Budgets{byNamespace: map[string][]budget{}}
	for _, pdb := range all {
		// The API server too passes over a budget whose selector is not valid.
		if selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err == nil {
			budgets.byNamespace[pdb.Namespace] = append(budgets.byNamespace[pdb.Namespace], budget{pdb, selector})
		}
	}
	return budgets
}

// For judges the eviction of a pod by the API server's rules.
func (b Budgets) For(pod *corev1.Pod) Allowance {
	var allowance Allowance
	var pdb budget
	for _, candidate := range b.byNamespace[pod.Namespace] {
		if candidate.selector.Matches(labels.Set(pod.Labels)) {
			pdb = candidate
			allowance.Covering = append(allowance.Covering, candidate.Name)
		}
	}
	switch {
	case len(allowance.Covering) == 0, bypassesBudgets(pod):
	case len(allowance.Covering) > 1:
		allowance.WaitsFor = waitForOneBudget(pod)
		allowance.Never = fmt.Sprintf("the disruption budgets %s all cover pod %s/%s, and Kubernetes evicts no pod that has more than one",
			strings.Join(allowance.Covering, ", "), pod.Namespace, pod.Name)
	case readyCondition(pod) == nil && pdb.letsUnreadyPodsGo():
	default:
		allowance.Spends = BudgetKey(pdb.Namespace, pdb.Name)
		allowance.Left = pdb.left()
		if allowance.Left == 0 {
			allowance.WaitsFor = pdb.refusal(pod)
		}
		if pdb.current() && pdb.Status.ExpectedPods > 0 && pdb.Status.DesiredHealthy >= pdb.Status.ExpectedPods {
			allowance.Never = fmt.Sprintf("the disruption budget %s needs %d healthy pods of %d, so it never allows the eviction of pod %s/%s",
				pdb.Name, pdb.Status.DesiredHealthy, pdb.Status.ExpectedPods, pod.Namespace, pod.Name)
		} else {
			allowance.UsedUp = pdb.usedUp()
		}
	}
	return allowance
}

// BudgetKey names a disruption budget in a claim.
func BudgetKey(namespace, name string) string { return "poddisruptionbudget/" + namespace + "/" + name }

// Room is what one disruption budget has left.
type Room struct {
	Name string
	// Covers selects the pods that it counts.
	Covers labels.Selector
	// Left is how many more of them may go down. It is zero while the budget's status is behind its spec.
	Left int
}

// Over returns the room in each budget that covers a pod.
func (b Budgets) Over(pod *corev1.Pod) []Room {
	var rooms []Room
	for _, pdb := range b.byNamespace[pod.Namespace] {
		if pdb.selector.Matches(labels.Set(pod.Labels)) {
			rooms = append(rooms, Room{Name: pdb.Name, Covers: pdb.selector, Left: pdb.left()})
		}
	}
	return rooms
}

// current reports whether the budget's status is that of its present spec.
func (b budget) current() bool { return b.Status.ObservedGeneration >= b.Generation }

func (b budget) left() int {
	if !b.current() {
		return 0
	}
	return max(0, int(b.Status.DisruptionsAllowed))
}

// usedUp describes a budget that has no room because some of its pods are down, or returns "".
func (b budget) usedUp() string {
	status := b.Status
	someDown := status.CurrentHealthy < status.ExpectedPods
	if !b.current() || !someDown || b.left() > 0 {
		return ""
	}
	return fmt.Sprintf("the disruption budget %s/%s has %d healthy pods of %d and needs %d, so a drain would wait for its broken pods",
		b.Namespace, b.Name, status.CurrentHealthy, status.ExpectedPods, status.DesiredHealthy)
}

// bypassesBudgets reports whether the API server evicts a pod without asking any budget.
func bypassesBudgets(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodPending || Finished(pod)
}

// letsUnreadyPodsGo reports whether the eviction of a pod that is not Ready is free.
func (b budget) letsUnreadyPodsGo() bool {
	if policy := b.Spec.UnhealthyPodEvictionPolicy; policy != nil && *policy == policyv1.AlwaysAllow {
		return true
	}
	return b.Status.DesiredHealthy > 0 && b.Status.CurrentHealthy >= b.Status.DesiredHealthy
}

// refusal says what a pod that is not terminating waits for. If the budget counts it as evicted all the same, the caller
// of that eviction went away before the API server had deleted the pod.
func (b budget) refusal(pod *corev1.Pod) string {
	if _, counted := b.Status.DisruptedPods[pod.Name]; counted {
		return fmt.Sprintf("the disruption budget %s to forget an eviction of %s/%s that was cut off, which takes Kubernetes two minutes",
			b.Name, pod.Namespace, pod.Name)
	}
	return waitForBudget(b.Name, pod)
}

func waitForBudget(name string, pod *corev1.Pod) string {
	if name == "" {
		return fmt.Sprintf("a disruption budget to allow the eviction of %s/%s", pod.Namespace, pod.Name)
	}
	return fmt.Sprintf("the disruption budget %s to allow the eviction of %s/%s", name, pod.Namespace, pod.Name)
}

func waitForOneBudget(pod *corev1.Pod) string {
	return fmt.Sprintf("%s/%s to be covered by no more than one disruption budget", pod.Namespace, pod.Name)
}
