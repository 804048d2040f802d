package workloads

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/strict"
	"stagger.dev/stagger/rollout"
)

// This file has what the preflight says of workloads that it can't find, or that it leaves out.

// findTargets refuses each namespace in which the selector or all takes nothing, since its name may be misspelt.
func (p *preview) findTargets(ctx context.Context) error {
	if err := p.refresh(ctx); err != nil || !p.spec.Searches() {
		return err
	}
	for _, namespace := range p.spec.EachNamespace() {
		selected, err := p.selectedIn(ctx, namespace)
		if err != nil {
			return err
		}
		present, err := apps.Select(ctx, p.cluster, namespace, labels.Everything())
		switch {
		case err != nil:
			return err
		case p.spec.All:
			p.checkAll(namespace, present)
		case len(selected) == 0:
			p.refuseSelector(ctx, namespace, present)
		}
	}
	return nil
}

// checkAll names the workloads of a namespace that all leaves out, and refuses a namespace that has no others.
func (p *preview) checkAll(namespace string, present []*apps.Workload) {
	var leftOut []string
	for _, w := range present {
		if why := whyLeftOut(w); why != "" {
			leftOut = append(leftOut, w.Target.String()+" ("+why+")")
		}
	}
	const advice = "to roll one all the same, name it in a tier of its own"
	switch list := rollout.Enumerate(leftOut, maxNamed); {
	case len(present) == 0:
		p.Refuse("%s; check the namespace", p.findsNothing(namespace))
	case len(leftOut) == len(present):
		p.Refuse("%s, since it leaves out %s; %s", p.findsNothing(namespace), list, advice)
	case len(leftOut) > 0:
		p.Warn("in namespace %s, all leaves out %s; %s", namespace, list, advice)
	}
}

// refuseSelector refuses a selector that matches nothing in a namespace. It points to where it would, or to a label that would.
func (p *preview) refuseSelector(ctx context.Context, namespace string, present []*apps.Workload) {
	terms := map[string]bool{}
	for _, w := range present {
		for key, value := range w.Object.GetLabels() {
			terms[key+"="+value] = true
		}
	}
	hint := apps.MatchesElsewhere(ctx, p.cluster, p.spec.EachNamespace(), p.spec.Selector)
	if hint == "" {
		hint = nearest(p.spec.Selector, slices.Sorted(maps.Keys(terms)))
	}
	p.Refuse("the selector %q matches no workload's own labels in namespace %s%s", p.spec.Selector, namespace, hint)
}

// refuseName refuses a workload that doesn't exist. It points to its namesake of another kind, else to the namespace that
// has it, else to a similar name.
func (p *preview) refuseName(ctx context.Context, target changes.Target) error {
	all, err := apps.Select(ctx, p.cluster, target.Namespace, labels.Everything())
	if kube.Permanent(err) != nil {
		// A plan that names its workloads needs no permission for the other kinds.
		all, err = apps.Select(ctx, p.cluster, target.Namespace, labels.Everything(), target.Kind)
	}
	var names []string
	for _, w := range all {
		names = append(names, w.Target.String())
	}
	var hint string
	if same := slices.IndexFunc(all, func(w *apps.Workload) bool { return w.Target.Name == target.Name }); same >= 0 {
		hint = nearest(target.String(), names[same:same+1])
	} else if hint = apps.ExistsElsewhere(ctx, p.cluster, p.spec.EachNamespace(), target); hint == "" {
		hint = nearest(target.String(), names)
	}
	p.Refuse("%s does not exist in namespace %s%s", target, target.Namespace, hint)
	return err
}

func nearest(word string, options []string) string {
	if len(options) == 0 {
		return "; check the namespace"
	}
	return "; " + strict.Hint(word, options)
}

// inNamespace runs the checks of one workload. If the tier has several namespaces, what they find says which it is about.
func (p *preview) inNamespace(namespace string, check func() error) error {
	if rollout.NamePrefix(p.spec, namespace) == "" {
		return kube.RefuseIfPermanent(&p.Preview, check())
	}
	earlier := rollout.Preview{Problems: p.Problems, Warnings: p.Warnings}
	p.Problems, p.Warnings = nil, nil
	err := kube.RefuseIfPermanent(&p.Preview, check())
	for _, problem := range p.Problems {
		earlier.Refuse("namespace %s: %s", namespace, problem)
	}
	for _, warning := range p.Warnings {
		earlier.Warn("namespace %s: %s", namespace, warning)
	}
	p.Problems, p.Warnings = earlier.Problems, earlier.Warnings
	return err
}
