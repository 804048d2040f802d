package vitess

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

const (
	defaultMaxLag = 5 * time.Second
	// cooldownMargin covers the time from a promotion to the end of the buffering, and skew between clocks.
	cooldownMargin = 5 * time.Second
)

// tier is what one request asks for, with the plan's defaults. It is plain data.
type tier struct {
	rollout.Request
	// spec is the plan's. The guard makes one up from the pod that it is asked about.
	spec      plan.Vitess
	namespace string
}

func newTier(request rollout.Request, spec plan.Vitess) tier {
	return tier{Request: request, spec: spec, namespace: cmp.Or(spec.Namespace, "default")}
}

func (t tier) hasOperator() bool { return t.spec.VitessCluster != "" }

// gatesFirst reports whether the gates roll before the tablets. A rollback takes the opposite order to its rollout.
func (t tier) gatesFirst() bool { return (t.spec.Order == plan.GatesFirst) != t.Goal.Undo }

func (t tier) maxShards() int { return cmp.Or(t.spec.MaxParallelShards, 1) }

func (t tier) maxLag() time.Duration {
	return cmp.Or(time.Duration(t.spec.MaxReplicationLag), defaultMaxLag)
}

// cooldown returns the least time between two reparents of a shard, given the gates' own. A plan goes below that only on
// purpose: one that repeats the gates' value still gets the margin.
func (t tier) cooldown(ofGates time.Duration) time.Duration {
	planned := time.Duration(t.spec.BufferCooldown)
	shorterOnPurpose := planned > 0 && planned < ofGates
	if ofGates == 0 || shorterOnPurpose {
		return planned
	}
	return max(planned, ofGates+cooldownMargin)
}

// imagesOnly reports whether the plan sets nothing but images.
func (t tier) imagesOnly() bool { return t.spec.Patch == nil }

// expectedImages returns the images that the rollout waits for somebody else to set. A rollback waits for none.
func (t tier) expectedImages() (images plan.Images, expects bool) {
	if t.spec.Expect == nil || t.Goal.Undo {
		return nil, false
	}
	return t.spec.Expect.Images, true
}

func (t tier) skips(unit string) bool { return slices.Contains(t.Skip, unit) }

// clusterTarget is the VitessCluster.
func (t tier) clusterTarget() changes.Target {
	resource := operatorResource(clusters)
	return changes.Target{
		Group: resource.Group, Version: resource.Version, Resource: resource.Resource, Kind: "VitessCluster",
		Namespace: t.namespace, Name: t.spec.VitessCluster,
	}
}

// clusterSelector matches all that the operator has made for the VitessCluster.
func (t tier) clusterSelector() labels.Selector {
	return labels.SelectorFromValidatedSet(labels.Set{clusterLabel: t.spec.VitessCluster})
}
