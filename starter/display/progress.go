package display

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"stagger.dev/stagger/rollout"
)

// Frame is the room and the moment for which a status is drawn. A Width or Height of zero sets no limit.
type Frame struct {
	Width, Height int
	Now           time.Time
	// Link is the rollout's page in the web UI, if it is known.
	Link string
}

// progress draws a status with as much detail as fits. The commands that could follow are given up last.
func progress(status rollout.Status, frame Frame) page {
	height := frame.Height
	if height <= 0 {
		height = math.MaxInt
	}
	foot := frame.wrap(footing(status, frame))
	if len(foot) >= height {
		foot = frame.wrap(nextCommands(status))
	}
	head := frame.wrap(heading(status, frame.Now))
	head = head[:min(len(head), max(1, height-len(foot)))]
	room := max(0, height-len(head)-len(foot))
	body := clustersWithin(status, frame.Width, room)
	if len(body) > room && room > 0 {
		body = capped(body, room-1)
	}
	lines := slices.Concat(head, body[:min(room, len(body))], foot)
	return frame.cut(lines[:min(height, len(lines))])
}

// wrap folds long lines, for text of which nothing may be lost.
func (f Frame) wrap(lines page) page {
	if f.Width <= 0 || len(lines) == 0 {
		return lines
	}
	return strings.Split(ansi.Wrap(strings.Join(lines, "\n"), f.Width, ""), "\n")
}

// cut shortens the lines that are too wide.
func (f Frame) cut(lines page) page {
	if f.Width > 0 {
		for i, line := range lines {
			lines[i] = ansi.Truncate(line, f.Width, "…")
		}
	}
	return lines
}

// heading gives the name, the state, the times and the steps.
func heading(status rollout.Status, now time.Time) page {
	timing := ""
	switch {
	case status.StartedAt.IsZero():
	case !status.EndedAt.IsZero():
		timing = "after " + roughly(status.EndedAt.Sub(status.StartedAt))
	case standsStill(status):
		timing = "since " + moment(status.Since, now) + ", " + roughly(now.Sub(status.Since)) + " ago"
	default:
		timing = roughly(now.Sub(status.StartedAt)) + " so far"
		if left, ok := timeLeft(status, now); ok {
			timing += ", about " + roughly(left) + " left"
		}
	}
	state := toneOf(status.State).of(rollout.Plain(string(status.State)))
	title := strong.of(rollout.Plain(status.Name)) + "  " + state + "  " + faint.of(timing)
	lines := page{strings.TrimRight(title, " ")}
	if status.Reason != "" {
		lines.add("%s", rollout.Plain(status.Reason))
	}
	if len(status.Steps) > 1 {
		var steps []string
		for _, step := range status.Steps {
			steps = append(steps, symbol(step.Phase)+" "+rollout.Plain(step.Name))
		}
		lines.add("Steps  %s", strings.Join(steps, "  "))
	}
	return lines
}

// footing gives the holds, the commands that could follow, and the link.
func footing(status rollout.Status, frame Frame) page {
	limit := math.MaxInt
	if frame.Height > 0 {
		limit = max(3, frame.Height/6)
	}
	var lines page
	var holds []string
	for _, hold := range status.Holds {
		holds = append(holds, holdText(hold, frame.Now))
	}
	lines.section(caution.of("Holds"), capped(holds, limit))
	lines = append(lines, nextCommands(status)...)
	if frame.Link != "" {
		lines.add("%s %s", faint.of("Web UI"), frame.Link)
	}
	return lines
}

func nextCommands(status rollout.Status) (lines page) {
	if status.State != rollout.Running || len(status.Holds) > 0 {
		lines.section(strong.of("Next"), status.Next)
	}
	return lines
}

// standsStill reports whether a rollout is known to have been halted or paused since some time.
func standsStill(status rollout.Status) bool {
	stopped := status.State == rollout.Halted || status.State == rollout.Paused
	return stopped && !status.Since.IsZero()
}

// moment words a time, with its date unless that is today's.
func moment(at, now time.Time) string {
	if at.Local().Format(time.DateOnly) == now.Local().Format(time.DateOnly) {
		return at.Local().Format(time.TimeOnly)
	}
	return at.Local().Format(time.DateTime)
}

func tierSymbol(tier rollout.TierStatus) string {
	if tier.Failed {
		return bad.of("✗")
	}
	return symbol(tier.Phase)
}

// symbol tells phases apart without colour.
func symbol(phase rollout.Phase) string {
	switch phase {
	case rollout.Done:
		return good.of("✓")
	case rollout.Active:
		return busy.of("▶")
	case rollout.Partial:
		return caution.of("◐")
	case rollout.Undone:
		return caution.of("↺")
	default:
		return faint.of("·")
	}
}
