package display

import (
	"fmt"
	"slices"

	"stagger.dev/stagger/rollout"
)

const (
	// restingLimit is the number of clusters above which those at rest are always counted, and the tiers summed up.
	restingLimit = 8
	// activeLimit is the most clusters at work that are drawn. The status has no waves or moves for more.
	activeLimit = 10
)

// A group is how the clusters that are counted together are described: "3 clusters not begun".
type group string

const (
	groupDone    group = "done"
	groupPartial group = "part of the way"
	groupUndone  group = "undone"
	groupSkipped group = "skipped"
	groupUnbegun group = "not begun"
	groupWaiting group = "also waiting"
	groupAtWork  group = "also at work"
)

// clusterGroups has the names of the clusters that are not drawn.
type clusterGroups map[group][]string

func (c clusterGroups) add(to group, cluster rollout.ClusterStatus) {
	c[to] = append(c[to], rollout.Plain(cluster.Name))
}

func (c clusterGroups) rows() []row {
	var rows []row
	for _, group := range []group{groupDone, groupPartial, groupUndone, groupSkipped, groupUnbegun, groupWaiting, groupAtWork} {
		if names := c[group]; len(names) > 0 {
			note := fmt.Sprintf("%s %s: %s", rollout.Count(len(names), "cluster"), group, faint.of(rollout.Enumerate(names, 3)))
			rows = append(rows, row{note: note})
		}
	}
	return rows
}

// isAtWork reports whether a cluster has an active tier, and is not skipped. Any other cluster is at rest.
func isAtWork(cluster rollout.ClusterStatus) bool {
	return !cluster.Skipped && slices.ContainsFunc(cluster.Tiers, func(tier rollout.TierStatus) bool { return tier.Phase == rollout.Active })
}

// restingGroup sums up a cluster at rest.
func restingGroup(cluster rollout.ClusterStatus) group {
	phases := map[rollout.Phase]int{}
	for _, tier := range cluster.Tiers {
		phases[tier.Phase]++
	}
	switch {
	case cluster.Skipped:
		return groupSkipped
	case phases[rollout.Done] == len(cluster.Tiers):
		return groupDone
	case phases[rollout.Done]+phases[rollout.Partial] > 0:
		return groupPartial
	case phases[rollout.Undone] > 0:
		return groupUndone
	}
	return groupUnbegun
}

// activeGroup sums up a cluster at work for which there is no room.
func activeGroup(cluster rollout.ClusterStatus) group {
	if slices.ContainsFunc(cluster.Tiers, func(tier rollout.TierStatus) bool { return tier.WaitsFor != "" }) {
		return groupWaiting
	}
	return groupAtWork
}

// totals sums each tier up over a large fleet. A rollback has none, since its tiers count toward two goals.
func totals(status rollout.Status) []row {
	if len(status.Clusters) <= restingLimit || status.State == rollout.RollingBack {
		return nil
	}
	var rows []row
	for _, cluster := range status.Clusters {
		for _, tier := range cluster.Tiers {
			if tier.Phase == rollout.Undone {
				return nil
			}
			if cluster.Skipped {
				continue
			}
			label := "All " + rollout.Plain(tier.Name)
			i := slices.IndexFunc(rows, func(r row) bool { return r.label == label })
			if i < 0 {
				i = len(rows)
				rows = append(rows, row{label: label})
			}
			rows[i].done += tier.Done
			rows[i].units += tier.Units
		}
	}
	return rows
}
