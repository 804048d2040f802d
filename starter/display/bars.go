package display

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"stagger.dev/stagger/rollout"
)

// detail is how much of a status is drawn.
type detail struct {
	// resting draws clusters and tiers in which nothing goes on. Without it such clusters are counted.
	resting bool
	// waves and moves are limits for each active tier.
	waves, moves int
}

// details lists the levels of detail, fullest first.
func details() []detail {
	return []detail{{true, 12, math.MaxInt}, {true, 5, 4}, {false, 12, math.MaxInt}, {false, 5, 4}, {false, 3, 2}, {false, 0, 1}, {false, 0, 0}}
}

// restingLimit is the number of clusters above which those at rest are always counted.
const restingLimit = 8

// row is a line with a bar, or else a note.
type row struct {
	label       string
	done, units int
	note        string
}

func (d detail) clusters(status rollout.Status, width int) page {
	var rows []row
	resting := map[string][]string{}
	for _, cluster := range status.Clusters {
		standing := standingOf(cluster)
		if standing != "" && len(status.Clusters) > 1 && (!d.resting || len(status.Clusters) > restingLimit) {
			resting[standing] = append(resting[standing], rollout.Plain(cluster.Name))
			continue
		}
		rows = append(rows, d.cluster(cluster)...)
	}
	var counts []row
	for _, standing := range []string{"done", "part of the way", "undone", "skipped", "not begun"} {
		if names := resting[standing]; len(names) > 0 {
			counts = append(counts, row{note: fmt.Sprintf("%s %s: %s", rollout.Count(len(names), "cluster"), standing, faint.of(rollout.Enumerate(names, 3)))})
		}
	}
	return draw(append(counts, rows...), width)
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

func (d detail) cluster(cluster rollout.ClusterStatus) []row {
	name := rollout.Plain(cluster.Name)
	if cluster.Skipped {
		name += " (skipped)"
	}
	var rows []row
	prefix := name + "/"
	if d.waves > 0 {
		rows, prefix = []row{{note: strong.of(name)}}, ""
	}
	for _, tier := range cluster.Tiers {
		active := tier.Phase == rollout.Active
		if active || d.resting || standingOf(cluster) != "" {
			rows = append(rows, row{label: mark(tier.Phase) + " " + prefix + rollout.Plain(tier.Name), done: tier.Done, units: tier.Units})
		}
		if active {
			rows = append(rows, d.inside(tier)...)
		}
	}
	return rows
}

// inside draws the waves around the one being worked on, and the moves in flight.
func (d detail) inside(tier rollout.TierStatus) []row {
	var rows []row
	if d.waves > 0 {
		current := slices.IndexFunc(tier.Waves, func(wave rollout.WaveStatus) bool { return wave.Name == tier.Wave })
		first := max(0, min(current-d.waves/2, len(tier.Waves)-d.waves))
		end := min(first+d.waves, len(tier.Waves))
		if first > 0 {
			rows = append(rows, row{note: "    " + faint.of(rollout.Count(first, "earlier wave"))})
		}
		for _, wave := range tier.Waves[first:end] {
			rows = append(rows, row{label: "    " + rollout.Plain(wave.Name), done: wave.Done, units: wave.Units})
		}
		if end < len(tier.Waves) {
			rows = append(rows, row{note: "    " + faint.of(rollout.Count(len(tier.Waves)-end, "later wave"))})
		}
	}
	if d.moves > 0 {
		for _, wait := range tierWaits(tier, d.moves) {
			rows = append(rows, row{note: "    " + busy.of("›") + " " + wait})
		}
	}
	return rows
}

// draw aligns the bars, which shrink before the labels do.
func draw(rows []row, width int) page {
	const longestBar, shortestBar = 30, 5
	if width <= 0 {
		width = 100
	}
	var labels, counts int
	for _, r := range rows {
		labels, counts = max(labels, ansi.StringWidth(r.label)), max(counts, len(r.count()))
	}
	labels = max(8, min(labels, width-counts-shortestBar-3))
	length := max(0, min(longestBar, width-labels-counts-3))
	var lines page
	for _, r := range rows {
		if r.label == "" {
			lines.add("%s", r.note)
			continue
		}
		lines.add("%s  %s %s", pad(ansi.Truncate(r.label, labels, "…"), labels), r.bar(length), r.count())
	}
	return lines
}

func (r row) count() string { return fmt.Sprintf("%d/%d", r.done, r.units) }

// bar rounds down, so that only what is finished looks it.
func (r row) bar(length int) string {
	filled, colour := 0, busy
	if r.units > 0 {
		filled = length * max(0, min(r.done, r.units)) / r.units
	}
	if filled == length {
		colour = good
	}
	return colour.of(strings.Repeat("█", filled)) + faint.of(strings.Repeat("░", length-filled))
}
