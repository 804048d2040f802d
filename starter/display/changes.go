package display

import (
	"stagger.dev/stagger/rollout"
)

// changes says what a rollout's targets go from and to. It names the clusters only if there are several.
func changes(status rollout.Status) page {
	const maxChanges = 20
	if len(status.Changes) == 0 {
		return nil
	}
	lines := page{"Change"}
	if status.State == rollout.RolledBack || status.State == rollout.RollingBack {
		lines = page{"Change that the rollback takes back"}
	}
	for _, change := range status.Changes[:min(len(status.Changes), maxChanges)] {
		where := change.Tier
		if len(status.Clusters) > 1 {
			where += " in " + change.ClusterNames()
		}
		lines = append(lines, changeLines("  ", where+": ", change.TargetChange)...)
	}
	if more := len(status.Changes) - maxChanges; more > 0 {
		lines.add("  and %d more, which -o json lists", more)
	}
	return lines
}

func changeLines(indent, prefix string, change rollout.TargetChange) page {
	lines := page{indent + rollout.Plain(prefix+change.Subject())}
	for _, line := range change.Lines() {
		lines.add("%s  %s", indent, rollout.Plain(line))
	}
	return lines
}

// Undo says what a rollback would do.
func Undo(preview rollout.UndoPreview) string {
	name := strong.of(rollout.Plain(preview.Name))
	var lines page
	if len(preview.Undone) == 0 {
		lines.add("A rollback of %s would undo nothing.", name)
	} else {
		lines.add("A rollback of %s would undo, in this order:", name)
	}
	for i, undone := range preview.Undone {
		lines.add("%d. %s", i+1, strong.of(rollout.Plain(undone.Where())))
		lines = append(lines, undoLines(undone)...)
	}
	if len(preview.Left) > 0 {
		lines.add("%s", caution.of("It would not undo:"))
	}
	for _, left := range preview.Left {
		lines.add("-  %s", strong.of(rollout.Plain(left.Where())))
		lines = append(lines, undoLines(left)...)
	}
	lines.section("Notes", preview.Notes)
	lines.add("%s", faint.of("This was a dry run, from what the rollout has seen. Nothing has changed."))
	return lines.String()
}

func undoLines(tier rollout.TierUndo) (lines page) {
	for _, change := range tier.Changes {
		lines = append(lines, changeLines("   ", "", change)...)
	}
	for _, remark := range tier.Remarks {
		lines.add("   %s %s", busy.of("›"), rollout.Plain(remark))
	}
	return lines
}
