package canary

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// Kind is the tier kind of workloads with strategy Canary.
type Kind struct{ fleet *kube.Fleet }

// New returns the tier kind.
func New(fleet *kube.Fleet) *Kind { return &Kind{fleet: fleet} }

// tier is one request, connected to its cluster.
type tier struct {
	rollout.Request
	cluster   *kube.Cluster
	namespace string
	// leaving puts the canary away and leaves the incumbent's template as it is, whatever the goal.
	leaving bool
}

func (k *Kind) connect(ctx context.Context, request rollout.Request) (*tier, error) {
	cluster, err := k.fleet.Connect(ctx, request.Cluster)
	namespace := request.Tier.Workloads.EachNamespace()[0]
	return &tier{Request: request, cluster: cluster, namespace: namespace}, err
}

func (t *tier) ledger() changes.Ledger { return changes.Open(t.cluster, t.Request) }

func (t *tier) skips(target changes.Target) bool { return slices.Contains(t.Skip, target.String()) }

// Targets names the Deployments and the route.
func (k *Kind) Targets(ctx context.Context, request rollout.Request) ([]string, error) {
	t, err := k.connect(ctx, request)
	if err != nil {
		return nil, err
	}
	targets, err := t.targets(ctx)
	if route := request.Tier.Workloads.HTTPRoute; route != "" {
		targets = append(targets, routeTarget(t.namespace, route))
	}
	keys := make([]string, len(targets))
	for i, target := range targets {
		keys[i] = target.Key()
	}
	return keys, err
}

// targets lists the workloads in the order in which they are taken. One that has had a canary stays among them, even if
// the selector no longer matches it.
func (t *tier) targets(ctx context.Context) ([]changes.Target, error) {
	targets, err := t.named(ctx)
	if err != nil {
		return nil, err
	}
	recorded, err := t.recorded(ctx)
	for _, target := range recorded {
		if !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	if t.Goal.Undo {
		slices.Reverse(targets)
	}
	return targets, err
}

// named lists the workloads that the plan names or selects. No contender is among them.
func (t *tier) named(ctx context.Context) ([]changes.Target, error) {
	var targets []changes.Target
	spec := t.Tier.Workloads
	for _, name := range spec.Names {
		targets = append(targets, apps.Named(t.namespace, name))
	}
	if spec.Selector == "" {
		return targets, nil
	}
	selector, err := labels.Parse(spec.Selector + ",!" + contenderLabel)
	if err != nil {
		return nil, rollout.Fail("", "the selector %q is not valid: %v", spec.Selector, err)
	}
	selected, err := apps.Select(ctx, t.cluster, t.namespace, selector, apps.Deployment)
	for _, workload := range selected {
		targets = append(targets, workload.Target)
	}
	return targets, err
}

func (t *tier) matchesNothing() *rollout.Failure {
	return rollout.Fail("", "the selector %q matches no Deployment in namespace %s", t.Tier.Workloads.Selector, t.namespace)
}
