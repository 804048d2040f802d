package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// turnBack sets the rollout going backwards, to a step's state or to beforeAll.
func (r *root) turnBack(toStep int, why string) {
	r.checkpoint.turnBack(toStep, why)
	r.stops++
	r.interrupt()
}

func (c *checkpoint) turnBack(toStep int, why string) {
	c.Back, c.Why = &retreat{ToStep: toStep}, why
	c.Paused, c.Halted, c.Hold, c.Granted = false, false, holdRun{}, nil
	c.eachTier(func(_ *clusterRun, t *tierRun) {
		t.Hold = holdRun{}
		t.Cursor.Retry()
	})
}

// goBack undoes the newest clusters first.
func (r *root) goBack(ctx workflow.Context) {
	for step := len(r.Route) - 1; step >= beforeAll; step-- {
		clusters := r.clustersWhere(func(c *clusterRun) bool { return c.Step == step && !c.Skipped })
		slices.Reverse(clusters)
		if !inParallel(ctx, clusters, r.Route[max(step, 0)].MaxParallelClusters, r.undoCluster) {
			return
		}
	}
	for _, c := range r.clustersWhere(changedAndSkipped) {
		r.leave(place{cluster: c}, "skipped, so not rolled back; once it is back, run `stagger rollback` again")
	}
	switch {
	case ctx.Err() != nil:
	case r.Back.ToStep == beforeAll:
		r.outcome = rollout.RolledBack
	default:
		r.Step, r.Stage = r.Back.ToStep, stageAfter
		r.Back, r.Failures, r.Paused = nil, nil, true
		r.Why = "after going back to step " + r.Route[r.Step].Name
		r.note(ctx, place{}, "Paused "+r.Why)
	}
}

func changedAndSkipped(c *clusterRun) bool {
	return c.Skipped && slices.ContainsFunc(c.all(), func(t *tierRun) bool { return t.Cursor.Touched && t.Phase != rollout.Undone })
}

// undoCluster undoes the last tiers first, and stops short of one that is irreversible.
func (r *root) undoCluster(ctx workflow.Context, c *clusterRun) bool {
	tiers, goals := c.Tiers, r.Route.Goals(r.Back.ToStep, c.Cluster.Name, r.specs(c))
	if r.Back.ToStep == beforeAll {
		tiers = c.all()
		goals = slices.Repeat([]rollout.Goal{{Undo: true}}, len(tiers))
	}
	if r.evidence && !r.restoreConfiguration(ctx, c, tiers, goals) {
		return false
	}
	for i := len(tiers) - 1; i >= 0 && goals[i] != (rollout.Goal{}); i-- {
		at, t := place{c, tiers[i]}, tiers[i]
		switch {
		case t.Phase == rollout.Pending, t.Phase != rollout.Active && t.Goal == goals[i]:
			continue
		case !t.Cursor.Touched:
			r.release(ctx, at)
			t.Phase, t.Due = rollout.Pending, nil
			continue
		case r.spec(t).Irreversible:
			r.stopShort(ctx, at, "the plan marks it irreversible")
			return true
		case t.Goal.Configuration:
			// What has been skipped since the rollback began stays skipped.
			t.aim(goals[i])
		case t.Goal != goals[i]:
			// A unit that was skipped may carry the change all the same.
			t.Cursor.Skip = nil
			t.aim(goals[i])
		}
		if t.Irreversible == "" && !r.reach(ctx, at) {
			return false
		}
		if t.Irreversible != "" {
			r.stopShort(ctx, at, t.Irreversible)
			r.leaveRestored(c, tiers[:i])
			return true
		}
		if len(t.Cursor.Skip) > 0 {
			r.leave(at, "skipped, so not rolled back: "+rollout.Enumerate(t.Cursor.Skip, 10))
		}
		r.arrive(ctx, at)
	}
	return true
}

func (r *root) stopShort(ctx workflow.Context, at place, why string) {
	at.tier.Due = nil
	text := "not rolled back, nor are the tiers before it: " + why
	known := len(r.Left)
	if r.leave(at, text); len(r.Left) > known {
		r.note(ctx, at, "Left as it is, with the tiers before it: "+why)
	}
}

// undoCheckpoint answers the checkpoint query: it is the input of a new run that rolls this closed one back.
func (r *root) undoCheckpoint(control *rollout.Control) (checkpoint, error) {
	if control == nil {
		control = &rollout.Control{}
	}
	undo, err := r.clone()
	if err != nil {
		return checkpoint{}, err
	}
	// A run that was terminated never heard what its open legs had done.
	undo.eachTier(func(c *clusterRun, t *tierRun) {
		c.Skipped = false
		t.Cursor.Touched = t.Cursor.Touched || (t.Marked && r.outcome == "")
		t.Cursor.Locked, t.Cursor.Lock, t.Cursor.Flights = false, "", nil
	})
	switch {
	case r.outcome == rollout.RolledBack && !slices.ContainsFunc(r.Clusters, changedAndSkipped):
		return checkpoint{}, fmt.Errorf("%s has been rolled back already", r.Owner.Name)
	case !r.Changed:
		return checkpoint{}, errors.New("the rollout changed nothing, so there is nothing to undo")
	}
	toStep, err := r.stepToReturnTo(control.ToStep)
	if err != nil {
		return checkpoint{}, err
	}
	undo.StartedAt, undo.Aborting = time.Time{}, false
	undo.Failures, undo.Events, undo.Left, undo.Outbox, undo.Skipped = nil, nil, nil, nil, nil
	undo.turnBack(toStep, attribution(*control))
	undo.Controls = append(undo.Controls, rollout.ControlRecord{Verb: rollout.Rollback, Control: *control, Verdict: "rolling back"})
	return undo, nil
}

func (r *root) stepToReturnTo(name string) (int, error) {
	if name == "" {
		return beforeAll, nil
	}
	var passed []string
	for i, stop := range r.Route {
		behind := i < r.Step || (i == r.Step && (r.Stage == stageAfter || r.Stage == stageEnding))
		if r.Back != nil {
			behind = i <= r.Back.ToStep
		}
		if behind && stop.Name == name {
			return i, nil
		}
		if behind && stop.Name != "" {
			passed = append(passed, stop.Name)
		}
	}
	if len(passed) == 0 {
		return 0, fmt.Errorf("there is no step to go back to; roll back without naming %q", name)
	}
	return 0, fmt.Errorf("%q is not a step to go back to; choose from %s", name, rollout.Enumerate(passed, 10))
}
