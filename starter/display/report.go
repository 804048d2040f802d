package display

import (
	"cmp"
	"math"
	"slices"
	"time"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/remote"
)

// fleetLines is the room that a report gives to the clusters of a large fleet. The JSON has them all.
const fleetLines = 40

// Report is a whole status, for `stagger status NAME` and for the end of a command that has shown a rollout.
func Report(status rollout.Status, frame Frame) string {
	if len(status.Problems) > 0 {
		var lines page
		lines.section(strong.of(rollout.Plain(status.Name))+" "+bad.of("was refused, with nothing changed:"), status.Problems)
		return lines.String()
	}
	if status.State == rollout.Halted {
		// The failures below say it in full.
		status.Reason = ""
	}
	room := math.MaxInt
	if len(status.Clusters) > restingLimit {
		room = fleetLines
	}
	lines := heading(status, frame.Now)
	for _, line := range status.Lines() {
		lines.add("%s", line)
	}
	lines = slices.Concat(lines, changes(status), clustersWithin(status, frame.Width, room))
	for _, failure := range status.Failures {
		lines.add("%s %s", bad.of("Failed:"), joined(": ", joined("/", failure.Cluster, failure.Tier), failure.Object, failure.Cause))
		if where := failure.Whereabouts(); where != "" {
			lines.add("  in %s", rollout.Plain(where))
		}
		for _, evidence := range failure.Evidence {
			lines.add("  %s %s", faint.of("|"), rollout.Plain(evidence))
		}
	}
	lines.section(caution.of("Warnings"), status.Warnings)
	lines.section("Notes", notes(status))
	lines.section(caution.of("Skipped"), status.Skipped)
	lines.section(caution.of("Still carrying the change"), status.StillChanged)
	lines.section(caution.of("Left as it is"), status.Left)
	lines.section("Controls", controls(status.Controls))
	frame.Height = 0
	return slices.Concat(lines, footing(status, frame)).String()
}

func notes(status rollout.Status) []string {
	var all []string
	for _, cluster := range status.Clusters {
		for _, tier := range cluster.Tiers {
			for _, note := range tier.Notes {
				all = append(all, joined("/", cluster.Name, tier.Name)+": "+note)
			}
		}
	}
	return capped(all, 20)
}

func controls(records []rollout.ControlRecord) []string {
	var lines []string
	for _, record := range records {
		line := record.At.Local().Format(time.DateTime) + " " + string(record.Verb)
		if record.By != "" {
			line += " by " + record.By
		}
		if record.Reason != "" {
			line += " (" + record.Reason + ")"
		}
		if record.Refused {
			line += ", refused"
		}
		lines = append(lines, joined(": ", line, record.Verdict))
	}
	return lines
}

// List is a table of rollouts.
func List(runs []remote.Run, now time.Time) string {
	if len(runs) == 0 {
		return "No rollouts.\n"
	}
	rows := [][]string{{"NAME", "STATE", "ENDED", "REASON"}}
	for _, run := range runs {
		ended := "-"
		if !run.EndedAt.IsZero() {
			ended = roughly(now.Sub(run.EndedAt)) + " ago"
		}
		state := toneOf(run.State).of(rollout.Plain(string(run.State)))
		rows = append(rows, []string{rollout.Plain(run.Name), state, ended, rollout.Clip(rollout.Plain(run.Reason), 200)})
	}
	return table(rows).String()
}

// History is a table of the rollouts of one name.
func History(runs []remote.Run, now time.Time) string {
	rows := [][]string{{"STARTED", "STATE", "TOOK", "CHANGE", "BY"}}
	for _, run := range runs {
		took := roughly(now.Sub(run.StartedAt)) + " so far"
		if !run.EndedAt.IsZero() {
			took = roughly(run.EndedAt.Sub(run.StartedAt))
		}
		change := cmp.Or(run.Change, "-")
		if !run.Open && !run.Changed {
			change = "none"
		}
		rows = append(rows, []string{
			run.StartedAt.Local().Format(time.DateTime), toneOf(run.State).of(rollout.Plain(string(run.State))), took,
			rollout.Plain(change), cmp.Or(run.StartedBy.WithReason(), "-"),
		})
	}
	return table(rows).String()
}

// Change is the line by which a watch of all rollouts tells that one has changed.
func Change(run remote.Run, now time.Time) string {
	return clock(now) + " " + joined(": ", run.Name+" is "+string(run.State), run.Reason) + "\n"
}
