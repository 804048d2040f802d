package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stagger.dev/stagger/rollout"
)

// detailedClusters picks those that the details show. They are written anew in nearly every workflow task, so their cost
// must not grow with the fleet.
func detailedClusters(run *planRun) []*clusterRun {
	if len(run.Clusters) <= maxDetailedClusters {
		return run.Clusters
	}
	active := func(tier *tierRun) bool { return tier.Phase == rollout.Active }
	return first(run.clustersWhere(func(cluster *clusterRun) bool {
		return slices.ContainsFunc(cluster.Tiers, active) || slices.ContainsFunc(cluster.Former, active)
	}), maxDetailedClusters)
}

// details is the Markdown that the web UI shows as a rollout's current details. hidden counts the clusters that the status
// leaves out.
func details(status rollout.Status, hidden int) string {
	const maxRows = 40
	var rows, moves []string
	for _, cluster := range status.Clusters {
		if len(rows) >= maxRows {
			hidden++
			continue
		}
		for _, tier := range cluster.Tiers {
			rows = append(rows, tierRows(cluster.Name, tier)...)
			moves = append(moves, waits(tier)...)
		}
	}
	var awaited, failures, events []string
	for _, hold := range status.Holds {
		awaited = append(awaited, hold.WaitsFor+holdLocation(hold))
	}
	for _, failure := range status.Failures {
		failures = append(failures, locate(failure))
	}
	for _, event := range latest(status.Events, 8) {
		events = append(events, event.At.UTC().Format("15:04:05 UTC ")+event.Text)
	}

	page := fmt.Sprintf("**%s**: %s\n", status.State, rollout.Markdown(status.Reason))
	if len(rows) > 0 {
		page += "\n| Cluster | Tier | Wave | Progress | Units |\n| :-- | :-- | :-- | :-- | :-- |\n" + strings.Join(rows, "")
	}
	if hidden > 0 {
		page += fmt.Sprintf("\nNot shown: %s.\n", rollout.Count(hidden, "cluster"))
	}
	return page + section("Failures", failures) + section("Waiting for", awaited) + section("In flight", moves) +
		nextSection(status.Next) + section("Warnings", status.Warnings) + section("Latest", events)
}

// tierDetails is the same for a Tier workflow.
func tierDetails(tier rollout.TierStatus) string {
	return fmt.Sprintf("**%s**: %s %d of %d\n", rollout.Markdown(tier.Name), progressBar(tier.Done, tier.Units), tier.Done, tier.Units) +
		section("In flight", waits(tier))
}

// tierRows is a row for the tier and, while it is active, one for each wave or only for the current one of many.
func tierRows(cluster string, tier rollout.TierStatus) []string {
	const maxWaves = 8
	row := func(cluster, name, wave string, done, units int) string {
		cells := []string{rollout.Markdown(cluster), name, rollout.Markdown(wave), progressBar(done, units), fmt.Sprintf("%d of %d", done, units)}
		// The web UI gives cells no padding.
		return "| " + strings.Join(cells, "\u2003 | ") + " |\n"
	}
	name := fmt.Sprintf("**%s** (%s)", rollout.Markdown(tier.Name), tier.Phase)
	rows := []string{row(cluster, name, "", tier.Done, tier.Units)}
	if tier.Phase != rollout.Active || len(tier.Waves) < 2 {
		return rows
	}
	for _, wave := range tier.Waves {
		if len(tier.Waves) <= maxWaves || wave.Name == tier.Wave {
			rows = append(rows, row("", "", wave.Name, wave.Done, wave.Units))
		}
	}
	return rows
}

// waits says what a tier and its moves in flight wait for.
func waits(tier rollout.TierStatus) []string {
	var lines []string
	for _, move := range tier.InFlight {
		lines = append(lines, move.Summary+": waits for "+cmp.Or(move.WaitsFor, "the first sign of it"))
	}
	if tier.WaitsFor != "" {
		lines = append(lines, tier.Name+" waits for "+tier.WaitsFor)
	}
	return lines
}

func progressBar(done, total int) string {
	const width = 12
	filled := 0
	if total > 0 {
		filled = min(max(done, 0), total) * width / total
	}
	return strings.Repeat("■", filled) + strings.Repeat("□", width-filled)
}

// nextSection sets the commands as code, or the web UI would turn the hyphens of a flag into a dash.
func nextSection(lines []string) string {
	text := ""
	for _, line := range lines {
		text += "- `" + strings.ReplaceAll(rollout.Plain(line), "`", "'") + "`\n"
	}
	if text == "" {
		return ""
	}
	return "\n**Next**\n\n" + text
}

func section(title string, lines []string) string {
	const maxLines = 12
	if len(lines) == 0 {
		return ""
	}
	text := "\n**" + title + "**\n\n"
	for _, line := range first(lines, maxLines) {
		text += "- " + rollout.Markdown(line) + "\n"
	}
	return text
}
