package display

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// outline describes what applies to the whole plan: its windows, its steps by its clusters, and the steps' holds.
func outline(loaded rollout.Loaded) page {
	var lines page
	if loaded.Plan.OnFailure == plan.Rollback {
		lines.add("A failure rolls it back.")
	}
	for _, window := range loaded.Plan.Windows {
		days := make([]string, len(window.Days))
		for i, day := range window.Days {
			days[i] = string(day)
		}
		lines.add("Window: %s", joined(" ", cmp.Or(strings.Join(days, ", "), "every day"), window.From+" to "+window.To, window.TimeZone))
	}
	if len(loaded.Plan.Steps) == 0 {
		return lines
	}
	lines = slices.Concat(lines, page{""}, stepTable(loaded))
	for _, stop := range loaded.Route {
		for _, point := range []struct {
			name  string
			holds []plan.Hold
		}{{"Before", stop.Before}, {"Throughout", stop.During}, {"After", stop.After}} {
			if len(point.holds) > 0 {
				lines.add("%s %s: %s", point.name, rollout.Plain(stop.Name), holdList(point.holds))
			}
		}
	}
	return lines
}

// stepTable gives each cluster's state at the end of each step. Neighbours that go alike share a row.
func stepTable(loaded rollout.Loaded) page {
	rows := [][]string{{"CLUSTERS"}}
	for _, stop := range loaded.Route {
		rows[0] = append(rows[0], rollout.Plain(stop.Name))
	}
	var names []string
	for _, itinerary := range loaded.Clusters {
		tiers := loaded.TiersOf(itinerary)
		row := []string{""}
		for step := range loaded.Route {
			row = append(row, stepCell(loaded.Route.Goals(step, itinerary.Cluster.Name, tiers)))
		}
		goesLikeTheLast := len(rows) > 1 && slices.Equal(rows[len(rows)-1][1:], row[1:])
		if !goesLikeTheLast {
			rows = append(rows, row)
			names = nil
		}
		names = append(names, rollout.Plain(itinerary.Cluster.Name))
		rows[len(rows)-1][0] = rollout.Enumerate(names, 3)
	}
	return table(rows)
}

// stepCell sums up the goals of a cluster's tiers at the end of a step.
func stepCell(goals []rollout.Goal) string {
	if i := slices.IndexFunc(goals, rollout.Goal.Partial); i >= 0 {
		cell := fmt.Sprintf("capacity %d/%d", goals[i].Capacity.Incumbent, goals[i].Capacity.Contender)
		if traffic := goals[i].Traffic; traffic != (plan.Shares{}) {
			cell += fmt.Sprintf(", traffic %d/%d", traffic.Incumbent, traffic.Contender)
		}
		return cell
	}
	if len(goals) == 0 || goals[0].Undo {
		return "untouched"
	}
	return "rolled"
}

func holdList(holds []plan.Hold) string {
	texts := make([]string, len(holds))
	for i, hold := range holds {
		switch {
		case hold.Approval != "":
			texts[i] = "approval " + hold.Approval
		case hold.Check == nil:
			texts[i] = "soak " + hold.Soak.String()
		default:
			texts[i] = checkText(*hold.Check)
		}
	}
	return joined("; ", texts...)
}

func checkText(check plan.Check) string {
	text := "check " + cmp.Or(check.Webhook, check.Query)
	if check.Min != nil {
		text += fmt.Sprintf(", at least %v", *check.Min)
	}
	if check.Max != nil {
		text += fmt.Sprintf(", at most %v", *check.Max)
	}
	if check.For > 0 {
		text += ", for " + check.For.String()
	}
	return text
}
