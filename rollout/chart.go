package rollout

import (
	"fmt"
	"slices"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/config/strict"
)

// Chart resolves a plan's steps and tiers against the known clusters. The itineraries come in the order in which the
// steps reach their clusters.
func Chart(steps []plan.Step, tiers []plan.Tier, known []Cluster) (route Route, itineraries []Itinerary, problems []string) {
	matching := func(path string, terms []string) []Cluster {
		var matches []Cluster
		for i, term := range terms {
			found, err := MatchClusters(term, known)
			if err != nil {
				problems = append(problems, fmt.Sprintf("%s[%d]: %v", path, i, err))
			}
			matches = append(matches, found...)
		}
		return matches
	}

	reached := map[string]bool{}
	for i, step := range steps {
		stop := Stop{Step: step}
		for _, cluster := range matching(fmt.Sprintf("steps[%d].extendTo", i), step.ExtendTo) {
			if !reached[cluster.Name] {
				reached[cluster.Name] = true
				stop.Adds = append(stop.Adds, cluster.Name)
				itineraries = append(itineraries, Itinerary{Cluster: cluster})
			}
		}
		route = append(route, stop)
	}

	for i, tier := range tiers {
		path := fmt.Sprintf("tiers[%d].clusters", i)
		only, used := matching(path, tier.Clusters), false
		for j, itinerary := range itineraries {
			if len(tier.Clusters) == 0 || slices.ContainsFunc(only, func(c Cluster) bool { return c.Name == itinerary.Cluster.Name }) {
				itineraries[j].Tiers, used = append(itineraries[j].Tiers, i), true
			}
		}
		if !used && len(problems) == 0 {
			problems = append(problems, path+": no step reaches any of these clusters, so the tier would never roll")
		}
	}
	return route, itineraries, problems
}

// MatchClusters finds the clusters of a name or a label selector, and fails if there is none. It tries a term as a name
// first, since the name of a kubeconfig context may look like a selector.
func MatchClusters(term string, known []Cluster) ([]Cluster, error) {
	if i := slices.IndexFunc(known, func(c Cluster) bool { return c.Name == term }); i >= 0 {
		return known[i : i+1], nil
	}
	var matches []Cluster
	names := make([]string, len(known))
	for i, cluster := range known {
		names[i] = cluster.Name
		matched, err := plan.MatchesCluster(term, cluster.Name, cluster.Labels)
		if err != nil {
			return nil, err
		}
		if matched {
			matches = append(matches, cluster)
		}
	}
	if len(matches) > 0 {
		return matches, nil
	}
	// A short list shows every candidate, of which the nearest may well be the wrong one to roll.
	const listed = 10
	if name, near := strict.Nearest(term, names); near && len(names) > listed {
		return nil, fmt.Errorf("%q matches no cluster; did you mean %q?", term, name)
	}
	return nil, fmt.Errorf("%q matches no cluster; the settings have %s", term, Enumerate(names, listed))
}
