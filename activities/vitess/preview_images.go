package vitess

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/rollout"
)

// describeImages tells the status which images the pods go from and to. It is for a change that somebody else makes, of which
// the preflight has no diff.
func describeImages(preview *rollout.Preview, namespace string, pods []*corev1.Pod, goalOf imageGoal) {
	const maxFields = 8
	var fields []rollout.FieldChange
	for _, pod := range pods {
		for _, container := range pod.Spec.Containers {
			goal := cmp.Or(goalOf(pod, container.Name), container.Image)
			field := rollout.FieldChange{Field: "containers[" + container.Name + "].image", From: container.Image, To: goal}
			if goal != container.Image && !slices.Contains(fields, field) {
				fields = append(fields, field)
			}
		}
	}
	if len(fields) == 0 {
		return
	}
	slices.SortFunc(fields, func(a, b rollout.FieldChange) int { return cmp.Compare(a.String(), b.String()) })
	shown := min(len(fields), maxFields)
	preview.Described = append(preview.Described, rollout.TargetChange{
		Namespace: namespace, Targets: []string{"Vitess"}, Fields: fields[:shown], MoreFields: len(fields) - shown,
	})
}
