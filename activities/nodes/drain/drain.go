// Package drain takes the pods off a node, within their disruption budgets and with the consent of guards.
package drain

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// A Drain is a tier's drain as one survey or one start sees it. It keeps nothing between them.
type Drain struct {
	cluster *kube.Cluster
	request rollout.Request
	policy  plan.Drain
	stopper stopper
	guards  guard.Set
	budgets kube.Budgets
	// spent counts what this survey has given out, of disruption budgets and of the guards' claims.
	spent rollout.Claimed
}

// A Target is a cordoned node.
type Target struct {
	Node *corev1.Node
	// Clinging is what Remember found before the cordon.
	Clinging []types.UID
}

// A Round is the writes that are due on one node.
type Round struct {
	Evict []Pod `json:"evict,omitempty"`
	// Force holds pods that have outstayed forceDeleteAfter.
	Force []Pod `json:"force,omitempty"`
}

// Pod identifies a pod.
type Pod struct {
	// Key is namespace/name.
	Key string    `json:"key"`
	UID types.UID `json:"uid"`
}

// A Step is where the drain of one node stands. With no WaitsFor, the node is drained.
type Step struct {
	Round Round
	// Last is set once the node is drained. It holds the pods that came despite the cordon, for Finish.
	Last     Round
	WaitsFor string
	Recheck  time.Duration
}

// Due reports whether the round has anything to do.
func (r Round) Due() bool { return len(r.Evict)+len(r.Force) > 0 }

// New returns the drain of a nodePools tier. owner is the label value that marks what it changes.
func New(ctx context.Context, cluster *kube.Cluster, request rollout.Request, owner string, guards guard.Set) (*Drain, error) {
	d := &Drain{cluster: cluster, request: request, policy: request.Tier.NodePools.Drain, spent: rollout.Claimed{}}
	d.stopper = stopper{cluster: cluster, owner: owner, selector: labels.Nothing(), ignoreBudgets: d.policy.IgnoreDisruptionBudgets}
	var err error
	if d.policy.StopFirst != "" {
		if d.stopper.selector, err = labels.Parse(d.policy.StopFirst); err != nil {
			return nil, rollout.Fail("drain.stopFirst", "%v", err)
		}
	}
	// The stopper goes last, because its Clear takes the pod down.
	d.guards = append(append(d.guards, guards...), d.stopper)
	if !d.policy.IgnoreDisruptionBudgets {
		d.budgets, err = cluster.Budgets(ctx, "")
	}
	return d, err
}

// Reserve counts the claims of a node's terminating pods. Call it for every node being drained before any Next.
func (d *Drain) Reserve(ctx context.Context, node string) error {
	pods, err := d.cluster.Pods("").OnNode(ctx, node)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil || stays(pod) {
			continue
		}
		ruling, err := d.guards.Judge(ctx, d.stop(pod))
		// A guard can't refuse a pod that is already going.
		if err != nil && kube.Permanent(err) == nil {
			return err
		}
		d.spent.Take(ruling.Claims)
	}
	return nil
}

// Next says what may be done on a node now. It reads only. The budgets that it hands out are not offered again to
// another node of the same survey.
func (d *Drain) Next(ctx context.Context, target Target) (Step, error) {
	pods, err := d.cluster.Pods("").OnNode(ctx, target.Node.Name)
	if err != nil {
		return Step{}, err
	}
	var step Step
	var held, going string
	for _, pod := range pods {
		switch leaves, err := d.leaves(ctx, target, pod); {
		case err != nil:
			return Step{}, err
		case !leaves:
		case pod.DeletionTimestamp != nil:
			going = cmp.Or(going, d.awaitEnd(target, pod, &step))
		default:
			waitsFor, err := d.admit(ctx, pod, &step)
			if err != nil {
				return Step{}, err
			}
			held = cmp.Or(held, waitsFor)
		}
	}
	if step.WaitsFor = cmp.Or(held, going); step.WaitsFor == "" && step.Round.Due() {
		step.WaitsFor = "the pods to leave " + target.Node.Name
	}
	if step.WaitsFor == "" && kube.NodeReady(target.Node) {
		step.WaitsFor, err = d.awaitDetach(ctx, target.Node.Name, pods)
	}
	if step.WaitsFor != "" || err != nil {
		return step, err
	}
	return d.admitLatecomers(ctx, pods)
}

// admitLatecomers asks budgets and guards about the pods that are on a drained node. Unasked, such pods would refill
// their budget, and then go down with several nodes at once.
func (d *Drain) admitLatecomers(ctx context.Context, pods []*corev1.Pod) (Step, error) {
	var step Step
	for _, pod := range pods {
		evictable, err := d.evictable(ctx, pod)
		if evictable && pod.DeletionTimestamp == nil && !d.stopper.selects(pod) {
			step.WaitsFor, err = d.admit(ctx, pod, &step)
		}
		if err != nil || step.WaitsFor != "" {
			return Step{WaitsFor: step.WaitsFor, Recheck: step.Recheck}, err
		}
	}
	return Step{Last: step.Round}, nil
}

// awaitEnd doesn't wait for a pod on a node that is down: only the end of that machine can end it.
func (d *Drain) awaitEnd(target Target, pod *corev1.Pod, step *Step) string {
	if !kube.NodeReady(target.Node) {
		return ""
	}
	// A pod whose grace period is already zero is held by finalizers alone, and has nothing left running.
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 && d.policy.ForceDeleteAfter > 0 {
		return ""
	}
	if d.policy.ForceDeleteAfter > 0 && !d.stopper.selects(pod) {
		if left := time.Until(pod.DeletionTimestamp.Add(time.Duration(d.policy.ForceDeleteAfter))); left > 0 {
			step.Recheck = rollout.Sooner(step.Recheck, left)
		} else {
			step.Round.Force = append(step.Round.Force, refer(pod))
		}
	}
	return fmt.Sprintf("pod %s to stop", key(pod))
}

// admit adds a pod to the round, or says what holds it.
func (d *Drain) admit(ctx context.Context, pod *corev1.Pod, step *Step) (string, error) {
	if obstacle := d.obstacle(pod); obstacle != nil {
		return "", obstacle
	}
	ruling, err := d.guards.Judge(ctx, d.stop(pod))
	step.Recheck = rollout.Sooner(step.Recheck, ruling.Recheck)
	if err != nil || ruling.WaitsFor != "" {
		return ruling.WaitsFor, err
	}
	allowance := d.budgets.For(pod)
	if allowance.WaitsFor != "" {
		return allowance.WaitsFor, nil
	}
	if allowance.Spends != "" {
		ruling.Claims = append(ruling.Claims, rollout.Claim{Of: allowance.Spends, Count: 1, Limit: allowance.Left})
	}
	if budget := d.spent.Full(ruling.Claims); budget != "" {
		return fmt.Sprintf("room in %s to evict %s", budget, key(pod)), nil
	}
	d.spent.Take(ruling.Claims)
	step.Round.Evict = append(step.Round.Evict, refer(pod))
	return "", nil
}

func (d *Drain) stop(pod *corev1.Pod) guard.Stop {
	return guard.Stop{Request: d.request, Cluster: d.cluster, Pod: pod, Reason: guard.Drain}
}

func key(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func refer(pod *corev1.Pod) Pod { return Pod{key(pod), pod.UID} }
