package nodes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stagger.dev/stagger/rollout"
)

// survey judges the tier, given the progress of its flights, once those that are complete have landed.
func (v *view) survey(progress []rollout.Progress) rollout.Survey {
	survey := rollout.Survey{Progress: progress}
	if v.memoChanged {
		survey.Memo = rollout.Pack(v.memo)
	}
	survey.Waves = v.waves()
	refusal := v.refusal()
	providerWait := v.providerWait()
	if refusal == nil && providerWait == "" {
		survey.Moves = v.offers()
	}
	switch {
	case len(survey.Moves) > 0, len(v.flights) > 0:
		// A refusal too waits until the flights have come to a safe end.
	case refusal != nil:
		survey.Failure = refusal
	case providerWait != "":
		survey.Blocker = &rollout.Blocker{WaitsFor: providerWait}
	default:
		survey.Blocker = v.blocker()
		survey.Done = survey.Blocker == nil
	}
	// A rollback learns of what is irreversible last, so that the pools which can be rolled back are.
	rolledBack := survey.Done && v.request.Goal.Undo
	if rolledBack || v.request.Goal.Configuration {
		survey.Irreversible = v.irreversible()
	}
	survey.Recheck = v.recheck
	return survey
}

// land forgets the flights that are complete, so that the survey which ends one can offer the next.
func (v *view) land(progress []rollout.Progress) {
	byID := rollout.Survey{Progress: progress}.ProgressByID()
	landed := func(f *flight) bool { return f != nil && byID[f.ID].Done }
	for _, f := range v.flights {
		if landed(f) {
			v.countArrivals(f)
		}
	}
	v.flights = slices.DeleteFunc(v.flights, landed)
	for _, g := range v.groups {
		g.flights = slices.DeleteFunc(g.flights, landed)
		for _, u := range g.units {
			if landed(u.flight) {
				u.flight = nil
			}
		}
	}
}

// refusal returns the failure of the first group that must not be rolled, or nil.
func (v *view) refusal() *rollout.Failure {
	for _, g := range v.groups {
		if g.Refusal != "" {
			return g.refused()
		}
	}
	return nil
}

func (g *group) refused() *rollout.Failure {
	return &rollout.Failure{Object: g.name, Cause: g.ID + ": " + g.Refusal, Superseded: g.Superseded}
}

// providerWait is what a provider waits for before its members can be judged.
func (v *view) providerWait() (waitsFor string) {
	for _, g := range v.groups {
		waitsFor = cmp.Or(waitsFor, g.WaitsFor)
	}
	return waitsFor
}

// blocker names what keeps a tier that has no move from its goal, or returns nil if the tier is there. The most telling
// cause goes first. The wait for somebody's revert goes last, since it counts against no timeout.
func (v *view) blocker() *rollout.Blocker {
	var waitsFor, revert string
	for _, g := range v.groups {
		if v.request.Goal.Undo && !g.reversible() && !g.has((*unit).waiting) {
			revert = cmp.Or(revert, g.Revert)
			continue
		}
		if down := g.where((*unit).down); len(down) > 0 || g.lacksMachines() {
			return &rollout.Blocker{WaitsFor: fmt.Sprintf("%s to recover: %s", g.name, g.shortfall(down))}
		}
		waitsFor = cmp.Or(waitsFor, v.unitWait(g))
	}
	for _, g := range v.groups {
		if g.has((*unit).waiting) {
			waitsFor = cmp.Or(waitsFor, "room in the budget of "+g.name)
		}
	}
	for _, stopped := range v.stopped {
		waitsFor = cmp.Or(waitsFor, stopped.WaitsFor())
	}
	switch {
	case waitsFor != "":
		return &rollout.Blocker{WaitsFor: waitsFor}
	case revert != "":
		return &rollout.Blocker{WaitsFor: revert, Patient: true}
	}
	return nil
}

// lacksMachines reports whether the group is missing any that matter. What a surge asked for and never got is of no use
// once nothing is due, and Cleanup takes that request back.
func (g *group) lacksMachines() bool {
	if g.unasked() > 0 {
		return g.Missing > 0
	}
	return g.Missing > g.Surplus
}

// unitWait returns what the first unit of a group waits for that is blocked, or that somebody else is removing.
func (v *view) unitWait(g *group) string {
	for _, u := range g.units {
		if u.waiting() && u.BlockedBy != "" {
			return u.BlockedBy
		}
		// Whoever is removing it may yet give up.
		mayStay := u.Leaving && !u.Retired
		if u.Outdated && mayStay && !u.skipped && !v.request.Goal.Undo {
			return withReason(u.name+" to be removed", u.Trouble)
		}
	}
	return ""
}

// irreversible says which groups a rollback can't undo, and why.
func (v *view) irreversible() string {
	var reasons []string
	for _, g := range v.groups {
		if g.Irreversible != "" {
			reasons = append(reasons, fmt.Sprintf("%s keeps %s: %s", g.name, rollout.Count(g.replaced, "changed node"), g.Irreversible))
		}
	}
	return strings.Join(reasons, "; ")
}
