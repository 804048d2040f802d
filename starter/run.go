package starter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/display"
	"stagger.dev/stagger/starter/remote"
	"stagger.dev/stagger/starter/session"
)

// runOptions are the flags of `stagger run`.
type runOptions struct {
	detach, replace bool
	waitTimeout     time.Duration
	idempotencyKey  string
	by, reason      string
	command         userCommand
	format          *string
}

func (p Program) runCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run FILE [-- COMMAND...]",
		Short: "Start a rollout and show it",
		Long: `Start the rollout that a plan describes, and show it. FILE may be - for standard input.

With a COMMAND, such as helm upgrade, the plan's workloads are withheld, the command is run here,
once for each cluster in its turn, and what it changed is rolled in the plan's order.

While the rollout is open, running the same plan again reattaches. Once it has closed, the name
starts afresh, unless --idempotency-key matches.

The rollout records who started it: your user and host, in CI the job and its commit, and --by and --reason.
With -o json, the last status goes to standard output, and everything else to standard error.

Exit codes:
    0  completed
    1  closed without completing: rolled back or aborted
    2  refused, with nothing changed
    3  halted and still open, or the command failed
    4  still going: --wait-timeout passed, or Temporal or the workers were lost
   70  halted on timeouts alone
  130  interrupted`,
		Example: `  stagger run plan.yaml --reason "fix for the checkout timeouts"
  stagger run plan.yaml -- helm upgrade shop ./chart
  stagger run plan.yaml --idempotency-key "$GIT_SHA" --wait-timeout 30m
  stagger run fixed.yaml --replace --reason "the right image"`,
		Args:              takesCommand(takes(0, "FILE")),
		ValidArgsFunction: completePlanFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.command = commandOf(cmd, args)
			return p.run(cmd, args[0], o)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.detach, "detach", false, "return once the rollout has passed its preflight; needs stagger serve or a Temporal service")
	flags.DurationVar(&o.waitTimeout, "wait-timeout", 0, "stop waiting after this long, with exit code 4")
	flags.BoolVar(&o.replace, "replace", false, "supersede an open rollout of this name that has another plan, or whose embedded server has stopped")
	flags.StringVar(&o.idempotencyKey, "idempotency-key", "", "report the rollout of this name that had this key, instead of starting another")
	attributionFlags(cmd, &o.by, &o.reason)
	o.format = outputFlag(cmd)
	return cmd
}

func (p Program) run(cmd *cobra.Command, path string, o runOptions) error {
	if o.waitTimeout < 0 {
		return usageError(cmd, errors.New("--wait-timeout is negative"))
	}
	if o.detach && o.command.name != "" {
		return usageError(cmd, errors.New("--detach would leave nobody to run the command"))
	}
	file, err := readPlanFor(cmd, path, o.command)
	if err != nil {
		return err
	}
	settings, err := config.Load(cmd.Flags())
	if err != nil {
		return err
	}
	if o.detach {
		if err := requireLastingWorker(settings, "--detach"); err != nil {
			return err
		}
	}
	c, err := p.connect(cmd, settings, true)
	if err != nil {
		return err
	}
	defer c.Close()
	c.attribute(o.by, o.reason)
	if *o.format == "text" {
		return c.launchAndShow(cmd.Context(), path, file, o)
	}
	// Standard output is for the one document.
	c.screen, c.output = display.NewScreen(cmd.ErrOrStderr()), cmd.ErrOrStderr()
	err = c.launchAndShow(cmd.Context(), path, file, o)
	if c.seen.State == "" {
		return err
	}
	return errors.Join(err, printJSON(cmd.OutOrStdout(), c.seen))
}

// launchAndShow starts the rollout of a plan or joins it, and stays with it.
func (c *connection) launchAndShow(ctx context.Context, path string, file planFile, o runOptions) (err error) {
	show := showOptions{wanted: rollout.Completed, timeout: o.waitTimeout, detach: o.detach, again: o.again(path), command: o.command}
	for {
		show.run, show.fresh, err = c.launch(ctx, file, o)
		switch {
		case errors.Is(err, remote.ErrOpen):
			// The loser of a race to start the name comes round again, and finds it open.
		case err != nil:
			return err
		default:
			return c.show(ctx, show)
		}
	}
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

// requireLastingWorker refuses an option whose work would come to a stop with this command. what names the option.
func requireLastingWorker(settings config.Settings, what string) error {
	_, external, err := config.Temporal()
	if err != nil {
		return err
	}
	if external || session.Served(settings) {
		return nil
	}
	return fmt.Errorf("%s needs something that goes on after this command: start `stagger serve`, or set TEMPORAL_ADDRESS", what)
}
