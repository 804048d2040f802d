package display

import (
	"fmt"
	"slices"
	"strings"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// forecast gathers what `stagger plan` prints.
type forecast struct {
	lines              page
	problems, warnings []string
	// diffs remembers where each diff was first shown, since a fleet's clusters mostly have the same one.
	diffs        map[string]string
	units, waves int
	// hasWork says that some tier is not done. It may still have no unit to replace.
	hasWork bool
	// follows says that Kubernetes rolls some workload by itself.
	follows bool
}

func forecastOf(loaded rollout.Loaded, preflights []rollout.Preflight) forecast {
	f := forecast{problems: slices.Clone(loaded.Problems), diffs: map[string]string{}}
	if len(loaded.Problems) == 0 {
		f.lines = append(page{strong.of("Plan " + rollout.Plain(loaded.Plan.Name))}, outline(loaded)...)
		for i, preflight := range preflights {
			f.cluster(loaded.Plan, loaded.Clusters[i], preflight)
		}
		f.lines.add("")
	}
	return f
}

// Forecast says what a plan would do, given one preflight for each of its clusters, and whether it would be refused.
func Forecast(loaded rollout.Loaded, preflights []rollout.Preflight) (text string, refused bool) {
	f := forecastOf(loaded, preflights)
	f.lines.section(caution.of("Warnings"), f.warnings)
	f.lines.section(bad.of("Problems"), f.problems)
	switch {
	case len(f.problems) > 0:
		f.lines.add("%s", bad.of("The plan would be refused."))
	case f.units == 0 && f.follows:
		f.lines.add("Nothing to replace; the rollout would only follow Kubernetes.")
	case !f.hasWork:
		f.lines.add("Nothing to roll.")
	default:
		f.lines.add("%s to replace, in %s and %s.",
			rollout.Count(f.units, "unit"), rollout.Count(f.waves, "wave"), rollout.Count(len(preflights), "cluster"))
	}
	return f.lines.String(), len(f.problems) > 0
}

// cluster adds what the preflight has found for each tier of one cluster.
func (f *forecast) cluster(p plan.Plan, itinerary rollout.Itinerary, preflight rollout.Preflight) {
	name := itinerary.Cluster.Name
	f.problems = append(f.problems, prefixed("cluster "+name, preflight.Problems)...)
	for i, found := range preflight.Tiers {
		tier := p.Tiers[itinerary.Tiers[i]]
		where := rollout.Plain("cluster " + name + ", tier " + tier.Name)
		f.problems = append(f.problems, prefixed(where, found.Problems)...)
		f.warnings = append(f.warnings, prefixed(where, found.Warnings)...)
		f.lines.add("")
		f.lines.add("%s %s", strong.of(joined("/", name, tier.Name)), faint.of("("+string(tier.Kind())+")"))
		f.changes(where, found.Changes)
		if len(found.Pending) > 0 {
			f.lines.add("  Pending already:")
			f.changes(where, found.Pending)
		}
		if len(found.Problems) > 0 {
			f.lines.add("  %s", bad.of("Refused: see the problems below"))
			continue
		}
		for _, note := range found.Notes {
			f.lines.add("  %s", rollout.Plain(note))
		}
		survey := f.enforceable(p, found)
		if onlyFollows := found.Enforced != nil && survey.Done; onlyFollows {
			f.holds("Throughout", tier.During)
			f.holds("After", tier.After)
			continue
		}
		f.survey(tier, survey, found.Units)
	}
}

// enforceable says what the tier withholds and what it can't hold back, and returns the survey of the waves that it would
// keep to.
func (f *forecast) enforceable(p plan.Plan, found rollout.TierPreflight) rollout.Survey {
	const maxNamed = 10
	if len(found.Withheld) > 0 {
		f.lines.add("  Withheld until their turn: %s", rollout.Plain(rollout.Enumerate(found.Withheld, maxNamed)))
	}
	if found.Enforced != nil {
		f.follows = true
		f.lines.add("  %s %s", caution.of("Rolled by Kubernetes, in no wave and past any hold:"),
			rollout.Plain(rollout.Enumerate(found.Unrestrained, maxNamed)))
		return *found.Enforced
	}
	if p.Command == "" || len(found.Withheld) == 0 {
		return found.Survey
	}
	f.lines.add("  If the command changes them all:")
	all := rollout.Survey{Notes: found.Survey.Notes}
	for _, wave := range found.Survey.Waves {
		wave.Outdated, wave.Done = wave.Units, 0
		all.Waves = append(all.Waves, wave)
	}
	return all
}

func prefixed(where string, findings []string) []string {
	var lines []string
	for _, finding := range findings {
		lines = append(lines, where+": "+finding)
	}
	return lines
}

// namesPerLine keeps a line of node names within a terminal, however long a cloud makes them.
const namesPerLine = 2

// survey adds a tier's waves in order, with their units where those are known, and its holds.
func (f *forecast) survey(tier plan.Tier, survey rollout.Survey, units map[string][]string) {
	for _, note := range survey.Notes {
		f.lines.add("  Note: %s", rollout.Plain(note))
	}
	if survey.Done {
		f.lines.add("  Nothing to roll")
		return
	}
	f.hasWork = true
	f.holds("Before", tier.Before)
	f.holds("Throughout", tier.During)
	for _, move := range survey.Moves {
		if move.Wave == "" {
			f.lines.add("  %s", rollout.Plain(move.Summary))
		}
	}
	waves := rollout.Forecast(survey.Waves)
	for i, wave := range waves {
		f.units += wave.Outdated
		f.waves++
		f.lines.add("  Wave %d: %s", i+1, waveText(wave))
		for names := range slices.Chunk(units[wave.Name], namesPerLine) {
			f.lines.add("    %s", rollout.Plain(strings.Join(names, ", ")))
		}
		if i == 0 && len(waves) > 1 {
			f.holds("After the first wave", tier.AfterFirstWave)
		}
	}
	if len(waves) > 1 {
		f.holds("Between waves", tier.BetweenWaves)
	}
	f.holds("Between units", tier.BetweenUnits)
	f.holds("After", tier.After)
	f.obstacles(tier, survey)
}

// obstacles adds what would stop the tier, or its rollback.
func (f *forecast) obstacles(tier plan.Tier, survey rollout.Survey) {
	if survey.Blocker != nil {
		f.lines.add("  %s %s", caution.of("Would wait for"), rollout.Plain(survey.Blocker.WaitsFor))
	}
	if survey.Failure != nil {
		f.lines.add("  %s %s", bad.of("Would halt:"), rollout.Plain(survey.Failure.Error()))
	}
	if tier.Irreversible || survey.Irreversible != "" {
		f.lines.add("  %s", caution.of(joined(": ", "A rollback stops short of this tier", survey.Irreversible)))
	}
}

func waveText(wave rollout.Wave) string {
	text := fmt.Sprintf("%s, %d of %s", rollout.Plain(wave.Name), wave.Outdated, rollout.Count(wave.Units, "unit"))
	if wave.Broken > 0 {
		text += fmt.Sprintf(", %d of them broken and repaired at once", wave.Broken)
	}
	if wave.Down != "" {
		text += " " + caution.of("("+rollout.Plain(wave.Down)+")")
	}
	return text
}

func (f *forecast) holds(point string, holds []plan.Hold) {
	if len(holds) > 0 {
		f.lines.add("  %s: %s", point, holdList(holds))
	}
}
