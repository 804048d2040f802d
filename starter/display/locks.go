package display

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"stagger.dev/stagger/activities/locks"
	"stagger.dev/stagger/rollout"
)

// ClusterLocks is the locks and the freeze of a named cluster.
type ClusterLocks struct {
	Cluster string `json:"cluster"`
	locks.Listing
}

// Locks lists freezes, and then a row for each holder of a lock.
func Locks(clusters []ClusterLocks, now time.Time) string {
	var lines page
	var names []string
	rows := [][]string{{"CLUSTER", "LOCK", "ROLLOUT", "INSTALLATION", "AGE"}}
	for _, cluster := range clusters {
		name := rollout.Plain(cluster.Cluster)
		names = append(names, name)
		if freeze := cluster.Freeze; freeze != nil {
			lines.add("%s: %s for %s, %s", name, caution.of("frozen"), roughly(now.Sub(freeze.Since)), Freeze(*freeze))
		}
		for _, lock := range cluster.Locks {
			for _, holder := range lock.Holders {
				age := roughly(now.Sub(lock.Since))
				rows = append(rows, []string{name, LockName(lock), rollout.Plain(holder.Rollout), rollout.Plain(holder.Installation), age})
			}
		}
	}
	if len(rows) == 1 {
		lines.add("No locks in %s.", rollout.Enumerate(names, 5))
		return lines.String()
	}
	return slices.Concat(lines, table(rows), holders(clusters)).String()
}

// holders says, for each rollout whose runner is known, who that is and what to type.
func holders(clusters []ClusterLocks) page {
	var lines page
	for _, cluster := range clusters {
		for _, lock := range cluster.Locks {
			if !lock.Runner.Known() {
				continue
			}
			name := lock.Holders[0].Rollout
			who := cmp.Or(lock.Runner.WithReason(), "a Temporal service")
			if line := rollout.Plain(name + " is run by " + who + "; " + locks.Advice(name, lock.Runner) + "."); !slices.Contains(lines, line) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// Elsewhere describes the holders of some targets' locks, to somebody whose Temporal doesn't have them open. It is plain text, and
// empty if there are none.
func Elsewhere(cluster ClusterLocks, now time.Time) string {
	held := map[locks.Holder][]locks.Lock{}
	var order []locks.Holder
	for _, lock := range cluster.Locks {
		holder := lock.Holders[0]
		if held[holder] == nil {
			order = append(order, holder)
		}
		held[holder] = append(held[holder], lock)
	}
	var lines page
	for _, holder := range order {
		oldest := slices.MinFunc(held[holder], func(a, b locks.Lock) int { return a.Since.Compare(b.Since) })
		var targets []string
		for _, lock := range held[holder] {
			targets = append(targets, lock.Target)
		}
		title := fmt.Sprintf("%s is not open here, but has held locks in cluster %s for %s:", holder.Rollout, cluster.Cluster, roughly(now.Sub(oldest.Since)))
		lines.section(rollout.Plain(title), slices.Concat(rollout.Authors{StartedBy: oldest.Runner}.Lines(), []string{
			"Locks " + rollout.Enumerate(targets, 5),
			"Its status is with the Temporal or the state folder that runs it, installation " + holder.Installation + ".",
			"`stagger rollback " + rollout.ShellWord(holder.Rollout) + " --dry-run` reads its record here; " + locks.Advice(holder.Rollout, oldest.Runner) + ".",
		}))
	}
	return lines.String()
}

// LockName says what a lock is for.
func LockName(lock locks.Lock) string {
	if lock.Kind == locks.Disruption {
		return rollout.Plain("disruption (" + strings.ToLower(string(lock.Mode)) + ")")
	}
	return rollout.Plain(lock.Target)
}

// Freeze says who set a freeze and why: "by oncall (incident), except for hotfix".
func Freeze(freeze locks.Freeze) string {
	text := "by " + cmp.Or(freeze.By, "somebody")
	if freeze.Reason != "" {
		text += " (" + freeze.Reason + ")"
	}
	if len(freeze.Except) > 0 {
		text += ", except for " + strings.Join(freeze.Except, ", ")
	}
	return rollout.Plain(text)
}
