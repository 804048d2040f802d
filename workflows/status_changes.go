package workflows

import (
	"reflect"
	"slices"

	"stagger.dev/stagger/rollout"
)

// changeStatuses lists what the present plan changes in some clusters. Clusters that get the same change share an entry.
func changeStatuses(run *planRun, clusters []*clusterRun) []rollout.ChangeStatus {
	const maxChanges, maxNamed = 100, 10
	var changes []rollout.ChangeStatus
	for _, cluster := range clusters {
		for _, tier := range cluster.Tiers {
			name := run.spec(tier).Name
			for _, change := range tier.Changes {
				at := slices.IndexFunc(changes, func(known rollout.ChangeStatus) bool {
					return known.Tier == name && reflect.DeepEqual(known.TargetChange, change)
				})
				switch {
				case at >= 0 && len(changes[at].Clusters) < maxNamed:
					changes[at].Clusters = append(changes[at].Clusters, cluster.name())
				case at >= 0:
					changes[at].MoreClusters++
				case len(changes) < maxChanges:
					changes = append(changes, rollout.ChangeStatus{Tier: name, Clusters: []string{cluster.name()}, TargetChange: change})
				}
			}
		}
	}
	return changes
}

// headline is the change in a few words, for a list of rollouts. It goes by the first cluster, so that it changes seldom.
func headline(run *planRun) string {
	const maxHeadline = 200
	changes := changeStatuses(run, first(run.Clusters, 1))
	for _, change := range changes {
		if len(change.Fields) > 0 && change.Fields[0].HasValues() {
			return rollout.Clip(change.Fields[0].Values(), maxHeadline)
		}
	}
	for _, change := range changes {
		if lines := change.Lines(); len(lines) > 0 {
			return rollout.Clip(lines[0], maxHeadline)
		}
	}
	return ""
}

// withLater adds what a later preflight has found to what is known of a tier. The later one leaves out the targets whose pods all
// have the change by then, so those keep their entries.
func withLater(known, later []rollout.TargetChange) []rollout.TargetChange {
	isFoundAgain := func(earlier rollout.TargetChange) bool {
		return slices.ContainsFunc(later, func(change rollout.TargetChange) bool {
			sharesATarget := slices.ContainsFunc(change.Targets, func(name string) bool { return slices.Contains(earlier.Targets, name) })
			return change.Namespace == earlier.Namespace && sharesATarget
		})
	}
	return append(slices.DeleteFunc(slices.Clone(known), isFoundAgain), later...)
}
