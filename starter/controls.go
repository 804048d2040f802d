package starter

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/remote"
	"stagger.dev/stagger/starter/session"
)

func (p Program) approveCommand() *cobra.Command {
	cmd, control := p.controlCommand(rollout.Approve)
	cmd.Use, cmd.Args = "approve NAME [APPROVAL]", takes(1, "NAME")
	cmd.Short = "Pass an approval"
	cmd.Long = "Pass an approval. Without APPROVAL, pass what is awaited now, and nothing later."
	cmd.Example = "  stagger approve shop-v42 europe\n  stagger approve shop-v42 first-zone --cluster eu-1"
	cmd.Flags().StringVar(&control.Cluster, "cluster", "", "the cluster in which to pass a tier's approval")
	return cmd
}

func (p Program) pauseCommand() *cobra.Command {
	cmd, _ := p.controlCommand(rollout.Pause)
	cmd.Short = "Start nothing more, and let the moves in flight finish"
	cmd.Example = `  stagger pause shop-v42 --reason "latency is up"`
	return cmd
}

func (p Program) resumeCommand() *cobra.Command {
	cmd, control := p.controlCommand(rollout.Resume)
	cmd.Short = "Go on after a pause or a halt"
	cmd.Example = "  stagger resume shop-v42\n  stagger resume shop-v42 --skip-unit ingester-a-3 --reason \"its disk is dead\""
	cmd.Flags().StringSliceVar(&control.SkipUnits, "skip-unit", nil, "go on without this unit; may be repeated")
	cmd.Flags().StringSliceVar(&control.SkipClusters, "skip-cluster", nil, "go on without this cluster; may be repeated")
	return cmd
}

func (p Program) rollbackCommand() *cobra.Command {
	cmd, control := p.controlCommand(rollout.Rollback)
	cmd.Use, cmd.Args = "rollback NAME [-- COMMAND...]", takesCommand(takes(0, "NAME"))
	cmd.Short = "Undo a rollout, open or closed"
	cmd.Long = `Undo a rollout, newest clusters and last tiers first, under the same budgets.

If the rollout has closed, this undoes the latest one of that name that changed something, and shows it.
If this Temporal knows none, as on a new CI runner, it goes by the rollback records in the clusters.

With a COMMAND, such as helm rollback, the workloads are withheld, the command is run here, once for
each cluster that the rollout changed, and its revert is rolled in order.

--dry-run shows what would be undone, in which order, and what would not. It changes nothing.`
	cmd.Example = "  stagger rollback shop-v42 --dry-run\n  stagger rollback shop-v42 --to-step canary\n  stagger rollback shop -- helm rollback shop 41"
	cmd.Flags().StringVar(&control.ToStep, "to-step", "", "go back only to the end of this step, and pause there")
	return cmd
}

func (p Program) abortCommand() *cobra.Command {
	cmd, _ := p.controlCommand(rollout.Abort)
	cmd.Short = "Stop and clean up, undoing nothing"
	cmd.Long = "Stop a rollout and remove its marks and locks, undoing nothing. List the targets that still carry the change."
	cmd.Example = `  stagger abort shop-v42 --reason "superseded by v43"`
	return cmd
}

// controlCommand is what the controls have in common. Flags of their own go into the control that it returns.
func (p Program) controlCommand(verb rollout.Verb) (*cobra.Command, *rollout.Control) {
	control := new(rollout.Control)
	withRun := p.withLatestRun
	cmd := &cobra.Command{
		Use:               string(verb) + " NAME",
		Args:              takes(0, "NAME"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			var command userCommand
			if verb == rollout.Rollback {
				command = commandOf(cmd, args)
				control.Command = command.name
			} else if len(args) > 1 {
				control.Approval = args[1]
			}
			control.By = sender(control.By)
			return withRun(cmd, args[0], func(c *connection, run remote.Run) error {
				return c.control(cmd.Context(), run, verb, *control, command)
			})
		},
	}
	attributionFlags(cmd, &control.By, &control.Reason)
	if verb == rollout.Rollback {
		options := recordFlags(cmd)
		withRun = func(cmd *cobra.Command, name string, act func(*connection, remote.Run) error) error {
			return p.withRollback(cmd, name, options, *control, act)
		}
	}
	return cmd, control
}

