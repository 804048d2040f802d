package vitess

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// recheckCluster repeats what the preflight checks of the change itself. A window, an approval or an expected change may
// have put days between the two, and the rollout takes the spec as it is now.
func recheckCluster(ctx context.Context, c connection) error {
	p := &previewer{connection: c}
	if err := p.checkChange(ctx); err != nil {
		return err
	}
	return haltOnProblems(c.clusterTarget(), p.Problems)
}

// recheckWorkloads does the same for the workloads that are about to be changed or adopted.
func recheckWorkloads(ctx context.Context, c connection, snap *snapshot, writes []write) error {
	if c.Goal.Undo || len(writes) == 0 {
		return nil
	}
	selected, err := c.plain().selectWorkloads(ctx)
	if err != nil {
		return err
	}
	pods, err := vitessPods(ctx, c, snap)
	if err != nil {
		return err
	}
	for _, w := range selected.all() {
		if !slices.ContainsFunc(writes, func(due write) bool { return due.operation.Target == w.Target }) {
			continue
		}
		if err := haltOnProblems(w.Target, problemsOf(w, pods)); err != nil {
			return err
		}
	}
	return nil
}

// problemsOf checks the template that a workload will have against the pods that run now.
func problemsOf(w workload, pods []*corev1.Pod) []string {
	var preview rollout.Preview
	if unmanaged(w.Template.Spec.Containers) {
		preview.Refuse("its tablets would run over %s", externalCause)
	}
	images := w.Images()
	maps.Copy(images, w.images)
	checkVersions(&preview, pods, func(pod *corev1.Pod, container string) string {
		if workloadOf(pod) != w.Target.Name {
			return ""
		}
		return images[container]
	})
	return preview.Problems
}

func haltOnProblems(target changes.Target, problems []string) error {
	if len(problems) == 0 {
		return nil
	}
	return rollout.Fail(target.String(), "no longer passes the preflight: %s", strings.Join(problems[:min(len(problems), 3)], "; "))
}
