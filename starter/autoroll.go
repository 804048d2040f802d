package starter

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/remote"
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
		file, err := readPlanFor(cmd, args[0], userCommand{})
		if err != nil {
			return err
		}
		settings, err := config.Load(cmd.Flags())
		if err != nil {
			return err
		}
		if err := requireLastingWorker(settings, "autoroll"); err != nil {
			return err
		}
		c, err := p.connect(cmd, settings, false)
		if err != nil {
			return err
		}
		defer c.Close()
		if err := c.ensureWorker(); err != nil {
			return err
		}
		return c.startAutoroll(cmd.Context(), file, *replace)
	}
	return cmd
}

// startAutoroll starts the autoroll of a plan. One that runs the same plan is left alone, and one that runs another is
// stopped first if replace allows it.
func (c *connection) startAutoroll(ctx context.Context, file planFile, replace bool) error {
	id := rollout.AutorollID(file.Name)
	run, err := c.rollouts.Latest(ctx, id)
	if err != nil && !errors.Is(err, remote.ErrNotFound) {
		return err
	}
	if run.Open {
		if err := c.requireContext(ctx, run); err != nil {
			return err
		}
		status, err := c.rollouts.Autoroll(ctx, run)
		switch {
		case err != nil:
			return err
		case status.PlanDigest == file.Digest():
			c.say("%s is already running: %s", id, status.Reason)
			return nil
		case !replace:
			return fmt.Errorf("%s is running with another plan: pass --replace, or `stagger autoroll stop %s`", id, file.Name)
		}
		if err := c.stopAutoroll(ctx, run); err != nil {
			return err
		}
	}
	if err := c.rollouts.RequireWorker(ctx, c.settings.TaskQueue); err != nil {
		return err
	}
	run, err = c.rollouts.Start(ctx, id, file.summary()+" whenever a change is pending", file.text, "")
	if err != nil {
		return exitIfUnsure(ctx, id, err)
	}
	status, err := c.rollouts.Autoroll(ctx, run)
	if err != nil {
		return exitIfUnsure(ctx, id, err)
	}
	c.say("%s has started: %s", id, status.Reason)
	return nil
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
			return p.withLatestRun(cmd, rollout.AutorollID(name), func(c *connection, run remote.Run) error {
				if !run.Open {
					c.say("%s has already stopped", run.Name)
					return nil
				}
				if err := c.ensureAnswers(run); err != nil {
					return err
				}
				return c.stopAutoroll(cmd.Context(), run)
			})
		},
	}
}

func (c *connection) stopAutoroll(ctx context.Context, run remote.Run) error {
	if err := c.rollouts.StopAutoroll(ctx, run); err != nil {
		return exitIfUnsure(ctx, run.Name, err)
	}
	c.say("%s has stopped", run.Name)
	name, _ := remote.Autorolled(run.Name)
	if last, err := c.rollouts.Latest(ctx, name); err == nil && last.Open {
		c.say("Its rollout is still open: stagger status %s", rollout.ShellWord(name))
	}
	c.say("If its plan withholds workloads, they stay withheld until `stagger run` runs that plan.")
	return nil
}

func (c *connection) autorollStatus(ctx context.Context, run remote.Run, o statusOptions) error {
	if o.watch {
		return errors.New("--watch is for a rollout, or for the list: `stagger status --watch` shows each rollout that an autoroll starts")
	}
	status, err := c.rollouts.Autoroll(ctx, run)
	switch {
	case err != nil:
		return err
	case o.json != nil:
		return printJSON(o.json, status)
	}
	c.say("%s has started %s: %s", run.Name, rollout.Count(status.Rollouts, "rollout"), status.Reason)
	return nil
}
