package workloads

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/rollout"
)

// A controller that rolls a workload deletes its pods, and so asks no disruption budget. The engine keeps to the budgets in
// its place: each such roll claims the pods that it may take down.

// needsBudgets reports whether a move of the workload may stop pods that a disruption budget counts. Only then are the
// budgets read.
func (t *task) needsBudgets(m *member) bool {
	switch {
	case t.spec.IgnoreDisruptionBudgets, m.awaits != "":
		return false
	case !t.podByPod(m):
		return m.writeStopsPods() && takesDown(m.state) > 0
	}
	for i := range m.state.Places {
		if p := &m.state.Places[i]; p.Available && m.outdated(p) {
			return true
		}
	}
	return false
}

// claimBudgets returns what the roll of a whole workload claims of its disruption budgets, or else what it waits for. A
// roll that takes more than a budget has left goes alone, once the other pods under that budget are up or if it mends: its
// own strategy has said that it may, and it could never go otherwise.
func (s *survey) claimBudgets(m *member, w *wave, mends bool) (claims []rollout.Claim, waitsFor string) {
	takes := takesDown(m.state)
	serving := slices.IndexFunc(m.state.Places, func(p apps.Place) bool { return p.Serving })
	if takes == 0 || serving < 0 {
		return nil, ""
	}
	for _, room := range s.budgets[m.Target.Namespace].Over(m.state.Places[serving].Pod) {
		key := kube.BudgetKey(m.Target.Namespace, room.Name)
		if w.spent[key] > 0 || s.evicting() {
			return nil, fmt.Sprintf("the evictions to end, since the disruption budget %s covers %s", room.Name, m.name)
		}
		if takes > room.Left && !mends {
			if down := s.otherPodDown(m, room); down != "" {
				return nil, fmt.Sprintf("room in the disruption budget %s for %s: %s", room.Name, m.name, down)
			}
		}
		claims = append(claims, rollout.Claim{Of: key, Count: takes, Limit: max(room.Left, takes)})
	}
	return claims, ""
}

// otherPodDown describes a pod under a budget that is down and is not the workload's own, or returns "".
func (s *survey) otherPodDown(m *member, room kube.Room) string {
	for _, pod := range s.lookUp.selectPods(m.Target.Namespace, room.Covers) {
		health := kube.Judge(pod, 0, s.now)
		if health.Serving || kube.Finished(pod) || hasSuccessor(pod) {
			continue
		}
		isThisPod := func(p apps.Place) bool { return p.Pod != nil && p.Pod.UID == pod.UID }
		if !slices.ContainsFunc(m.state.Places, isThisPod) {
			return pod.Name + " " + health.Why
		}
	}
	return ""
}

// hasSuccessor reports whether a pod is terminating and has been replaced already, as a ReplicaSet's is.
func hasSuccessor(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return pod.DeletionTimestamp != nil && owner != nil && owner.Kind == "ReplicaSet"
}

// takesDown is how many pods a workload's controller stops at once when its template changes.
func takesDown(state *apps.State) int {
	switch state.Strategy {
	case apps.Recreate:
		return state.Desired
	case apps.OnDelete:
		return 0
	}
	return min(ownMaxUnavailable(state.Workload, state.Desired), state.Desired)
}

// besideNoRoll is the claim of an eviction. The API server counts evictions itself, but only against pods that are down
// already, so an eviction waits for the rolls under its budget to end.
func besideNoRoll(allowance kube.Allowance) []rollout.Claim {
	if allowance.Spends == "" {
		return nil
	}
	return []rollout.Claim{{Of: allowance.Spends}}
}

// evicting reports whether an eviction is in flight, which a budget's status may not show yet.
func (s *survey) evicting() bool {
	for _, flights := range s.flying {
		if slices.ContainsFunc(flights, func(f *flight) bool { return f.Own.Act == evict }) {
			return true
		}
	}
	return false
}
