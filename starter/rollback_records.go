package starter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/remote"
	"stagger.dev/stagger/starter/session"
	"stagger.dev/stagger/worker"
)

// recordOptions are the flags of `stagger rollback` that are no part of the control.
type recordOptions struct {
	clusters *clusterChoice
	replace  bool
	dryRun   bool
	format   *string
}

func recordFlags(cmd *cobra.Command) *recordOptions {
	o := &recordOptions{clusters: clusterFlags(cmd)}
	cmd.Flags().Lookup("cluster").Usage = "go by the record in this cluster alone, a name or a label selector; may be repeated"
	cmd.Flags().Lookup("all-clusters").Usage = "go by the records, and look for them in every cluster"
	cmd.Flags().BoolVar(&o.replace, "replace", false, "take the rollout over from an embedded server that has stopped, and did not run in CI")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "show what would be undone, in which order, and what would not")
	o.format = outputFlag(cmd)
	return o
}

// withRollback connects, and acts on the run to which a rollback of a name goes. With --dry-run it only says what that would do.
func (p Program) withRollback(
	cmd *cobra.Command, name string, o *recordOptions, control rollout.Control, act func(*connection, remote.Run) error,
) error {
	request := rollout.UndoRequest{Clusters: o.clusters.terms, AllClusters: o.clusters.all, Control: control}
	if o.dryRun {
		return p.dryRunRollback(cmd, name, request, *o.format == "json")
	}
	if *o.format == "json" {
		return usageError(cmd, errors.New("-o json goes with --dry-run; `stagger status NAME -o json` tells how a rollback goes"))
	}
	settings, err := config.Load(cmd.Flags())
	if err != nil {
		return err
	}
	c, err := p.connect(cmd, settings, false)
	if errors.Is(err, session.ErrNoState) {
		// A misspelt name must leave no state folder behind.
		logLibrariesTo(slog.New(slog.DiscardHandler))
		if err := worker.RequireRecord(cmd.Context(), settings, name, request); err != nil {
			return err
		}
		c, err = p.connect(cmd, settings, true)
	}
	if err != nil {
		return err
	}
	defer c.Close()
	run, err := c.runToUndo(cmd.Context(), name, request)
	if err != nil {
		return err
	}
	c.undo, c.mayTakeOver = request, o.replace
	if err := c.aimRollback(cmd.Context(), run); err != nil {
		return err
	}
	return act(c, run)
}

// runToUndo finds the latest run of a name. If this Temporal knows none, it returns one that is yet to be started from the
// clusters' records.
func (c *connection) runToUndo(ctx context.Context, name string, request rollout.UndoRequest) (remote.Run, error) {
	run, err := c.rollouts.Latest(ctx, name)
	_, isAutoroll := remote.Autorolled(name)
	switch {
	case errors.Is(err, remote.ErrNotFound) && !isAutoroll:
		return remote.Run{Name: name, TaskQueue: c.settings.TaskQueue}, nil
	case err == nil && run.Open && request.NamesClusters():
		return run, fmt.Errorf("%s is open here, and rolls back in all its clusters: leave --cluster out", name)
	}
	return run, err
}

// allowTakeover passes --replace on to a rollout, which needs it only if it finds its name open in another installation.
func (c *connection) allowTakeover(ctx context.Context, run remote.Run, allowed bool) {
	if allowed && run.Open {
		c.rollouts.AllowTakeover(ctx, run)
	}
}
