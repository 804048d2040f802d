package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stagger.dev/stagger/rollout"
)

// This file writes the Markdown that the web UI shows as current details. Its panel is narrow, so there are lists and no tables.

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

// details describes a rollout, with what matters most to whoever is on call first. The status has only detailedClusters.
func details(state *rolloutState, status rollout.Status) string {
	var awaited, events []string
	for _, hold := range status.Holds {
		awaited = append(awaited, hold.WaitsFor+holdLocation(hold))
	}
	for _, event := range latest(status.Events, 8) {
		events = append(events, event.At.UTC().Format("15:04:05 UTC ")+event.Text)
	}
	return stateDetails(status) + failureDetails(status.Failures) + section("Waiting for", awaited) +
		progressDetails(status.Clusters, len(state.Clusters)) + nextSection(status.Next) +
		changeDetails(status.Changes) + undoDetails(state, status) + section("Warnings", status.Warnings) + section("Latest", events)
}

func stateDetails(status rollout.Status) string {
	title := string(status.State)
	if status.State == rollout.Halted {
		title = "⛔ " + title
	}
	if !status.Since.IsZero() && status.State != rollout.Running {
		title += " since " + status.Since.UTC().Format("Jan 2, 15:04:05 UTC")
	}
	var lines []string
	// The failures that follow say it in full.
	if status.State != rollout.Halted {
		lines = append(lines, rollout.Markdown(status.Reason))
	}
	for _, line := range status.Lines() {
		lines = append(lines, rollout.Markdown(line))
	}
	return "### " + title + "\n\n" + strings.Join(lines, "<br>") + "\n"
}

func failureDetails(failures []rollout.Failure) string {
	const maxFailures, maxEvidence = 3, 5
	text := ""
	for _, failure := range first(failures, maxFailures) {
		text += item(0, rollout.Markdown(locate(failure)))
		for _, line := range latest(failure.Evidence, maxEvidence) {
			text += item(1, code(line))
		}
	}
	return titled("Failed", text)
}

// progressDetails draws the tiers of some clusters, of so many in all.
func progressDetails(clusters []rollout.ClusterStatus, total int) string {
	const maxTiers = 40
	text, tiers, shown := "", 0, 0
	for _, cluster := range clusters {
		if tiers >= maxTiers {
			break
		}
		tiers, shown = tiers+len(cluster.Tiers), shown+1
		lines := ""
		for _, tier := range cluster.Tiers {
			lines += tierItems(tier)
		}
		text += titled("Progress in "+rollout.Markdown(cluster.Name), lines)
	}
	if total > shown {
		text += fmt.Sprintf("\nNot shown: %s.\n", rollout.Count(total-shown, "cluster"))
	}
	return text
}

// tierDetails describes a Tier workflow.
func tierDetails(tier rollout.TierStatus) string {
	tier.Phase = rollout.Active
	return titled("Progress", tierItems(tier))
}

// tierItems is a line for the tier and, while it is active, one for each move and each wave, or only the current wave of many.
func tierItems(tier rollout.TierStatus) string {
	const maxWaves = 8
	phase := string(tier.Phase)
	if tier.Failed {
		phase = "⛔ Failed"
	}
	if tier.Irreversible {
		phase += ", irreversible"
	}
	text := item(0, fmt.Sprintf("%s **%s** %s", progressBar(tier.Done, tier.Units), rollout.Markdown(tier.Name), phase))
	if tier.Phase != rollout.Active {
		return text
	}
	for _, wave := range tier.Waves {
		isShown := len(tier.Waves) <= maxWaves || wave.Name == tier.Wave
		if isShown && len(tier.Waves) > 1 {
			text += item(1, progressBar(wave.Done, wave.Units)+" "+rollout.Markdown(wave.Name))
		}
	}
	for _, move := range tier.InFlight {
		text += item(1, rollout.Markdown(move.Summary+": waits for "+cmp.Or(move.WaitsFor, "the first sign of it")))
	}
	if tier.WaitsFor != "" {
		text += item(1, "Waits for "+rollout.Markdown(tier.WaitsFor))
	}
	return text
}

