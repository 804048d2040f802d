package rollout

import (
	"slices"
	"strings"

	"stagger.dev/stagger/config/plan"
)

// In a tier with several namespaces, the name of each unit begins with its namespace: "shop/db-0", "shop/deployment/web".
// Two of the namespaces may have workloads of one name.

// NamePrefix is what a tier puts before the names of its units in a namespace. It is empty unless the tier has several.
func NamePrefix(spec *plan.Workloads, namespace string) string {
	if spec == nil || len(spec.Namespaces) < 2 {
		return ""
	}
	return namespace + "/"
}

// SkipsIn returns skipped units as they are named within a namespace. Those of other namespaces keep their prefix, and so
// match nothing.
func SkipsIn(skipped []string, namespace string) []string {
	units := make([]string, len(skipped))
	for i, unit := range skipped {
		units[i] = unit
		if within, found := strings.CutPrefix(unit, namespace+"/"); found {
			// The namespace may be named like a kind, as in "deployment/web", so the name as it was given stays too.
			units = append(units, within)
		}
	}
	return units
}

// LacksNamespace reports whether the name of a unit leaves open which of a tier's namespaces it is in.
func LacksNamespace(spec *plan.Workloads, unit string) bool {
	if NamePrefix(spec, "") == "" {
		return false
	}
	first, _, hasParts := strings.Cut(unit, "/")
	isKind := slices.Contains([]string{"pod", "statefulset", "deployment", "daemonset"}, first)
	beginsWithKind := isKind && !slices.Contains(spec.Namespaces, first)
	return !hasParts || beginsWithKind
}
