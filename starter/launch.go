package starter

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/remote"
	"stagger.dev/stagger/starter/session"
)

// launch finds the rollout that the command means, or starts it.
//
// It looks before it starts a worker. A suspended rollout might otherwise finish first, and be taken for one that had
// closed long ago and be run again; or move on although the command is then refused.
func (v *visit) launch(ctx context.Context, file planFile, o runOptions) (run remote.Run, fresh bool, err error) {
	run, err = v.rollouts.Latest(ctx, file.Name)
	switch {
	case errors.Is(err, remote.ErrNotFound):
	case err != nil:
		return run, false, err
	case o.idempotencyKey != "":
		keyed, found, err := v.findKeyed(ctx, run, file, o.idempotencyKey)
		if err != nil || found {
			return keyed, false, err
		}
	}
	if run.Open {
		return run, false, v.attach(ctx, run, file, o)
	}
	if err := v.move(); err != nil {
		return run, false, err
	}
	if err := v.rollouts.RequireWorker(ctx, v.settings.TaskQueue); err != nil {
		return run, false, err
	}
	run, err = v.rollouts.Start(ctx, file.Name, file.summary(), file.text, o.idempotencyKey)
	return run, true, unsure(ctx, file.Name, err)
}

// findKeyed finds the closed rollout that had a key. One that was refused does not use its key up.
func (v *visit) findKeyed(ctx context.Context, latest remote.Run, file planFile, key string) (remote.Run, bool, error) {
	run, found, err := v.rollouts.Find(ctx, latest, func(run remote.Run) bool { return run.IdempotencyKey == key && !run.Refused() })
	if err != nil || !found || run.Open {
		return run, false, err
	}
	if run.PlanDigest != file.Digest() {
		return run, false, fmt.Errorf("%s has already run with the idempotency key %q, and with another plan: use a new key", file.Name, key)
	}
	v.notice("%s has already run with this idempotency key. Nothing is started.", file.Name)
	return run, true, nil
}

func (v *visit) attach(ctx context.Context, run remote.Run, file planFile, o runOptions) error {
	if err := v.requireQueue(run); err != nil {
		return err
	}
	// The same plan is another rollout once somebody has edited its targets.
	superseded := false
	differs := func() bool { return superseded || run.PlanDigest != "" && run.PlanDigest != file.Digest() }
	if !differs() || o.replace {
		if err := v.move(); err != nil {
			return err
		}
		status, err := v.rollouts.Loaded(ctx, run)
		if err != nil {
			return err
		}
		run.PlanDigest = status.PlanDigest
		superseded = o.replace && status.State == rollout.Halted &&
			slices.ContainsFunc(status.Failures, func(f rollout.Failure) bool { return f.Superseded })
	}
	switch {
	case !differs():
		v.notice("Reattaching to %s.", run.Name)
		if o.idempotencyKey != "" && o.idempotencyKey != run.IdempotencyKey {
			v.notice("Warning: it was started without the idempotency key %q, so once it has closed this command would start another.", o.idempotencyKey)
		}
		return nil
	case !o.replace:
		return fmt.Errorf("%s is open (%s) with another plan: pass --replace to supersede it, or first end it with `stagger rollback %[3]s` or `stagger abort %[3]s`",
			run.Name, run.State, rollout.ShellWord(run.Name))
	}
	verdict, err := v.rollouts.Replace(ctx, run, rollout.Replacement{Plan: file.text, By: sender(o.by), Reason: o.reason, IdempotencyKey: o.idempotencyKey})
	if err == nil {
		v.notice("%s: %s.", run.Name, verdict.Message)
	}
	return unsure(ctx, run.Name, err)
}

// move sees to it that the embedded server's rollouts move. Another command's worker may be the one to do that, but
// not if this command was pointed at other clusters: the plan would land on that worker's.
func (v *visit) move() error {
	if err := v.Take(session.Moving); err != nil {
		return err
	}
	holder, elsewhere := v.Worker()
	if !elsewhere {
		return nil
	}
	if err := holder.Suits(v.settings); err != nil {
		return err
	}
	v.notice("Process %d runs the worker, with its own settings.", holder.PID)
	return nil
}
