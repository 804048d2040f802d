package pool

import (
	"context"
	"slices"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/fitness"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// A Scope is one pool of a request, with what a provider needs to reach it.
type Scope struct {
	Request rollout.Request
	Cluster *kube.Cluster
	Pool    plan.Pool
	Nodes   Nodes
}

// A Baseline is a group as the rollout found it.
type Baseline struct {
	UID string `json:"uid,omitempty"`
	// Outdated and Current are sorted IDs of members.
	Outdated []string       `json:"outdated,omitempty"`
	Current  []string       `json:"current,omitempty"`
	Earlier  rollout.Opaque `json:"earlier,omitempty"`
	// Standard is what new nodes are held to, and Zones counts the outdated members by zone. A baseline of format 1 may lack both.
	Standard *fitness.Standard `json:"standard,omitempty"`
	Zones    map[string]int    `json:"zones,omitempty"`
}

// Has reports whether the member was there before the rollout.
func (b *Baseline) Has(member string) bool {
	_, current := slices.BinarySearch(b.Current, member)
	return current || b.WasOutdated(member)
}

// WasOutdated reports whether the member is one that the rollout set out to replace.
func (b *Baseline) WasOutdated(member string) bool {
	_, outdated := slices.BinarySearch(b.Outdated, member)
	return outdated
}

// Baseline returns a group's entry in the rollback record, or nil. It is shared, so never change it.
func (s Scope) Baseline(ctx context.Context, group string) (*Baseline, error) {
	baseline, _, err := s.baselines().Get(ctx, s.key(group))
	return baseline, err
}

// Record stores a group's baseline, unless it has one.
func (s Scope) Record(ctx context.Context, group string, baseline Baseline) error {
	slices.Sort(baseline.Outdated)
	slices.Sort(baseline.Current)
	_, err := s.baselines().Put(ctx, s.key(group), &baseline)
	return err
}

func (s Scope) baselines() kube.Entries[*Baseline] {
	return kube.EntriesOf[*Baseline](s.Cluster.Record(s.Request.Owner))
}

// key names a group's baseline in the record. It includes the node action, so that a plan which replaces this one with
// another action visits every node again.
func (s Scope) key(group string) string {
	key := s.Request.Tier.Name + "/" + group
	if s.Pool.InPlace != nil {
		key += "/" + s.Pool.InPlace.Action
	}
	return key
}
