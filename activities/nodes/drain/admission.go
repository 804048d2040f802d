package drain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// admission decides which pods may go together, over all the nodes of one survey.
type admission struct {
	policy  policy
	budgets kube.Budgets
	// claimed counts what the survey has given out, of disruption budgets and of the guards' claims.
	claimed rollout.Claimed
}

// A candidate is a pod that is to leave its node, with what the guards say of it.
type candidate struct {
	pod    *corev1.Pod
	ruling guard.Ruling
}

func newAdmission(rules policy, budgets kube.Budgets) admission {
	return admission{policy: rules, budgets: budgets, claimed: rollout.Claimed{}}
}

// round decides on the pods that are to leave a node. It waits for nothing once none of them is left to wait for.
func (a admission) round(node *corev1.Node, candidates []candidate, now time.Time) Status {
	var status Status
	var blocked, stopping string
	for _, next := range candidates {
		pod := next.pod
		switch {
		case !terminating(pod):
			status.Recheck = rollout.Sooner(status.Recheck, next.ruling.Recheck)
			waitsFor := a.admit(next)
			blocked = cmp.Or(blocked, waitsFor)
			if waitsFor == "" {
				status.Round.Evict = append(status.Round.Evict, refer(pod))
			}
		case a.policy.awaitsEnd(node, pod):
			stopping = cmp.Or(stopping, fmt.Sprintf("pod %s to stop", key(pod)))
			due, in := a.policy.forceDue(pod, now)
			status.Recheck = rollout.Sooner(status.Recheck, in)
			if due {
				status.Round.Force = append(status.Round.Force, refer(pod))
			}
		}
	}
	status.WaitsFor = cmp.Or(blocked, stopping)
	if status.WaitsFor == "" && status.Round.Due() {
		status.WaitsFor = "the pods to leave " + node.Name
	}
	return status
}

// admit takes what a pod's eviction claims, of its guards' budgets and of its disruption budget. If the pod may not go,
// it takes nothing and says what the pod waits for.
func (a admission) admit(next candidate) (waitsFor string) {
	if next.ruling.WaitsFor != "" {
		return next.ruling.WaitsFor
	}
	allowance := a.budgets.For(next.pod)
	if allowance.WaitsFor != "" {
		return allowance.WaitsFor
	}
	claims := slices.Clone(next.ruling.Claims)
	if allowance.Spends != "" {
		claims = append(claims, rollout.Claim{Of: allowance.Spends, Count: 1, Limit: allowance.Left})
	}
	if budget := a.claimed.Full(claims); budget != "" {
		return fmt.Sprintf("room in %s to evict %s", budget, key(next.pod))
	}
	a.claimed.Take(claims)
	return ""
}
