package starter

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/display"
	"stagger.dev/stagger/starter/remote"
)

// statusOptions are the flags of `stagger status`.
type statusOptions struct {
	watch bool
	// json is where JSON goes, or nil for text.
	json io.Writer
}

func (p Program) statusCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show one rollout, or list all",
		Long:  "Show one rollout, or with autoroll/NAME an autoroll, or list all. This never makes a suspended rollout move.",
		Example: `  stagger status
  stagger status shop-v42 --watch
  stagger status shop-v42 -o json | jq -r .state
  stagger status shop-v42 -o plan > plan.yaml`,
		Args:              takes(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	format := choiceFlag(cmd, "output", "o", "format of the output; plan prints the rollout's plan", "text", "json", "plan")
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "keep showing it until it closes; with -o json, one document a line")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *format == "json" {
			o.json = cmd.OutOrStdout()
		}
		switch printsPlan := *format == "plan"; {
		case printsPlan && len(args) == 0, printsPlan && o.watch:
			return usageError(cmd, errors.New("-o plan takes a NAME, and no --watch"))
		case printsPlan:
			return p.withLatestRun(cmd, args[0], func(c *connection, run remote.Run) error { return c.printPlan(cmd.Context(), run) })
		case len(args) > 0:
			return p.withLatestRun(cmd, args[0], func(c *connection, run remote.Run) error { return c.status(cmd.Context(), run, o) })
		}
		return p.listRollouts(cmd, o)
	}
	return cmd
}

// status is `stagger status NAME`.
func (c *connection) status(ctx context.Context, run remote.Run, o statusOptions) error {
	name := run.Name
	if run.Open {
		if err := c.ensureAnswers(run); err != nil {
			return err
		}
	}
	if _, ok := remote.Autorolled(name); ok {
		return c.autorollStatus(ctx, run, o)
	}
	status, err := c.rollouts.Status(ctx, run)
	if err != nil {
		return err
	}
	// A halted or paused rollout would stand still anyway.
	wouldMove := status.Finishing || !slices.Contains([]rollout.State{rollout.Halted, rollout.Paused}, status.State)
	if run.Open && wouldMove && !c.Attended() {
		c.notice("%s is suspended: nothing moves until `stagger run` with its plan, or `stagger serve`.", name)
	}
	if !run.Open && c.IsEmbedded() {
		// The name may have been run since from another state folder, as by a CI job.
		defer c.tellOfHolders(ctx, name)
	}
	switch {
	case o.watch && o.json != nil:
		_, err = c.rollouts.Follow(ctx, run, jsonLines{display.JSON(o.json), c}, never)
		return exitIfLost(ctx, err)
	case o.json != nil:
		return printJSON(o.json, status)
	case o.watch && run.Open:
		watcher := c.screen.Watch(recentEvents, func() string { return c.Link(name) })
		status, err = c.rollouts.Follow(ctx, run, watcher, never)
		watcher.Close()
		if err != nil {
			return exitIfLost(ctx, err)
		}
		c.screen.Print("\n")
	}
	c.screen.Print(c.report(status))
	return nil
}

// never has a follower stay until the rollout closes.
func never(rollout.Status) bool { return false }

// jsonLines writes each status as a line of JSON.
type jsonLines struct {
	encoder    *json.Encoder
	connection *connection
}

func (j jsonLines) Show(status rollout.Status) { _ = j.encoder.Encode(status) }

func (j jsonLines) Trouble(err error) {
	if err != nil {
		j.connection.notice("Retrying: %v", err)
	}
}
