package nodes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"stagger.dev/stagger/rollout"
)

// Survey implements activities.Kind.
func (k *Kind) Survey(ctx context.Context, request rollout.Request) (rollout.Survey, error) {
	v, err := k.look(ctx, request)
	if err != nil {
		return rollout.Survey{}, err
	}
	var survey rollout.Survey
	if survey.Progress, err = v.progress(ctx); err != nil {
		return rollout.Survey{}, err
	}
	v.land(survey.ProgressByID())
	survey.Waves = v.waves()
	switch refusal, unsettled := v.refusal(), v.unsettled(); {
	case refusal != nil && len(v.flights) == 0:
		survey.Failure = refusal
	case refusal != nil:
	case unsettled != "":
		survey.Blocker = &rollout.Blocker{WaitsFor: unsettled}
	default:
		survey.Moves = v.offers()
		if err := v.weigh(ctx, survey.Moves); err != nil {
			return rollout.Survey{}, err
		}
		survey.Blocker = v.blocker()
		survey.Done = survey.Blocker == nil && len(survey.Moves) == 0 && len(v.flights) == 0
	}
	if len(survey.Moves) > 0 || len(v.flights) > 0 {
		survey.Blocker = nil
	}
	if survey.Done && request.Goal.Undo || request.Goal.Configuration {
		survey.Irreversible = v.irreversible()
	}
	survey.Recheck = v.recheck
	return survey, nil
}

// weigh keeps room in each node's move for the workloads that it will carry.
func (v *view) weigh(ctx context.Context, moves []rollout.Move) error {
	for i, move := range moves {
		if move.Object.Name == "" {
			continue
		}
		bulk, err := v.drain.Bulk(ctx, move.Object.Name)
		if err != nil {
			return err
		}
		moves[i].Bulk = len(move.Detail) + bulk
	}
	return nil
}

// land forgets the flights that are complete, so that the survey which ends one can offer the next.
func (v *view) land(progress map[string]rollout.Progress) {
	landed := func(f *flight) bool { return f != nil && progress[f.ID].Done }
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

func (v *view) unsettled() (waitsFor string) {
	for _, g := range v.groups {
		waitsFor = cmp.Or(waitsFor, g.MayResend)
	}
	return waitsFor
}

// blocker names something that stands between the tier and its goal, and that no move can put right.
func (v *view) blocker() *rollout.Blocker {
	undo := v.request.Goal.Undo
	var held, revert string
	for _, g := range v.groups {
		if undo && (g.Revert != "" || g.Irreversible != "") && g.count((*unit).waiting) == 0 {
			revert = cmp.Or(revert, g.Revert)
			continue
		}
		// What a surge asked for and never got is of no use once nothing is due. Cleanup takes the request back.
		short := g.Missing > g.Surplus || g.Missing > 0 && g.unasked() > 0
		if down := slices.DeleteFunc(slices.Clone(g.units), func(u *unit) bool { return !g.isDown(u) }); short || len(down) > 0 {
			return &rollout.Blocker{WaitsFor: fmt.Sprintf("%s to recover: %s", g.name, g.shortfall(down))}
		}
		for _, u := range g.units {
			if u.waiting() {
				held = cmp.Or(held, u.Hold)
			}
			// Whoever is removing it may yet give up.
			if u.Outdated && u.Leaving && !u.skipped && !undo {
				held = cmp.Or(held, withReason(u.name+" to be removed", u.Trouble))
			}
		}
	}
	for _, g := range v.groups {
		if g.count((*unit).waiting) > 0 {
			held = cmp.Or(held, "room in the budget of "+g.name)
		}
	}
	for _, stopped := range v.stopped {
		held = cmp.Or(held, stopped.WaitsFor())
	}
	if held == "" && revert == "" {
		return nil
	}
	return &rollout.Blocker{WaitsFor: cmp.Or(held, revert), Patient: held == ""}
}

// irreversible is asked last, so that the pools which can be rolled back are.
func (v *view) irreversible() string {
	var reasons []string
	for _, g := range v.groups {
		if g.Irreversible != "" {
			reasons = append(reasons, fmt.Sprintf("%s keeps %s: %s", g.name, rollout.Count(g.replaced, "changed node"), g.Irreversible))
		}
	}
	return strings.Join(reasons, "; ")
}
