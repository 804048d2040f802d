package workloads

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// This file finds the workloads that a tier asks for by names, selector or all, in each of its namespaces.

// named returns the workloads that the plan names, namespace by namespace. They need not exist.
func (t *task) named() (targets []changes.Target) {
	for _, namespace := range t.spec.EachNamespace() {
		for _, name := range t.spec.Names {
			targets = append(targets, apps.Named(namespace, name))
		}
	}
	return targets
}

// selected returns the workloads that the selector or all takes, namespace by namespace.
func (t *tier) selected(ctx context.Context) (selected []*apps.Workload, _ error) {
	for _, namespace := range t.spec.EachNamespace() {
		found, err := t.selectedIn(ctx, namespace)
		if err != nil {
			return nil, err
		}
		selected = append(selected, found...)
	}
	return selected, nil
}

// selectedIn returns the workloads of one namespace that the selector or all takes, by name.
func (t *tier) selectedIn(ctx context.Context, namespace string) ([]*apps.Workload, error) {
	if !t.spec.Searches() {
		return nil, nil
	}
	selector, err := labels.Parse(t.spec.Selector)
	if err != nil {
		return nil, rollout.Fail("", "the selector %q is not valid: %v", t.spec.Selector, err)
	}
	selected, err := apps.Select(ctx, t.cluster, namespace, selector)
	if t.spec.All {
		selected = slices.DeleteFunc(selected, func(w *apps.Workload) bool { return whyLeftOut(w) != "" })
	}
	slices.SortStableFunc(selected, func(a, b *apps.Workload) int { return cmp.Compare(a.Target.Name, b.Target.Name) })
	return selected, err
}

// whyLeftOut says why all doesn't take a workload, or returns "". An operator would undo the change, or roll its database
// in an order of its own at the same time.
func whyLeftOut(w *apps.Workload) string {
	switch operator := kube.OperatorOf(w.Object); {
	case w.Object.GetLabels()[apps.ContenderLabel] != "":
		return "the canary of a rollout"
	case operator != "":
		return "owned by " + operator
	case w.Object.GetDeletionTimestamp() != nil:
		return "being deleted"
	}
	return ""
}

// findsNothing words that the selector or all takes no workload in some namespaces.
func (t *task) findsNothing(namespaces ...string) string {
	const maxNamespaces = 5
	where := rollout.Enumerate(namespaces, maxNamespaces)
	if t.spec.All {
		return "all finds no workload to roll in namespace " + where
	}
	return fmt.Sprintf("the selector %q matches no workload in namespace %s", t.spec.Selector, where)
}
