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
	// active is the limit for clusters at work. The others are counted.
	active int
}

// details lists the levels of detail, fullest first.
func details() []detail {
	levels := []detail{
		{true, 12, math.MaxInt, activeLimit}, {true, 5, 4, activeLimit},
		{false, 12, math.MaxInt, activeLimit}, {false, 5, 4, activeLimit}, {false, 3, 2, activeLimit}, {false, 0, 1, activeLimit},
	}
	for active := activeLimit; active > 0; active-- {
		levels = append(levels, detail{active: active})
	}
	return levels
}

// clustersWithin draws the clusters in the fullest detail that fits into some lines, or else in the least.
func clustersWithin(status rollout.Status, width, lines int) (body page) {
	for _, level := range details() {
		if body = level.clusters(status, width); len(body) <= lines {
			break
		}
	}
	return body
}

// row is a line with a bar, or else a note.
type row struct {
	label       string
	done, units int
	note        string
}

func (d detail) clusters(status rollout.Status, width int) page {
	var rows []row
	counted, active := census{}, 0
	for _, cluster := range status.Clusters {
		switch standing := standingOf(cluster); {
		case standing == "" && active == d.active:
			counted.add(crowdedOut(cluster), cluster)
		case standing == "":
			rows, active = append(rows, d.cluster(cluster)...), active+1
		case len(status.Clusters) > 1 && (!d.resting || len(status.Clusters) > restingLimit):
			counted.add(standing, cluster)
		default:
			rows = append(rows, d.cluster(cluster)...)
		}
	}
	return draw(slices.Concat(totals(status), counted.rows(), rows), width)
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
