// Package summary sums up the diffs of a preflight for the status: which targets change, and from what to what.
//
// A diff may hold secrets, such as the value of an environment variable that Helm has written. So a summary names every field that
// differs, but gives the values only of those that are known to be harmless.
package summary

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"stagger.dev/stagger/rollout"
)

// These bounds keep the summary of one tier to a few kilobytes.
const (
	maxGroups  = 20
	maxTargets = 30
	maxFields  = 4
	maxText    = 200
)

// Changes sums up all that a tier will roll: what the plan changes, and what is pending already. Targets of one namespace
// that get the same change share an entry.
func Changes(preview rollout.Preview) []rollout.TargetChange {
	var groups []rollout.TargetChange
	for _, change := range slices.Concat(compareAll(preview), preview.Described) {
		groups = addTo(groups, change)
	}
	return rollout.Abridged(groups, maxGroups, maxTargets)
}

// Change sums up one diff.
func Change(change rollout.Change) rollout.TargetChange {
	return summaryOf(change, differences(change))
}

// compareAll returns one entry for each target. Where the plan changes a target that has a change pending, the entry goes from
// what the pods run now to what the plan makes of it.
func compareAll(preview rollout.Preview) []rollout.TargetChange {
	type target struct{ namespace, name string }
	var order []rollout.Change
	found := map[target]map[string]difference{}
	for _, change := range slices.Concat(preview.Pending, preview.Changes) {
		key := target{change.Namespace, change.Target}
		if found[key] == nil {
			found[key] = map[string]difference{}
			order = append(order, change)
		}
		for field, later := range differences(change) {
			if earlier, changedTwice := found[key][field]; changedTwice {
				later.from = earlier.from
			}
			found[key][field] = later
		}
	}
	var summaries []rollout.TargetChange
	for _, change := range order {
		summaries = append(summaries, summaryOf(change, found[target{change.Namespace, change.Target}]))
	}
	return summaries
}

func summaryOf(change rollout.Change, found map[string]difference) rollout.TargetChange {
	summary := rollout.TargetChange{Namespace: change.Namespace, Targets: []string{withoutNamespace(change)}}
	isNew := change.Before == ""
	if isNew {
		summary.Action = rollout.Created
	}
	byInterest := func(a, b string) int { return cmp.Or(cmp.Compare(found[a].kind, found[b].kind), cmp.Compare(a, b)) }
	for _, field := range slices.SortedFunc(maps.Keys(found), byInterest) {
		differs := found[field]
		switch {
		case isNew && differs.kind != image:
		case differs.kind == restart:
			summary.Action = rollout.Restarted
		case len(summary.Fields) == maxFields:
			summary.MoreFields++
		default:
			summary.Fields = append(summary.Fields, differs.shownAs(field))
		}
	}
	return summary
}

// withoutNamespace is the target as KIND/NAME. A tier of several namespaces puts the namespace before that.
func withoutNamespace(change rollout.Change) string {
	if name, found := strings.CutPrefix(change.Target, change.Namespace+"/"); found && strings.Contains(name, "/") {
		return name
	}
	return change.Target
}

func (d difference) shownAs(field string) rollout.FieldChange {
	shown := rollout.FieldChange{Field: rollout.Clip(field, maxText)}
	if d.kind != private {
		shown.From, shown.To = rollout.Clip(d.from, maxText), rollout.Clip(d.to, maxText)
	}
	return shown
}

// addTo adds a change to the group that has the same one, or as a new group.
func addTo(groups []rollout.TargetChange, change rollout.TargetChange) []rollout.TargetChange {
	at := slices.IndexFunc(groups, change.DoesTheSame)
	if at < 0 {
		return append(groups, change)
	}
	groups[at].Targets = append(groups[at].Targets, change.Targets...)
	return groups
}

// ExpectedImages describes the wait for images that somebody else is to write. present has those of now, as far as they are known.
// It reports false if none differs.
func ExpectedImages(namespace, target string, present, expected map[string]string) (rollout.TargetChange, bool) {
	change := rollout.TargetChange{Namespace: namespace, Targets: []string{target}}
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		if image, known := present[name]; known && image != expected[name] {
			differs := difference{from: image, to: expected[name]}
			change.Fields = append(change.Fields, differs.shownAs(fmt.Sprintf("containers[%s].image", name)))
		}
	}
	return change, len(change.Fields) > 0
}
