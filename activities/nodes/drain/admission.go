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
	// owner is set only for a round.
	owner owner
}

func newAdmission(rules policy, budgets kube.Budgets) admission {
	return admission{policy: rules, budgets: budgets, claimed: rollout.Claimed{}}
}

// round decides on the pods that are to leave a node. It waits for nothing once none of them is left to wait for.
func (a admission) round(target Target, candidates []candidate, now time.Time) Status {
	var status Status
	var blocked, stopping string
	var toAsk []Pod
	for _, next := range candidates {
		pod := next.pod
		switch {
		case !terminating(pod):
			status.Recheck = rollout.Sooner(status.Recheck, next.ruling.Recheck)
			waitsFor, ask := a.decide(next, now)
			blocked = cmp.Or(blocked, waitsFor)
			if waitsFor == "" {
				status.Round.Evict = append(status.Round.Evict, refer(pod))
			}
			if ask {
				toAsk = append(toAsk, refer(pod))
			}
		case a.policy.awaitsEnd(target.Node, pod):
			stopping = cmp.Or(stopping, fmt.Sprintf("pod %s to stop", key(pod)))
			due, in := a.policy.forceDue(pod, next.owner, now)
			status.Recheck = rollout.Sooner(status.Recheck, in)
			if due {
				status.Round.Force = append(status.Round.Force, refer(pod))
			}
		}
	}
	status.addAsks(toAsk, target.askIn(now))
	status.WaitsFor = cmp.Or(blocked, stopping)
	if status.WaitsFor == "" && status.Round.Due() {
		status.WaitsFor = "the pods to leave " + target.Node.Name
	}
	return status
}

// addAsks lets operators be asked along with any other write, and on their own only once the pause is over.
func (s *Status) addAsks(pods []Pod, pauseLeft time.Duration) {
	switch {
	case len(pods) == 0:
	case pauseLeft == 0, s.Round.Due():
		s.Round.Ask = pods
	default:
		s.Recheck = rollout.Sooner(s.Recheck, pauseLeft)
	}
}

// allowance is what the disruption budgets say of a pod, unless the plan ignores them for it.
func (a admission) allowance(pod *corev1.Pod) kube.Allowance {
	if a.policy.allows(pod).IgnoreDisruptionBudgets {
		return kube.Allowance{}
	}
	return a.budgets.For(pod)
}

// decide is admit for a pod that an operator may have to move. It also says whether to ask the operator. A pod that is
// asked for keeps its claims in every survey, since its operator may stop it at any moment.
func (a admission) decide(next candidate, now time.Time) (waitsFor string, ask bool) {
	allowance := a.allowance(next.pod)
	by := a.policy.moverOf(next.pod, allowance, now)
	if by == byEviction || next.ruling.WaitsFor != "" {
		return a.admit(next), false
	}
	moved := by.waitsFor(next.pod, allowance)
	if by.actsOnCordon() {
		return moved, false
	}
	if allowance.Zero() {
		allowance = kube.Allowance{}
	}
	if waitsFor := a.take(next, allowance); waitsFor != "" {
		return waitsFor, false
	}
	return moved, !restartAsked(next.pod)
}

// admit takes what a pod's eviction claims, of its guards' budgets and of its disruption budget. If the pod may not go,
// it takes nothing and says what the pod waits for.
func (a admission) admit(next candidate) (waitsFor string) {
	if next.ruling.WaitsFor != "" {
		return next.ruling.WaitsFor
	}
	return a.take(next, a.allowance(next.pod))
}

// take is admit for a pod that the guards let go.
func (a admission) take(next candidate, allowance kube.Allowance) (waitsFor string) {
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
