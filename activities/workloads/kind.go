// Package workloads is the tier kind that rolls StatefulSets, Deployments and DaemonSets.
//
// Stagger drives a workload under OnDelete, or one that it has put under that: each of its pods is a unit. Any other workload is rolled by its own
// controller and is one unit. The other objects of a tier's manifests are its supporting objects.
//
// Begin with facts.go, which is what a survey reads, and decide in survey.go, which is what follows from that.
//
//   - Reading: tier.go, targets.go and manifests.go find the targets, read.go reads them, and findings.go gathers evidence.
//   - Deciding, with no cluster and no clock: due.go says what each workload is due, and flights.go follows the moves in
//     flight. pods.go and offers.go deal pods out to waves and offer their moves, as guards.go and budgets.go allow.
//     whole.go does that for a workload that is one unit, and support.go for the supporting objects. withhold.go says
//     when Kubernetes is kept from rolling a workload, and systems.go what a set that declares a replicated system adds.
//   - Acting: start.go writes to objects, stop.go stops pods, and cleanup.go lifts the restraints.
//   - The preflight is preview.go, with its refusals and warnings in advice.go and the other preview_*.go files.
package workloads

import (
	"context"
	"slices"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// Kind rolls workloads tiers. It satisfies activities.Kind.
type Kind struct {
	fleet  *kube.Fleet
	guards guard.Set
	// recounts lets only one eviction in each cluster recount the budget and act on it at a time.
	recounts clusterLocks
}

// New returns the tier kind.
func New(fleet *kube.Fleet, guards guard.Set) *Kind { return &Kind{fleet: fleet, guards: guards} }

// Targets names the workloads and the other objects of the manifests, and whatever the tier has changed before.
func (k *Kind) Targets(ctx context.Context, request rollout.Request) ([]string, error) {
	t, err := k.open(ctx, request, fresh)
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, object := range slices.Concat(t.workloads, t.supports) {
		keys = append(keys, object.Target.Key())
	}
	for _, target := range t.histories.Targets() {
		keys = append(keys, target.Key())
	}
	slices.Sort(keys)
	return slices.Compact(keys), nil
}

// Survey judges from the caches. A verdict that a stale cache could have caused is reached again from fresh ones.
func (k *Kind) Survey(ctx context.Context, request rollout.Request) (rollout.Survey, error) {
	t, s, err := k.survey(ctx, request, fromCaches)
	if err == nil && s.needsFreshRead {
		t, s, err = k.survey(ctx, request, fresh)
	}
	if err != nil {
		return rollout.Survey{}, err
	}
	return s.report(func(f *finding) *rollout.Failure { return t.explain(ctx, f) }), nil
}

// survey returns the tier as it was read, and what follows from that.
func (k *Kind) survey(ctx context.Context, request rollout.Request, reads freshness) (*tier, *survey, error) {
	t, err := k.open(ctx, request, reads)
	if err == nil && reads == fresh {
		err = t.refresh(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	s, err := t.survey(ctx)
	return t, s, err
}
