package workflows

import (
	"fmt"
	"slices"
	"strings"

	"stagger.dev/stagger/rollout"
)

// resume lifts a pause or a halt, and skips what the control names. A skip alone also suits a rollout that is running.
func (c *controls) resume(control rollout.Control) (decision, error) {
	skips, err := c.skips(control)
	if err != nil {
		return decision{}, err
	}
	if !c.state.Paused && !c.state.Halted && len(skips) == 0 {
		return decision{verdict: "neither paused nor halted, so there is nothing to resume"}, nil
	}
	verdict := "resumed"
	if len(skips) > 0 {
		verdict += " without " + rollout.Enumerate(slices.Concat(control.SkipUnits, control.SkipClusters), 10)
	}
	return decision{verdict, func() {
		c.refreshCursors()
		for _, skip := range skips {
			skip()
		}
		c.steering.resume(attribution(control))
	}}, nil
}

// refreshCursors gives what has failed a new chance, and voids the betweenUnits holds that passed before the wait.
func (c *controls) refreshCursors() {
	for _, at := range c.state.allTiers() {
		if c.state.Halted {
			at.tier.Cursor.Retry()
		}
		if !slices.Contains(at.tier.Due, rollout.BetweenUnits) {
			at.tier.Cursor.Lapse()
		}
	}
}

// skips returns a function for each skip that a control asks for, or refuses them all.
func (c *controls) skips(control rollout.Control) ([]func(), error) {
	state, skippedBy := c.state, "skipped "+attribution(control)
	var skips []func()
	for _, name := range control.SkipClusters {
		cluster := state.cluster(name)
		if cluster == nil {
			return nil, noSuchCluster(&state.planRun, name)
		}
		skips = append(skips, func() {
			cluster.Skipped = true
			cluster.Checked = true
			state.Skipped = appendFindings(state.Skipped, "cluster "+name, []string{skippedBy})
		})
	}
	for _, unit := range control.SkipUnits {
		tiers := tiersStuckOn(state, unit)
		if len(tiers) == 0 {
			return nil, fmt.Errorf("nothing has failed on, or waits for, a unit named %q; the status names those that can be skipped", unit)
		}
		for _, at := range tiers {
			if rollout.LacksNamespace(state.spec(at.tier).Workloads, unit) {
				return nil, fmt.Errorf("the tier has several namespaces, so name the unit as NAMESPACE/%s", strings.TrimPrefix(unit, "pod/"))
			}
			skips = append(skips, func() {
				at.tier.skipUnit(unit)
				state.Skipped = appendFindings(state.Skipped, state.where(at), []string{unit + " " + skippedBy})
			})
		}
	}
	return skips, nil
}

// tiersStuckOn finds the tiers that have failed on a unit or, if there are none, those that wait for it. A skip applies
// only there: other clusters have units of that name.
func tiersStuckOn(state *rolloutState, unit string) []scope {
	if unit == "" {
		return nil
	}
	if failed := state.tiersWhere(func(at scope) bool { return failedOn(state, at, unit) }); len(failed) > 0 {
		return failed
	}
	return state.tiersWhere(func(at scope) bool { return waitsOn(state, at, unit) })
}

// failedOn reports whether a failure of a tier names the unit as its own or, while the tier is active, in its text.
func failedOn(state *rolloutState, at scope, unit string) bool {
	cluster, tier := state.names(at)
	return slices.ContainsFunc(state.Failures, func(failure rollout.Failure) bool {
		if failure.Cluster != cluster || failure.Tier != tier {
			return false
		}
		mentioned := at.tier.Phase == rollout.Active && mentions(failure.Error(), unit)
		return failure.Unit == unit || mentioned
	})
}

// waitsOn reports whether the status shows a tier waiting for the unit.
func waitsOn(state *rolloutState, at scope, unit string) bool {
	if mentions(lookBackWait(state, at), unit) {
		return true
	}
	if at.tier.Phase != rollout.Active {
		return false
	}
	view := at.tier.View
	inFlight := slices.ContainsFunc(view.InFlight, func(move rollout.MoveStatus) bool { return move.Unit == unit })
	return inFlight || mentions(view.WaitsFor, unit)
}

// mentions reports whether a text has a name as a whole word, alone or as in "pod/NAME".
func mentions(text, name string) bool {
	return slices.ContainsFunc(strings.Fields(text), func(word string) bool {
		word = strings.Trim(word, `:;,()"`)
		return word == name || strings.HasSuffix(word, "/"+name)
	})
}
