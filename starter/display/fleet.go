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

// census has the names of the clusters that are not drawn, by how they stand.
type census map[string][]string

func (c census) add(standing string, cluster rollout.ClusterStatus) {
	c[standing] = append(c[standing], rollout.Plain(cluster.Name))
}

func (c census) rows() []row {
	var rows []row
	for _, standing := range []string{"done", "part of the way", "undone", "skipped", "not begun", "also waiting", "also at work"} {
		if names := c[standing]; len(names) > 0 {
			rows = append(rows, row{note: fmt.Sprintf("%s %s: %s", rollout.Count(len(names), "cluster"), standing, faint.of(rollout.Enumerate(names, 3)))})
		}
	}
	return rows
}

// standingOf sums up a cluster at rest. It is empty for one with an active tier.
func standingOf(cluster rollout.ClusterStatus) string {
	phases := map[rollout.Phase]int{}
	for _, tier := range cluster.Tiers {
		phases[tier.Phase]++
	}
	switch {
	case cluster.Skipped:
		return "skipped"
	case phases[rollout.Active] > 0:
		return ""
	case phases[rollout.Done] == len(cluster.Tiers):
		return "done"
	case phases[rollout.Done]+phases[rollout.Partial] > 0:
		return "part of the way"
	case phases[rollout.Undone] > 0:
		return "undone"
	}
	return "not begun"
}

// crowdedOut sums up a cluster at work for which there is no room.
func crowdedOut(cluster rollout.ClusterStatus) string {
	if slices.ContainsFunc(cluster.Tiers, func(tier rollout.TierStatus) bool { return tier.WaitsFor != "" }) {
		return "also waiting"
	}
	return "also at work"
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
				i, rows = len(rows), append(rows, row{label: label})
			}
			rows[i].done += tier.Done
			rows[i].units += tier.Units
		}
	}
	return rows
}
