package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/remote"
	"stagger.dev/stagger/starter/session"
)

func (p Program) autorollCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "autoroll",
		Short: "Run a plan whenever its targets have a pending change",
		// Without these, a misspelt subcommand would print the help and succeed.
		Args: takes(0, "start or stop"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return usageError(cmd, fmt.Errorf("unknown command %q: use start or stop", args[0]))
		},
	}
	cmd.AddCommand(p.autorollStartCommand(), p.autorollStopCommand())
	return cmd
}

func (p Program) autorollStartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "start FILE",
		Short:             "Watch a plan's targets; needs stagger serve or a Temporal service",
		Example:           "  stagger autoroll start plan.yaml",
		Args:              takes(0, "FILE"),
		ValidArgsFunction: completePlanFile,
	}
	replace := cmd.Flags().Bool("replace", false, "first stop an autoroll of this name that has another plan")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, err := readPlan(cmd, args[0])
		if err != nil {
			return err
		}
		settings, err := config.Load(cmd.Flags())
		if err != nil {
			return err
		}
		if err := requireLasting(settings, "autoroll"); err != nil {
			return err
		}
		v, err := p.connect(cmd, settings, false)
		if err != nil {
			return err
		}
		defer v.Close()
		if err := v.move(); err != nil {
			return err
		}
		return v.startAutoroll(cmd.Context(), file, *replace)
	}
	return cmd
}

func (v *visit) startAutoroll(ctx context.Context, file planFile, replace bool) error {
	id := rollout.AutorollID(file.Name)
	run, err := v.rollouts.Latest(ctx, id)
	if err != nil && !errors.Is(err, remote.ErrNotFound) {
		return err
	}
	if run.Open {
		switch status, err := v.rollouts.Autoroll(ctx, run); {
		case err != nil:
			return err
		case status.PlanDigest == file.Digest():
			v.say("%s is already running: %s", id, status.Reason)
			return nil
		case !replace:
			return fmt.Errorf("%s is running with another plan: pass --replace, or `stagger autoroll stop %s`", id, file.Name)
		}
		if err := v.stopAutoroll(ctx, run); err != nil {
			return err
		}
	}
	if err := v.rollouts.RequireWorker(ctx, v.settings.TaskQueue); err != nil {
		return err
	}
	if run, err = v.rollouts.Start(ctx, id, file.summary()+" whenever a change is pending", file.text, ""); err != nil {
		return unsure(ctx, id, err)
	}
	status, err := v.rollouts.Autoroll(ctx, run)
	if err == nil {
		v.say("%s has started: %s", id, status.Reason)
	}
	return unsure(ctx, id, err)
}

func (p Program) autorollStopCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "stop NAME",
		Short:             "Stop watching; a rollout that is open goes on",
		Example:           "  stagger autoroll stop shop",
		Args:              takes(0, "NAME"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, _ := remote.Autorolled(args[0])
			return p.visiting(cmd, rollout.AutorollID(name), func(v *visit, run remote.Run) error {
				if !run.Open {
					v.say("%s has already stopped", run.Name)
					return nil
				}
				if err := cmp.Or(v.requireQueue(run), v.Take(session.Answering)); err != nil {
					return err
				}
				return v.stopAutoroll(cmd.Context(), run)
			})
		},
	}
}

func (v *visit) stopAutoroll(ctx context.Context, run remote.Run) error {
	if err := v.rollouts.StopAutoroll(ctx, run); err != nil {
		return unsure(ctx, run.Name, err)
	}
	v.say("%s has stopped", run.Name)
	name, _ := remote.Autorolled(run.Name)
	if last, err := v.rollouts.Latest(ctx, name); err == nil && last.Open {
		v.say("Its rollout is still open: stagger status %s", rollout.ShellWord(name))
	}
	return nil
}

func (v *visit) autorollStatus(ctx context.Context, run remote.Run, o statusOptions) error {
	if o.watch {
		return errors.New("--watch is for a rollout, or for the list: `stagger status --watch` shows each rollout that an autoroll starts")
	}
	status, err := v.rollouts.Autoroll(ctx, run)
	switch {
	case err != nil:
		return err
	case o.json != nil:
		return printJSON(o.json, status)
	}
	v.say("%s has started %s: %s", run.Name, rollout.Count(status.Rollouts, "rollout"), status.Reason)
	return nil
}
