package apps

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// This file looks in other namespaces for a workload that a plan has not found. It only improves a refusal, so whatever
// keeps it from looking, such as a missing right, leaves the hint out.

// ExistsElsewhere returns the end of a refusal that says which namespaces beside the plan's own have a workload, or "".
func ExistsElsewhere(ctx context.Context, c *kube.Cluster, own []string, target changes.Target) string {
	byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", target.Name).String()}
	return pointTo("; it is in ", namespacesWith(ctx, c, byName, target.Kind), own)
}

// MatchesElsewhere is ExistsElsewhere for a selector, among workloads of the given kinds or with none of all three.
func MatchesElsewhere(ctx context.Context, c *kube.Cluster, own []string, selector string, kinds ...string) string {
	if len(kinds) == 0 {
		kinds = []string{StatefulSet, Deployment, DaemonSet}
	}
	return pointTo("; what it matches is in ", namespacesWith(ctx, c, metav1.ListOptions{LabelSelector: selector}, kinds...), own)
}

func pointTo(opening string, found, own []string) string {
	const maxNamed = 5
	others := slices.DeleteFunc(found, func(namespace string) bool { return slices.Contains(own, namespace) })
	switch len(others) {
	case 0:
		return ""
	case 1:
		return opening + "namespace " + others[0]
	}
	return opening + "the namespaces " + rollout.Enumerate(others, maxNamed)
}

// namespacesWith lists, by name, the namespaces that have a workload which the options select.
func namespacesWith(ctx context.Context, c *kube.Cluster, options metav1.ListOptions, kinds ...string) (namespaces []string) {
	const patience, enough = 5 * time.Second, 50
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	options.Limit = enough
	for _, kind := range kinds {
		resource := Target(kind, "", "").Resource
		// Asking first keeps a denied request out of the cluster's audit log.
		if missing, err := c.Missing(ctx, kube.Need{Verbs: "list", Resource: resource + ".apps"}); err != nil || len(missing) > 0 {
			continue
		}
		found, err := c.Dynamic.Resource(appsv1.SchemeGroupVersion.WithResource(resource)).List(ctx, options)
		if err != nil {
			continue
		}
		for _, workload := range found.Items {
			namespaces = append(namespaces, workload.GetNamespace())
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}
