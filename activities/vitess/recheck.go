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
func (t *tier) recheckCluster(ctx context.Context) error {
	p := &previewer{tier: t}
	if err := p.checkChange(ctx); err != nil {
		return err
	}
	return p.refusal(t.clusterTarget())
}

// recheckWorkloads does the same for the workloads that are about to be changed or adopted.
func (t *tier) recheckWorkloads(ctx context.Context, in *installation, writes []write) error {
	if t.Goal.Undo || len(writes) == 0 {
		return nil
	}
	found, err := t.selectWorkloads(ctx)
	if err != nil {
		return err
	}
	for _, w := range found.all() {
		if !slices.ContainsFunc(writes, func(due write) bool { return due.step.Target == w.Target }) {
			continue
		}
		images := w.Images()
		maps.Copy(images, w.images)
		p := &previewer{tier: t, in: in, goal: func(pod *corev1.Pod, container string) string {
			if workloadOf(pod) != w.Target.Name {
				return ""
			}
			return images[container]
		}}
		if unmanaged(w.Template.Spec.Containers) {
			p.Refuse("its tablets would run over %s", externalCause)
		}
		if err := p.checkVersions(ctx); err != nil {
			return err
		}
		if err := p.refusal(w.Target); err != nil {
			return err
		}
	}
	return nil
}

func (p *previewer) refusal(target changes.Target) error {
	if len(p.Problems) == 0 {
		return nil
	}
	return rollout.Fail(target.String(), "no longer passes the preflight: %s", strings.Join(p.Problems[:min(len(p.Problems), 3)], "; "))
}
