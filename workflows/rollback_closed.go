package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// checkpointToUndo answers the checkpoint query. The result is the input of a new run that rolls this closed one back.
func checkpointToUndo(state *rolloutState, control *rollout.Control) (checkpoint, error) {
	if control == nil {
		control = &rollout.Control{}
	}
	moreToUndo := slices.ContainsFunc(state.Clusters, (*clusterRun).skippedWithChange) ||
		state.anyTier(func(at scope) bool { return len(at.tier.StillWithheld) > 0 || at.cluster.Commanded })
	switch {
	case state.TakenOver != "":
		// The rollout has gone on elsewhere, so only the records know what it has changed.
		return checkpoint{Arrival: &arrival{Undo: &rollout.UndoRequest{Control: *control}}}, nil
	case state.outcome == rollout.RolledBack && !moreToUndo:
		return checkpoint{}, fmt.Errorf("%s has been rolled back already", state.Owner.Name)
	case !state.Changed:
		return checkpoint{}, errors.New("the rollout changed nothing, so there is nothing to undo")
	}
	goal, err := rollbackGoalOf(&state.checkpoint, *control)
	if err != nil {
		return checkpoint{}, err
	}
	undo, err := state.clone()
	if err != nil {
		return checkpoint{}, err
	}
	reopen(&undo, state.outcome == "")
	undo.turnBack(goal, attribution(*control))
	undo.Controls = append(undo.Controls, rollout.ControlRecord{Verb: rollout.Rollback, Control: *control, Verdict: "rolling back"})
	return undo, nil
}

// reopen clears what belonged to the closed run alone: its locks, its moves in flight, its skipped clusters and its story.
func reopen(closed *checkpoint, terminated bool) {
	for _, at := range closed.allTiers() {
		at.cluster.Skipped = false
		cursor := &at.tier.Cursor
		// A run that was terminated never heard what its open legs had done.
		if terminated && at.tier.Marked {
			cursor.Touched = true
		}
		// What stayed withheld is cleaned up again, since the revert may let it go.
		at.tier.Marked = at.tier.Marked || len(at.tier.StillWithheld) > 0
		cursor.Locked = false
		cursor.Lock = ""
		cursor.Flights = nil
	}
	closed.StartedAt = time.Time{}
	closed.Entered = stateEntry{}
	closed.Aborting = false
	closed.Failures = nil
	closed.Events = nil
	closed.Left = nil
	closed.Outbox = nil
	closed.Skipped = nil
}

// rollbackGoalOf reads what a rollback asks for.
func rollbackGoalOf(c *checkpoint, control rollout.Control) (rollbackGoal, error) {
	for _, at := range c.tiersWhere(func(at scope) bool { return at.tier.mayCarryChange() }) {
		if err := objectionToCommand(c.spec(at.tier), control); err != nil {
			return rollbackGoal{}, err
		}
	}
	toStep, err := stepToReturnTo(c, control.ToStep)
	return rollbackGoal{ToStep: toStep, Command: control.Command}, err
}

// objectionToCommand refuses a rollback whose command would revert a changed tier that must stay as it is.
func objectionToCommand(changed plan.Tier, control rollout.Control) error {
	if control.Command != "" && changed.Irreversible && changed.CanWithhold() {
		return fmt.Errorf("the plan marks tier %s irreversible, and a command would revert it too", changed.Name)
	}
	return nil
}

// stepToReturnTo finds the step that a rollback names. With no name it is beforeAll.
func stepToReturnTo(c *checkpoint, name string) (int, error) {
	if name == "" {
		return beforeAll, nil
	}
	var choices []string
	for i, step := range first(c.Route, lastStepRolled(c)+1) {
		if step.Name == name {
			return i, nil
		}
		if step.Name != "" {
			choices = append(choices, step.Name)
		}
	}
	if len(choices) == 0 {
		return 0, fmt.Errorf("there is no step to go back to; roll back without naming %q", name)
	}
	return 0, fmt.Errorf("%q is not a step to go back to; choose from %s", name, rollout.Enumerate(choices, 10))
}

// lastStepRolled is the last step whose clusters have all been rolled and are not being rolled back, or beforeAll.
func lastStepRolled(c *checkpoint) int {
	switch {
	case c.Back != nil:
		return c.Back.ToStep
	case c.Part == partAfter || c.Part == partEnding:
		return c.Step
	}
	return c.Step - 1
}
