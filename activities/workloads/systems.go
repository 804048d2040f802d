package workloads

import (
	"context"
	"slices"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/config/system"
)

// This file has what the tier itself does about a set that declares a replicated system. It drives such a set, so that the
// guards are asked about its pods. The rest is the guard's.

func declaresSystem(w *apps.Workload) bool {
	return w.Target.Kind == apps.StatefulSet && system.Declared(w.Object)
}

// hasDeclaredSystem reports whether the cache shows such a set among the tier's workloads.
func (t *tier) hasDeclaredSystem(ctx context.Context) bool {
	return slices.ContainsFunc(t.workloads, func(o object) bool {
		// The reads that matter report their own errors.
		w, _ := apps.Get(ctx, t.cluster, o.Target)
		return w != nil && declaresSystem(w)
	})
}

// checkDeclaration refuses an annotation that would not be obeyed.
func (p *preview) checkDeclaration(present, future *apps.Workload) {
	declared := future.Object.GetAnnotations()[system.Annotation]
	changes := declared != present.Object.GetAnnotations()[system.Annotation]
	switch {
	case system.Declared(future.Template):
		p.Refuse("%s has the annotation %s on its pod template, where it does nothing; move it to the StatefulSet's own metadata",
			future.Target, system.Annotation)
	case !system.Declared(future.Object):
	case future.Target.Kind != apps.StatefulSet:
		p.Refuse("%s has the annotation %s, which only a StatefulSet can have; remove it", future.Target, system.Annotation)
	case changes && !declaresSystem(present) && templateDiffers(present, future):
		p.Refuse("the change gives %s both the annotation %s and a new template, which Kubernetes would roll before the annotation "+
			"counts; add the annotation first, which restarts nothing", future.Target, system.Annotation)
	case changes:
		if _, err := system.Parse(declared, future.Target.Name); err != nil {
			p.Refuse("the change gives %s an annotation %s that is not valid: %v", future.Target, system.Annotation, err)
		}
	}
}

// listOrder names the pods of each wave, if leaders may keep some from going with their zone.
func (p *preview) listOrder(ctx context.Context) error {
	if !slices.ContainsFunc(p.existing, declaresSystem) {
		return nil
	}
	s, err := p.survey(ctx)
	if err != nil {
		return err
	}
	p.Units = map[string][]string{}
	for _, w := range s.waves.inOrder() {
		p.Units[w.Name] = w.pods
	}
	return nil
}

// askIrreversible asks the guards about each workload that a rollback has yet to give its earlier template.
func (t *tier) askIrreversible(ctx context.Context, members []*member) (string, error) {
	for _, m := range members {
		if !t.Goal.Undo || m.state == nil || !m.templateToCome {
			continue
		}
		at := slices.IndexFunc(m.state.Places, func(p apps.Place) bool { return p.Pod != nil })
		if at < 0 {
			continue
		}
		if why, err := t.guards.Irreversible(ctx, t.stopOf(m.state.Places[at].Pod)); why != "" || err != nil {
			return why, err
		}
	}
	return "", nil
}
