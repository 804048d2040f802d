package starter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/remote"
	"stagger.dev/stagger/starter/session"
)

type runOptions struct {
	detach, replace bool
	waitTimeout     time.Duration
	idempotencyKey  string
	by, reason      string
}

func (p Program) runCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run FILE",
		Short: "Start a rollout and show it",
		Long: `Start the rollout that a plan describes, and show it. FILE may be - for standard input.

While the rollout is open, running the same plan again reattaches. Once it has closed, the name
starts afresh, unless --idempotency-key matches.

Exit codes:
    0  completed
    1  closed without completing: rolled back or aborted
    2  refused, with nothing changed
    3  halted and still open
    4  still going: --wait-timeout passed, or Temporal was lost
   70  halted on timeouts alone
  130  interrupted`,
		Example: `  stagger run plan.yaml
  stagger run plan.yaml --idempotency-key "$GIT_SHA" --wait-timeout 30m
  stagger run fixed.yaml --replace --reason "the right image"`,
		Args:              takes(0, "FILE"),
		ValidArgsFunction: completePlanFile,
		RunE:              func(cmd *cobra.Command, args []string) error { return p.run(cmd, args[0], o) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.detach, "detach", false, "return once the rollout has passed its preflight; needs stagger serve or a Temporal service")
	flags.DurationVar(&o.waitTimeout, "wait-timeout", 0, "stop waiting after this long, with exit code 4")
	flags.BoolVar(&o.replace, "replace", false, "supersede an open rollout of this name that has another plan")
	flags.StringVar(&o.idempotencyKey, "idempotency-key", "", "report the rollout of this name that had this key, instead of starting another")
	attributionFlags(cmd, &o.by, &o.reason)
	return cmd
}

func (p Program) run(cmd *cobra.Command, path string, o runOptions) error {
	if o.waitTimeout < 0 {
		return usageError(cmd, errors.New("--wait-timeout is negative"))
	}
	file, err := readPlan(cmd, path)
	if err != nil {
		return err
	}
	settings, err := config.Load(cmd.Flags())
	if err != nil {
		return err
	}
	if o.detach {
		if err := requireLasting(settings, "--detach"); err != nil {
			return err
		}
	}
	v, err := p.connect(cmd, settings, true)
	if err != nil {
		return err
	}
	defer v.Close()
	show := showing{wanted: rollout.Completed, timeout: o.waitTimeout, detach: o.detach, again: o.again(path)}
	// The loser of a race to start the name comes round again, and finds it open.
	for err = remote.ErrOpen; errors.Is(err, remote.ErrOpen); {
		show.run, show.fresh, err = v.launch(cmd.Context(), file, o)
	}
	if err != nil {
		return err
	}
	return v.show(cmd.Context(), show)
}

// again is the command that reattaches. There is none for a plan that came from standard input.
func (o runOptions) again(path string) string {
	switch {
	case path == "-":
		return ""
	case o.idempotencyKey != "":
		return "stagger run " + rollout.ShellWord(path) + " --idempotency-key " + rollout.ShellWord(o.idempotencyKey)
	}
	return "stagger run " + rollout.ShellWord(path)
}

// requireLasting refuses what would come to a stop with this command.
func requireLasting(settings config.Settings, what string) error {
	if _, external, err := config.Temporal(); err != nil || external || session.Served(settings) {
		return err
	}
	return fmt.Errorf("%s needs something that goes on after this command: start `stagger serve`, or set TEMPORAL_ADDRESS", what)
}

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
	differs := func() bool { return run.PlanDigest != "" && run.PlanDigest != file.Digest() }
	if !differs() || o.replace {
		if err := v.move(); err != nil {
			return err
		}
		status, err := v.rollouts.Loaded(ctx, run)
		if err != nil {
			return err
		}
		run.PlanDigest = status.PlanDigest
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
