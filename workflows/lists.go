package workflows

import (
	"slices"

	"stagger.dev/stagger/rollout"
)

// These bounds keep the checkpoint and the status small, however large the rollout is.
const (
	maxEvents = 100
	// maxFindings bounds each list of problems, warnings and leftovers.
	maxFindings = 100
	// maxLine is the usual bound of a line of text, in bytes.
	maxLine = 500
)

// appendFindings adds lines about one part of the rollout to a list, but no repeats and no more than maxFindings.
func appendFindings(list []string, about string, findings []string) []string {
	for _, finding := range findings {
		line := rollout.Clip(about+": "+finding, 4*maxLine)
		if len(list) < maxFindings && !slices.Contains(list, line) {
			list = append(list, line)
		}
	}
	return list
}

// latest keeps the last limit items.
func latest[T any](items []T, limit int) []T { return items[max(0, len(items)-limit):] }

// first keeps the first limit items.
func first[T any](items []T, limit int) []T { return items[:min(len(items), limit)] }

// where returns, in a new slice, the items that meet a condition.
func where[T any](items []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !wanted(item) })
}
