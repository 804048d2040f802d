package referee

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
)

// InOrder holds if nothing of the second selector changed (a pod template, or a pod created or disrupted) until every
// pod of the first was Ready with the template that its workload has at the end of the timeline. Judge a rollout
// and its rollback apart, with Until and Since.
func InOrder(first, second string) Rule {
	return podRule(fmt.Sprintf("%s untouched until %s is rolled", second, first), func(t Timeline) (string, error) {
		goal, selects := t.Last(), parse(second)
		for event, state := range t.Replay() {
			if !event.changes(selects) {
				continue
			}
			pods := 0
			for _, w := range state.selected(first) {
				if err := w.rolledTo(goal.workloads[w.workloadKey].spec); err != nil {
					return "", fmt.Errorf("%s/%s changed while %w", event.Resource, event.Object.GetName(), err)
				}
				pods += len(w.ready)
			}
			return fmt.Sprintf("%s first changed with all %d pods Ready", event.Object.GetName(), pods), nil
		}
		return second + " never changed", nil
	}, first, second)
}

// Untouched holds if no pod template of the selector changed, and none of its pods was created or disrupted.
func Untouched(selector string) Rule {
	return podRule(selector+" untouched", func(t Timeline) (string, error) {
		selects := parse(selector)
		if i := slices.IndexFunc(t, func(e Event) bool { return e.changes(selects) }); i >= 0 {
			return "", fmt.Errorf("%s/%s %s", t[i].Resource, t[i].Object.GetName(), t[i].describe())
		}
		return "no template or pod changed", nil
	}, selector)
}

func (e Event) changes(selects func(map[string]string) bool) bool {
	if e.Created() != nil || e.Disrupted() != nil {
		return selects(e.Object.GetLabels())
	}
	_, before, ok := specOf(e.Previous)
	if !ok || e.Initial || !selects(before.template.Labels) {
		return false
	}
	_, after, _ := specOf(e.Object)
	return !equality.Semantic.DeepEqual(before.template, after.template)
}

func (w *workload) rolledTo(goal *workloadSpec) error {
	if goal == nil {
		return fmt.Errorf("the revision of %s can't be told: it is no StatefulSet, Deployment or DaemonSet", w.name)
	}
	if down := w.down(); len(down) > 0 {
		return fmt.Errorf("%s had pods down: %v", w.name, down)
	}
	for _, pod := range w.ready {
		if !goal.describes(pod.Pod) {
			return fmt.Errorf("%s was outdated", pod.Name)
		}
	}
	return nil
}

func (s *workloadSpec) describes(pod *corev1.Pod) bool {
	if s.revision != "" {
		return pod.Labels[appsv1.ControllerRevisionHashLabelKey] == s.revision
	}
	within := func(part, whole map[string]string) bool {
		return labels.SelectorFromValidatedSet(part).Matches(labels.Set(whole))
	}
	// Admission adds defaults to a pod, so only what the template sets is compared.
	return within(s.template.Labels, pod.Labels) && within(s.template.Annotations, pod.Annotations) &&
		equality.Semantic.DeepDerivative(s.template.Spec.Containers, pod.Spec.Containers)
}
