package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"stagger.dev/stagger/rollout"
)

// checkpointToUndo answers the checkpoint query. The result is the input of a new run that rolls this closed one back.
func checkpointToUndo(state *rolloutState, control *rollout.Control) (checkpoint, error) {
	if control == nil {
		control = &rollout.Control{}
	}
	switch {
	case state.outcome == rollout.RolledBack && !slices.ContainsFunc(state.Clusters, (*clusterRun).skippedWithChange):
		return checkpoint{}, fmt.Errorf("%s has been rolled back already", state.Owner.Name)
	case !state.Changed:
		return checkpoint{}, errors.New("the rollout changed nothing, so there is nothing to undo")
	}
	toStep, err := stepToReturnTo(&state.checkpoint, control.ToStep)
	if err != nil {
		return checkpoint{}, err
	}
	undo, err := state.clone()
	if err != nil {
		return checkpoint{}, err
	}
	reopen(&undo, state.outcome == "")
	undo.turnBack(toStep, attribution(*control))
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
		cursor.Locked = false
		cursor.Lock = ""
		cursor.Flights = nil
	}
	closed.StartedAt = time.Time{}
	closed.Aborting = false
	closed.Failures = nil
	closed.Events = nil
	closed.Left = nil
	closed.Outbox = nil
	closed.Skipped = nil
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