func progressBar(done, total int) string {
	const width = 8
	filled := 0
	if total > 0 {
		filled = min(max(done, 0), total) * width / total
	}
	return fmt.Sprintf("%s%s\u00a0%d/%d", strings.Repeat("■", filled), strings.Repeat("□", width-filled), done, total)
}

func changeDetails(changes []rollout.ChangeStatus) string {
	const maxChanges = 8
	text := ""
	for _, change := range first(changes, maxChanges) {
		text += changeItems(change)
	}
	if len(changes) > maxChanges {
		text += item(0, "The query `status` has the others.")
	}
	return titled("The change", text)
}

func changeItems(change rollout.ChangeStatus) string {
	text := item(0, "**"+rollout.Markdown(change.Tier)+"**: "+rollout.Markdown(change.Subject()))
	for _, line := range change.Lines() {
		text += item(1, rollout.Markdown(line))
	}
	return text
}

// undoDetails says what a rollback would do, while the rollout stands still for a person to decide.
func undoDetails(state *rolloutState, status rollout.Status) string {
	const maxTiers = 8
	standsStill := status.State == rollout.Halted || status.State == rollout.Paused
	if !standsStill || state.Back != nil {
		return ""
	}
	entered := state.clustersWhere((*clusterRun).mayHaveLocks)
	preview := previewOf(&state.checkpoint, rollbackGoal{ToStep: beforeAll}, latest(entered, maxDetailedClusters))
	text := ""
	for _, undone := range first(preview.Undone, maxTiers) {
		text += undoItems("Undo ", undone)
	}
	for _, left := range first(preview.Left, maxTiers) {
		left.Changes = nil
		text += undoItems("**Not** undo ", left)
	}
	if len(entered) > maxDetailedClusters || len(preview.Undone) > maxTiers || len(preview.Left) > maxTiers {
		text += item(0, "The query `"+rollout.QueryUndoPreview+"` has the rest.")
	}
	if text == "" {
		text = item(0, "Find nothing to undo")
	}
	for _, note := range preview.Notes {
		text += item(0, withCode(note))
	}
	return titled("A rollback would, in this order", text)
}

func undoItems(verb string, undo rollout.TierUndo) string {
	const maxChanges = 3
	text := item(0, verb+rollout.Markdown(undo.Where()))
	for _, change := range first(undo.Changes, maxChanges) {
		text += item(1, rollout.Markdown(change.Subject()+": "+strings.Join(change.Lines(), "; ")))
	}
	for _, remark := range undo.Remarks {
		text += item(1, rollout.Markdown(remark))
	}
	return text
}

// withCode keeps the hyphens of a flag, which the web UI would turn into a dash.
func withCode(text string) string { return strings.ReplaceAll(rollout.Markdown(text), "--", "`--`") }

// nextSection sets the commands as code, so that they can be copied.
func nextSection(lines []string) string {
	text := ""
	for _, line := range lines {
		text += item(0, code(line))
	}
	return titled("Next", text)
}

func code(text string) string { return "`" + strings.ReplaceAll(rollout.Plain(text), "`", "'") + "`" }

func section(title string, lines []string) string {
	const maxLines = 12
	text := ""
	for _, line := range first(lines, maxLines) {
		text += item(0, rollout.Markdown(line))
	}
	return titled(title, text)
}

// item is one line of a list, whose text is Markdown already. The web UI runs a nested list into one line, so a line of a greater
// depth is an indented part of the item before it.
func item(depth int, text string) string {
	if depth == 0 {
		return "\n- " + text
	}
	return "<br>" + strings.Repeat("\u2003", depth+1) + text
}

// titled puts a title above a list, unless that is empty.
func titled(title, items string) string {
	if items == "" {
		return ""
	}
	return "\n**" + title + "**\n" + items + "\n"
}
