// Package workloads is the tier kind that rolls StatefulSets, Deployments and DaemonSets.
//
// Stagger drives a workload under OnDelete: each of its pods is a unit. Any other workload is rolled by its own
// controller and is one unit. A survey first works out what each workload is due (goal.go), then reports on the moves in
// flight (flights.go), and then deals the units out to waves and offers moves (driven.go, whole.go).
package workloads

import (
	"context"
	"slices"
	"sync"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// Kind rolls workloads tiers. It satisfies activities.Kind.
type Kind struct {
	fleet  *kube.Fleet
	guards guard.Set
	// recounting has a *sync.Mutex for each cluster's identity. It is held from a recount of the budget until the eviction.
	recounting sync.Map
}

// New returns the tier kind.
func New(fleet *kube.Fleet, guards guard.Set) *Kind { return &Kind{fleet: fleet, guards: guards} }

// Targets names the workloads and the other objects of the manifests, and whatever the tier has changed before.
func (k *Kind) Targets(ctx context.Context, request rollout.Request) ([]string, error) {
	t, err := k.open(ctx, request, true)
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
	s, err := k.survey(ctx, request, false)
	if err == nil && s.doubtful {
		s, err = k.survey(ctx, request, true)
	}
	if err != nil {
		return rollout.Survey{}, err
	}
	return s.report(ctx), nil
}

// Cleanup lets the guards finish their work, since the tier itself marks no object. It lists what carries the change.
func (k *Kind) Cleanup(ctx context.Context, request rollout.Request) (rollout.Leftovers, error) {
	var leftovers rollout.Leftovers
	cluster, err := k.fleet.Connect(ctx, request.Cluster)
	if err != nil {
		return leftovers, err
	}
	if leftovers.Left, err = k.guards.Cleanup(ctx, request); err != nil {
		return leftovers, err
	}
	histories, err := changes.Open(cluster, request).Read(ctx)
	if err != nil {
		return leftovers, err
	}
	for _, target := range histories.Targets() {
		history := histories.Of(target)
		switch {
		case len(history.NotUndone()) > 0:
			leftovers.Changed = append(leftovers.Changed, target.String())
		case history.Spared():
			leftovers.Left = append(leftovers.Left, target.String()+" was created by the rollout and may hold data; delete it if it is not needed")
		}
	}
	return leftovers, nil
}
