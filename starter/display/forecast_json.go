package display

import (
	"slices"

	"github.com/aymanbagabas/go-udiff"

	"stagger.dev/stagger/activities/summary"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// PlanDocument is what `stagger plan -o json` prints.
type PlanDocument struct {
	Name       string `json:"name,omitempty"`
	PlanDigest string `json:"planDigest,omitempty"`
	// Refused says that `stagger run` would refuse the plan, for the Problems.
	Refused  bool     `json:"refused"`
	Problems []string `json:"problems,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// HasWork says that some tier is not done. Units counts what would be replaced, which may be nothing even so.
	HasWork  bool             `json:"hasWork"`
	Units    int              `json:"units"`
	Clusters []PlannedCluster `json:"clusters,omitempty"`
}

// PlannedCluster is one cluster, with the first step that reaches it.
type PlannedCluster struct {
	Name  string        `json:"name"`
	Step  string        `json:"step,omitempty"`
	Tiers []PlannedTier `json:"tiers"`
}

// PlannedTier is one tier in one cluster.
type PlannedTier struct {
	Name string    `json:"name"`
	Kind plan.Kind `json:"kind"`
	// Changes are the plan's own, and Pending those that somebody has written and that some pods lack.
	Changes  []PlannedChange `json:"changes,omitempty"`
	Pending  []PlannedChange `json:"pending,omitempty"`
	Withheld []string        `json:"withheld,omitempty"`
	Waves    []PlannedWave   `json:"waves,omitempty"`
	WaitsFor string          `json:"waitsFor,omitempty"`
	Notes    []string        `json:"notes,omitempty"`
}

// PlannedChange is the change to one object. Fields is as in the status, and Diff is whole.
type PlannedChange struct {
	Target    string                `json:"target"`
	Namespace string                `json:"namespace,omitempty"`
	Fields    []rollout.FieldChange `json:"fields,omitempty"`
	Diff      string                `json:"diff"`
}

// PlannedWave is a wave that has units to replace.
type PlannedWave struct {
	Name     string `json:"name"`
	Units    int    `json:"units"`
	Outdated int    `json:"outdated"`
	// Names has the outdated units, for the tier kinds that know them ahead.
	Names []string `json:"names,omitempty"`
}

// ForecastDocument is Forecast for programs.
func ForecastDocument(loaded rollout.Loaded, preflights []rollout.Preflight) PlanDocument {
	f := forecastOf(loaded, preflights)
	document := PlanDocument{
		Name: loaded.Plan.Name, PlanDigest: loaded.Digest, Refused: len(f.problems) > 0, Problems: f.problems, Warnings: f.warnings,
		HasWork: f.hasWork || f.follows, Units: f.units,
	}
	for i, preflight := range preflights {
		itinerary := loaded.Clusters[i]
		cluster := PlannedCluster{Name: itinerary.Cluster.Name, Tiers: []PlannedTier{}}
		if at := slices.IndexFunc(loaded.Route, func(step rollout.RouteStep) bool { return slices.Contains(step.Adds, cluster.Name) }); at >= 0 {
			cluster.Step = loaded.Route[at].Name
		}
		for j, found := range preflight.Tiers {
			cluster.Tiers = append(cluster.Tiers, plannedTier(loaded.Plan, loaded.Plan.Tiers[itinerary.Tiers[j]], found))
		}
		document.Clusters = append(document.Clusters, cluster)
	}
	return document
}

func plannedTier(p plan.Plan, tier plan.Tier, found rollout.TierPreflight) PlannedTier {
	// The lines that the text has about this are not needed here.
	survey := new(forecast).enforceable(p, found)
	planned := PlannedTier{
		Name: tier.Name, Kind: tier.Kind(), Changes: plannedChanges(found.Changes), Pending: plannedChanges(found.Pending),
		Withheld: found.Withheld, Notes: slices.Concat(found.Notes, survey.Notes),
	}
	for _, wave := range rollout.Forecast(survey.Waves) {
		planned.Waves = append(planned.Waves, PlannedWave{Name: wave.Name, Units: wave.Units, Outdated: wave.Outdated, Names: found.Units[wave.Name]})
	}
	if survey.Blocker != nil {
		planned.WaitsFor = survey.Blocker.WaitsFor
	}
	return planned
}

func plannedChanges(changes []rollout.Change) (planned []PlannedChange) {
	for _, change := range changes {
		planned = append(planned, PlannedChange{
			Target: change.Target, Namespace: change.Namespace, Fields: summary.Change(change).Fields,
			Diff: udiff.Unified(change.Target, change.Target, change.Before, change.After),
		})
	}
	return planned
}
