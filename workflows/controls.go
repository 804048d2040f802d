package workflows

import (
	"errors"
	"fmt"

	"stagger.dev/stagger/rollout"
)

// controls decides what each control would do, or why it is refused. Deciding changes nothing, so an update's validator
// can do it too.
type controls struct {
	state    *rolloutState
	steering *steering
}

// decision is what a control would do.
type decision struct {
	verdict string
	// apply is nil if there is nothing to do.
	apply func()
}

func (c *controls) decide(verb rollout.Verb, control rollout.Control) (decision, error) {
	switch {
	case c.state.Aborting && verb == rollout.Abort:
		return decision{verdict: "already aborting"}, nil
	case c.state.Aborting:
		return decision{}, errors.New("the rollout is being aborted")
	case c.state.outcome != "":
		return decision{}, errors.New("the rollout is ending; try again once it has closed")
	}
	switch verb {
	case rollout.Approve:
		return c.approve(control)
	case rollout.Pause:
		return c.pause(control), nil
	case rollout.Resume:
		return c.resume(control)
	case rollout.Rollback:
		return c.rollBack(control)
	case rollout.Abort:
		return decision{"aborting; nothing will be undone", func() { c.steering.abort(attribution(control)) }}, nil
	}
	return decision{}, errors.New("no such control; use approve, pause, resume, abort or rollback")
}

func (c *controls) pause(control rollout.Control) decision {
	pause := func() { c.steering.pause(attribution(control)) }
	switch {
	case c.state.Paused:
		return decision{verdict: "already paused"}
	case c.state.Halted && c.state.autorolled:
		return decision{"the rollout is halted, and autoroll will not replace it until it is resumed", pause}
	case c.state.Halted:
		return decision{verdict: "the rollout is halted, and starts nothing until it is resumed"}
	}
	return decision{"pausing; moves in flight will finish", pause}
}

func (c *controls) rollBack(control rollout.Control) (decision, error) {
	state := c.state
	goal, err := rollbackGoalOf(&state.checkpoint, control)
	switch {
	case err != nil:
		return decision{}, err
	case state.replacement != nil:
		return decision{}, errors.New("the plan is being replaced; try again in a moment")
	case state.awaitsRival():
		return decision{}, errors.New("this run waits for an earlier one, and has changed nothing; abort it, then roll back again")
	case state.refused():
		return decision{}, errors.New("the rollout is being refused, and has changed nothing")
	case state.Back != nil && *state.Back == goal && !state.Paused && !state.Halted:
		return decision{verdict: "already rolling back"}, nil
	}
	verdict := "rolling back"
	if control.ToStep != "" {
		verdict = "going back to step " + control.ToStep + ", to pause there"
	}
	return decision{verdict, func() { c.steering.turnBack(goal, attribution(control)) }}, nil
}

func noSuchCluster(run *planRun, name string) error {
	names := make([]string, len(run.Clusters))
	for i, cluster := range run.Clusters {
		names[i] = cluster.name()
	}
	return fmt.Errorf("the rollout has no cluster %q; it has %s", name, rollout.Enumerate(names, 10))
}
