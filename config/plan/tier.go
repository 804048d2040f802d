package plan

import "time"

// Tier is one thing to roll in a cluster.
type Tier struct {
	// Name is unique among the tiers.
	Name string `json:"name"`
	// Clusters narrows the tier to these of the clusters reached, by name or label selector.
	Clusters []string `json:"clusters,omitempty"`
	// Irreversible makes a rollback stop short of this tier.
	Irreversible bool `json:"irreversible,omitempty"`
	// ProgressTimeout is the time allowed for one unit.
	ProgressTimeout Duration `json:"progressTimeout,omitempty"`

	// The tier kinds follow. Each is a Spec, and exactly one is set.

	Workloads *Workloads `json:"workloads,omitempty"`
	NodePools *NodePools `json:"nodePools,omitempty"`
	Vitess    *Vitess    `json:"vitess,omitempty"`

	// Before holds the tier back in each cluster.
	Before []Hold `json:"before,omitempty"`
	// During has checks that run while the tier rolls.
	During []Hold `json:"during,omitempty"`
	// BetweenUnits holds the next units back once those in flight are done.
	BetweenUnits []Hold `json:"betweenUnits,omitempty"`
	// AfterFirstWave holds the second wave back.
	AfterFirstWave []Hold `json:"afterFirstWave,omitempty"`
	// BetweenWaves holds each wave after the first back.
	BetweenWaves []Hold `json:"betweenWaves,omitempty"`
	// After holds the next tier back.
	After []Hold `json:"after,omitempty"`
}

// Kind reports what the tier rolls. It is empty for a kind that this version doesn't know.
func (t Tier) Kind() Kind { return t.Spec().Kind() }

// Traits tells the engine how to treat the tier.
func (t Tier) Traits() Traits { return t.Spec().Traits() }

// Timeout is the time allowed for one unit, with the default filled in.
func (t Tier) Timeout() time.Duration {
	if t.ProgressTimeout > 0 {
		return time.Duration(t.ProgressTimeout)
	}
	return t.Traits().UnitTimeout
}

// Lean returns the tier without its manifests, which are too large to send with every activity.
func (t Tier) Lean() Tier {
	if t.Workloads != nil {
		workloads := *t.Workloads
		workloads.Manifests = nil
		t.Workloads = &workloads
	}
	return t
}

// Order is how the units of a tier are grouped into waves.
type Order string

// The orders. The empty value means AvailabilityZone.
const (
	AvailabilityZone Order = "AvailabilityZone"
	Sequential       Order = "Sequential"
	Parallel         Order = "Parallel"
)

// Values lists the valid spellings.
func (Order) Values() []string {
	return []string{string(AvailabilityZone), string(Sequential), string(Parallel)}
}

// DefaultZoneLabel is the node label that gives a unit's zone unless the tier names another.
const DefaultZoneLabel = "topology.kubernetes.io/zone"