// attributionFlags declares --by and --reason.
func attributionFlags(cmd *cobra.Command, by, reason *string) {
	cmd.Flags().StringVar(by, "by", "", "who to record (default: your user name)")
	cmd.Flags().StringVar(reason, "reason", "", "why, for the record")
}

// sender is who to record in the audit trail: by if it is given, and else the user.
func sender(by string) string {
	if current, err := user.Current(); err == nil {
		return cmp.Or(by, current.Username)
	}
	return cmp.Or(by, os.Getenv("USER"))
}

// control delivers a control before anything moves, so that a suspended rollout does nothing between being woken and
// being paused. If nobody else would carry the control out, the command then stays to do so.
func (c *connection) control(ctx context.Context, run remote.Run, verb rollout.Verb, control rollout.Control, command userCommand) error {
	name := run.Name
	if err := refuseAutoroll(name, verb); err != nil {
		return err
	}
	if !run.Open && verb != rollout.Rollback {
		return fmt.Errorf("%s has ended as %s, so there is nothing to %s", name, run.State, verb)
	}
	if err := c.ensureAnswers(run); err != nil {
		return err
	}
	if holder, elsewhere := c.OtherWorker(); elsewhere {
		if err := holder.Reads(c.settings); err != nil {
			return err
		}
	}
	// An abort is over in moments, and its result is the list of what still carries the change.
	stay := verb == rollout.Abort || !run.Open || command.name != ""
	run, err := c.deliver(ctx, run, verb, control)
	if err != nil {
		return exitIfUnsure(ctx, name, err)
	}
	if !stay && c.Attended() {
		return nil
	}
	if err := c.Take(session.Moving); err != nil {
		return err
	}
	o := showOptions{run: run, followsControl: true, wanted: endWantedBy(verb), command: command}
	if command.name != "" {
		o.again = "stagger rollback " + rollout.ShellWord(name)
	}
	return c.show(ctx, o)
}

func refuseAutoroll(name string, verb rollout.Verb) error {
	if plan, ok := remote.Autorolled(name); ok {
		return fmt.Errorf("%s is an autoroll: `stagger autoroll stop %s` ends it, and `stagger %s %[2]s` is for its rollout", name, plan, verb)
	}
	return nil
}

// endWantedBy is the state in which a rollout has to end for a control to count as a success.
func endWantedBy(verb rollout.Verb) rollout.State {
	switch verb {
	case rollout.Abort:
		return rollout.Aborted
	case rollout.Rollback:
		return rollout.RolledBack
	default:
		return rollout.Completed
	}
}

// deliver sends a control and prints the verdict. It returns the run that carries the control out, which for the rollback of
// a closed rollout is a new one.
func (c *connection) deliver(ctx context.Context, run remote.Run, verb rollout.Verb, control rollout.Control) (remote.Run, error) {
	var verdict rollout.Verdict
	var err error
	hasReadPlan := run.PlanDigest != ""
	switch {
	case !run.Open:
		c.undo.Control = control
		c.attribute(control.By, control.Reason)
		run, err = c.rollouts.Undo(ctx, run, c.undo)
		verdict.Message = "rolling back"
	case !hasReadPlan && !c.Attended():
		// A verdict needs the plan, and reading that needs a worker that would also move the rollout.
		err = c.rollouts.Signal(ctx, run, verb, control)
		verdict.Message = string(verb) + " is queued, and applies before anything moves"
	default:
		verdict, err = c.rollouts.Control(ctx, run, verb, control)
	}
	if err == nil {
		c.allowTakeover(ctx, run, c.mayTakeOver)
		c.say("%s: %s", run.Name, verdict.Message)
	}
	return run, err
}
