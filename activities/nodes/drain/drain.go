// Package drain takes the pods off a node, within their disruption budgets and with the consent of guards.
//
// Begin with Drain.Next. A node's drain goes like this:
//
//  1. Remember notes the node's workloads before the cordon.
//  2. In each survey, Next says which pods may go now, and Perform evicts them, until the node is drained.
//  3. Confirm and Finish come right before the node is replaced.
//  4. Recovered says when the workloads are back.
//
// The methods of Drain read and write the cluster. What they decide by has no I/O: what the plan allows (policy.go), which
// pods leave (pods.go), which may go together (admission.go), which are left to an operator (operators.go), when a Job can
// spare a pod (retries.go), when a workload is back (recovery.go), and when a Deployment may be scaled (stopped.go).
package drain

import (
	"context"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// A Drain is a tier's drain as one survey or one start sees it. It keeps nothing between them.
type Drain struct {
	cluster   *kube.Cluster
	request   rollout.Request
	policy    policy
	admission admission
	jobs      jobGuard
	stopper   stopper
	// guards ends with the stopper.
	guards guard.Set
}

// A Target is a cordoned node.
type Target struct {
	Node *corev1.Node
	// Clinging is what Remember found before the cordon.
	Clinging []types.UID
	// Cordoned is when the drain began, and LastStage when its move last began a stage. Only Next reads them.
	Cordoned, LastStage time.Time
}

// Status is how far the drain of one node has come. With no WaitsFor, the node is drained.
type Status struct {
	// Round is what Perform may do now.
	Round Round
	// Last is set once the node is drained. It has the pods that came despite the cordon, for Finish.
	Last     Round
	WaitsFor string
	Recheck  time.Duration
}

// A Round is the writes that are due on one node.
type Round struct {
	Evict []Pod `json:"evict,omitempty"`
	// Force lists the pods that have outstayed forceDeleteAfter.
	Force []Pod `json:"force,omitempty"`
	// Ask lists the pods whose operators are asked to move them.
	Ask []Pod `json:"ask,omitempty"`
}

// Due reports whether the round has anything to do.
func (r Round) Due() bool { return len(r.Evict)+len(r.Force)+len(r.Ask) > 0 }

// Pod identifies a pod.
type Pod struct {
	// Key is namespace/name.
	Key string    `json:"key"`
	UID types.UID `json:"uid"`
}

// New returns the drain of a nodePools tier. markedBy is the label value that marks what it changes.
func New(ctx context.Context, cluster *kube.Cluster, request rollout.Request, markedBy string, guards guard.Set) (*Drain, error) {
	// Without its name, the worker is still known by its label.
	hostname, _ := os.Hostname()
	rules, err := newPolicy(request.Tier.NodePools.Drain, hostname)
	if err != nil {
		return nil, err
	}
	var budgets kube.Budgets
	if !rules.everyPod.IgnoreDisruptionBudgets {
		budgets, err = cluster.Budgets(ctx, "")
		if err != nil {
			return nil, err
		}
	}
	jobs := jobGuard{cluster: cluster, policy: rules}
	ownGuard := stopper{cluster: cluster, policy: rules, markedBy: markedBy}
	return &Drain{
		cluster:   cluster,
		request:   request,
		policy:    rules,
		admission: newAdmission(rules, budgets),
		jobs:      jobs,
		stopper:   ownGuard,
		// Those that only refuse go first. The stopper goes last, because its Clear takes the pod down.
		guards: slices.Concat(guard.Set{jobs, postgresGuard{cluster: cluster, policy: rules}}, guards, guard.Set{ownGuard}),
	}, nil
}

// Reserve counts the claims of a node's terminating pods. Call it for every node being drained before any Next.
func (d *Drain) Reserve(ctx context.Context, node string) error {
	pods, err := d.cluster.Pods("").OnNode(ctx, node)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if !terminating(pod) || stays(pod) {
			continue
		}
		ruling, err := d.guards.Judge(ctx, d.stop(pod))
		// A guard can't refuse a pod that is already going.
		if err != nil && kube.Permanent(err) == nil {
			return err
		}
		d.admission.claimed.Take(ruling.Claims)
	}
	return nil
}

// Next says what may be done on a node now. It reads only. The budgets that it hands out are not offered again to
// another node of the same survey.
func (d *Drain) Next(ctx context.Context, target Target) (Status, error) {
	residents, err := d.residentsOf(ctx, target.Node.Name)
	if err != nil {
		return Status{}, err
	}
	var candidates []candidate
	for _, r := range target.leavers(residents) {
		judged, err := d.judge(ctx, r.pod)
		if err != nil {
			return Status{}, err
		}
		judged.owner = r.owner
		candidates = append(candidates, judged)
	}
	status := d.admission.round(target, candidates, time.Now())
	// A node that is down detaches nothing.
	if status.WaitsFor == "" && kube.NodeReady(target.Node) {
		status.WaitsFor, err = d.awaitDetach(ctx, target.Node.Name, residents)
	}
	if status.WaitsFor != "" || err != nil {
		return status, err
	}
	return d.admitLatecomers(ctx, latecomers(residents))
}

// admitLatecomers asks budgets and guards about the pods that are on a drained node. Unasked, such pods would refill
// their budget, and then go down with several nodes at once.
func (d *Drain) admitLatecomers(ctx context.Context, late []resident) (Status, error) {
	var last Round
	var recheck time.Duration
	for _, r := range late {
		// An eviction would start this pod's successor beside it. So it ends with the node, once its budget has room.
		if d.policy.stopsFirst(r.pod, r.owner) {
			if waitsFor := d.admission.allowance(r.pod).WaitsFor; waitsFor != "" {
				return Status{WaitsFor: waitsFor, Recheck: recheck}, nil
			}
			continue
		}
		judged, err := d.judge(ctx, r.pod)
		if err != nil {
			return Status{}, err
		}
		recheck = rollout.Sooner(recheck, judged.ruling.Recheck)
		if waitsFor := d.admission.admit(judged); waitsFor != "" {
			return Status{WaitsFor: waitsFor, Recheck: recheck}, nil
		}
		last.Evict = append(last.Evict, refer(r.pod))
	}
	return Status{Last: last}, nil
}

// judge asks the plan and then the guards about a pod that is to leave. One that is terminating is past asking.
func (d *Drain) judge(ctx context.Context, pod *corev1.Pod) (candidate, error) {
	if terminating(pod) {
		return candidate{pod: pod}, nil
	}
	switch wished, err := d.readWish(ctx, pod); {
	case err != nil:
		return candidate{}, err
	case wished == toComplete:
		return candidate{pod: pod, ruling: guard.Ruling{WaitsFor: waitForCompletion(pod)}}, nil
	}
	if obstacle := d.policy.obstacle(pod); obstacle != nil {
		return candidate{}, obstacle
	}
	ruling, err := d.guards.Judge(ctx, d.stop(pod))
	return candidate{pod: pod, ruling: ruling}, err
}

func (d *Drain) stop(pod *corev1.Pod) guard.Stop {
	return guard.Stop{Request: d.request, Cluster: d.cluster, Pod: pod, Reason: guard.Drain}
}
