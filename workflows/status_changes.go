package workflows

import (
	"cmp"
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
					return known.Tier == name && known.Equal(change)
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
	const maxNamed, maxHeadline = 2, 300
	var phrases []string
	for _, change := range changeStatuses(run, first(run.Clusters, 1)) {
		phrase := cmp.Or(change.Lines()...)
		if len(change.Fields) > 0 && change.Fields[0].HasValues() {
			phrase = change.Fields[0].Values()
		}
		if phrase != "" && !slices.Contains(phrases, phrase) {
			phrases = append(phrases, phrase)
		}
	}
	return rollout.Clip(rollout.Enumerate(phrases, maxNamed), maxHeadline)
}

// keptOf returns what the checkpoint keeps of a tier's changes. A large fleet keeps few, since each cluster has its own copy.
func (p *planRun) keptOf(changes []rollout.TargetChange) []rollout.TargetChange {
	const maxGroups, maxTargets = 3, 5
	if len(p.Clusters) <= maxDetailedClusters {
		return changes
	}
	return rollout.Abridged(changes, maxGroups, maxTargets)
}

// withLater adds what a later preflight has found to what is known of a tier. The later one leaves out the targets whose pods all
// have the change by then, so those keep their entries.
func withLater(known, later []rollout.TargetChange) (changes []rollout.TargetChange) {
	for _, earlier := range known {
		earlier.Targets = where(earlier.Targets, func(name string) bool {
			return !slices.ContainsFunc(later, func(change rollout.TargetChange) bool {
				return change.Namespace == earlier.Namespace && slices.Contains(change.Targets, name)
			})
		})
		if len(earlier.Targets) > 0 {
			changes = append(changes, earlier)
		}
	}
	return append(changes, later...)
}
