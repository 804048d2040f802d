package referee

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/testsuite/sandbox"
)

// The rules here judge pods alone, so they hold for pods that an operator manages and for paused Deployments.

// RolledBefore holds if no pod of the second selector was created or disrupted while one of the first was down or
// still to be replaced: at each such moment, the first had exactly the pods it ends with, all Ready. A pod that is
// terminating at the end is not one of those.
func RolledBefore(first, second string) Rule {
	return podRule(fmt.Sprintf("no pod of %s changed while one of %s was outdated or down", second, first), func(t Timeline) (string, error) {
		final, selects, changes := slices.DeleteFunc(t.Last().Pods(first), sandbox.IsTerminating), parse(second), 0
		for event, state := range t.Replay() {
			comesOrGoes := event.Created() != nil || event.Disrupted() != nil
			if !comesOrGoes || !selects(event.Object.GetLabels()) {
				continue
			}
			changes++
			pods := state.Pods(first)
			for _, pod := range pods {
				if !sandbox.IsReady(pod) || !slices.ContainsFunc(final, func(p *corev1.Pod) bool { return p.UID == pod.UID }) {
					return "", fmt.Errorf("%s %s while %s was outdated or down", event.Object.GetName(), event.describe(), pod.Name)
				}
			}
			if len(pods) < len(final) {
				return "", fmt.Errorf("%s %s while a pod was missing", event.Object.GetName(), event.describe())
			}
		}
		return fmt.Sprintf("%d changes, each with all %d pods rolled and Ready", changes, len(final)), nil
	}, first, second)
}

// OneDownPerShard holds if no Ready pod was disrupted while another with the same value of a label was down.
func OneDownPerShard(selector, label string) Rule {
	return podRule("one tablet of a shard down at a time", func(t Timeline) (string, error) {
		first, selects, taken := t.First(), parse(selector), 0
		for event, state := range t.Replay() {
			pod := event.Disrupted()
			if pod == nil || !selects(pod.Labels) || !sandbox.IsReady(pod) {
				continue
			}
			taken++
			shard := fmt.Sprintf("%s,%s=%s", selector, label, pod.Labels[label])
			if down := len(first.Pods(shard)) - countReady(state.Pods(shard)); down > 1 {
				return "", fmt.Errorf("taking %s down left %d tablets of its shard down", pod.Name, down)
			}
		}
		return fmt.Sprintf("%d were taken down", taken), nil
	}, selector)
}

// AtMostShardsAtOnce holds if no more than limit values of a label had both original pods and pods that were disrupted.
func AtMostShardsAtOnce(selector, label string, limit int) Rule {
	return podRule(fmt.Sprintf("at most %d shards half rolled", limit), func(t Timeline) (string, error) {
		left, original := map[string]int{}, map[types.UID]bool{}
		for _, pod := range t.First().Pods(selector) {
			left[pod.Labels[label]]++
			original[pod.UID] = true
		}
		begun, most := map[string]bool{}, 0
		for _, event := range t {
			if pod := event.Disrupted(); pod != nil && original[pod.UID] {
				shard := pod.Labels[label]
				begun[shard] = true
				if most = max(most, len(begun)); most > limit {
					return "", fmt.Errorf("taking %s down made it %d", pod.Name, most)
				}
				if left[shard]--; left[shard] == 0 {
					delete(begun, shard)
				}
			}
		}
		return fmt.Sprintf("the most was %d", most), nil
	}, selector)
}

// KeepsCapacity holds if the selector never had fewer Ready pods than at the start, blips of readiness aside.
func KeepsCapacity(selector string) Rule {
	return podRule(selector+" keeps its capacity", func(t Timeline) (string, error) {
		wanted := countReady(t.First().Pods(selector))
		wasReady := map[types.UID]bool{}
		for event, state := range t.Replay() {
			ready := 0
			for _, pod := range state.Pods(selector) {
				// A real kubelet may take a new pod's readiness back for a moment, when its Deployment has already counted on it.
				wasReady[pod.UID] = wasReady[pod.UID] || sandbox.IsReady(pod)
				blips := wasReady[pod.UID] && runsUndisturbed(pod)
				if sandbox.IsReady(pod) || blips {
					ready++
				}
			}
			if event.Resource == "pods" && ready < wanted {
				return "", fmt.Errorf("%d of %d were Ready when %s %s", ready, wanted, event.Object.GetName(), event.describe())
			}
		}
		return fmt.Sprintf("never fewer than %d Ready", wanted), nil
	}, selector)
}

// runsUndisturbed reports whether a pod is not being stopped, and none of its containers has exited.
func runsUndisturbed(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && !slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		return status.RestartCount > 0 || status.State.Terminated != nil
	})
}

func countReady(pods []*corev1.Pod) int {
	return len(slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !sandbox.IsReady(pod) }))
}
