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
		{resting: true, waves: 12, moves: math.MaxInt, active: activeLimit},
		{resting: true, waves: 5, moves: 4, active: activeLimit},
		{waves: 12, moves: math.MaxInt, active: activeLimit},
		{waves: 5, moves: 4, active: activeLimit},
		{waves: 3, moves: 2, active: activeLimit},
		{moves: 1, active: activeLimit},
	}
	for active := activeLimit; active > 0; active-- {
		levels = append(levels, detail{active: active})
	}
	return levels
}

// clustersWithin draws the clusters in the fullest detail that fits into some lines, or else in the least.
func clustersWithin(status rollout.Status, width, lines int) (body page) {
	for _, level := range details() {
		body = level.clusters(status, width)
		if len(body) <= lines {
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

// clusters draws each cluster, or counts it in a group if this level of detail has no room for it.
func (d detail) clusters(status rollout.Status, width int) page {
	hasRoomForResting := d.resting && len(status.Clusters) <= restingLimit
	drawsResting := hasRoomForResting || len(status.Clusters) == 1
	var rows []row
	counted := clusterGroups{}
	active := 0
	for _, cluster := range status.Clusters {
		switch {
		case isAtWork(cluster) && active == d.active:
			counted.add(activeGroup(cluster), cluster)
		case isAtWork(cluster):
			rows = append(rows, d.cluster(cluster)...)
			active++
		case drawsResting:
			rows = append(rows, d.cluster(cluster)...)
		default:
			counted.add(restingGroup(cluster), cluster)
		}
	}
	return draw(slices.Concat(totals(status), counted.rows(), rows), width)
}

// cluster draws the tiers of one cluster: under its name, or if no waves are drawn, each with the name in front.
func (d detail) cluster(cluster rollout.ClusterStatus) []row {
	name := rollout.Plain(cluster.Name)
	if cluster.Skipped {
		name += " (skipped)"
	}
	var rows []row
	prefix := name + "/"
	if d.waves > 0 {
		rows = []row{{note: strong.of(name)}}
		prefix = ""
	}
	for _, tier := range cluster.Tiers {
		active := tier.Phase == rollout.Active
		if active || d.resting || !isAtWork(cluster) {
			rows = append(rows, row{label: tierSymbol(tier) + " " + prefix + tierName(tier), done: tier.Done, units: tier.Units})
		}
		if active {
			rows = append(rows, d.inside(tier)...)
		}
	}
	return rows
}

func tierName(tier rollout.TierStatus) string {
	if tier.Irreversible {
		return rollout.Plain(tier.Name) + " " + caution.of("(irreversible)")
	}
	return rollout.Plain(tier.Name)
}

// inside draws the waves around the one being worked on, and the moves in flight.
func (d detail) inside(tier rollout.TierStatus) []row {
	var rows []row
	if d.waves > 0 {
		rows = waveRows(tier, d.waves)
	}
	if d.moves > 0 {
		for _, wait := range tierWaits(tier, d.moves) {
			rows = append(rows, row{note: "    " + busy.of("›") + " " + wait})
		}
	}
	return rows
}

// waveRows draws up to limit waves, with the current one in the middle, and counts the others.
func waveRows(tier rollout.TierStatus, limit int) []row {
	current := slices.IndexFunc(tier.Waves, func(wave rollout.WaveStatus) bool { return wave.Name == tier.Wave })
	first := max(0, min(current-limit/2, len(tier.Waves)-limit))
	end := min(first+limit, len(tier.Waves))
	var rows []row
	if first > 0 {
		rows = append(rows, row{note: "    " + faint.of(rollout.Count(first, "earlier wave"))})
	}
	for _, wave := range tier.Waves[first:end] {
		rows = append(rows, row{label: "    " + rollout.Plain(wave.Name), done: wave.Done, units: wave.Units})
	}
	if end < len(tier.Waves) {
		rows = append(rows, row{note: "    " + faint.of(rollout.Count(len(tier.Waves)-end, "later wave"))})
	}
	return rows
}

// draw aligns the bars, which shrink before the labels do.
func draw(rows []row, width int) page {
	const longestBar, shortestBar = 30, 5
	if width <= 0 {
		width = 100
	}
	var labelWidth, countWidth int
	for _, r := range rows {
		labelWidth = max(labelWidth, ansi.StringWidth(r.label))
		countWidth = max(countWidth, len(r.count()))
	}
	const spaces = 3
	room := width - countWidth - spaces
	labelWidth = max(8, min(labelWidth, room-shortestBar))
	barWidth := max(0, min(longestBar, room-labelWidth))
	var lines page
	for _, r := range rows {
		if r.label == "" {
			lines.add("%s", r.note)
			continue
		}
		lines.add("%s  %s %s", pad(ansi.Truncate(r.label, labelWidth, "…"), labelWidth), r.bar(barWidth), r.count())
	}
	return lines
}

func (r row) count() string { return fmt.Sprintf("%d/%d", r.done, r.units) }

// bar draws how much is done. It rounds down, so that only what is finished looks it.
func (r row) bar(length int) string {
	filled := 0
	if r.units > 0 {
		filled = length * max(0, min(r.done, r.units)) / r.units
	}
	colour := busy
	if filled == length {
		colour = good
	}
	return colour.of(strings.Repeat("█", filled)) + faint.of(strings.Repeat("░", length-filled))
}
