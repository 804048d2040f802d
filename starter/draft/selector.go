package draft

import (
	"maps"
	"slices"
	"strings"
)

// selectorFor returns a label selector of one key that matches all the members and none of the others, or "" if there is
// none. It prefers the key with the fewest values, which is the likeliest to match members that are added later.
func selectorFor(members, others []map[string]string) string {
	var bestKey string
	var bestValues []string
	for _, key := range slices.Sorted(maps.Keys(members[0])) {
		var values []string
		for _, labels := range members {
			values = append(values, labels[key])
		}
		inAllMembers := !slices.Contains(values, "")
		values = distinct(values)
		inAnother := slices.ContainsFunc(others, func(labels map[string]string) bool { return slices.Contains(values, labels[key]) })
		isBetter := bestKey == "" || len(values) < len(bestValues)
		if inAllMembers && !inAnother && isBetter {
			bestKey, bestValues = key, values
		}
	}
	switch len(bestValues) {
	case 0:
		return ""
	case 1:
		return bestKey + "=" + bestValues[0]
	}
	return bestKey + " in (" + strings.Join(bestValues, ",") + ")"
}
