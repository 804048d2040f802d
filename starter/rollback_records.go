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

// recordOptions are the flags of `stagger rollback` for a rollout that this Temporal doesn't know.
type recordOptions struct {
	clusters *clusterChoice
	replace  bool
}

func recordFlags(cmd *cobra.Command) *recordOptions {
	o := &recordOptions{clusters: clusterFlags(cmd)}
	cmd.Flags().Lookup("cluster").Usage = "go by the record in this cluster alone, a name or a label selector; may be repeated"
	cmd.Flags().Lookup("all-clusters").Usage = "go by the records, and look for them in every cluster"
	cmd.Flags().BoolVar(&o.replace, "replace", false, "take the rollout over from an embedded server that has stopped, and did not run in CI")
	return o
}

// withRollback connects, and acts on the run to which a rollback of a name goes. If this Temporal knows no such run, or the flags
// name clusters, that run is yet to be started from the clusters' records.
func (p Program) withRollback(cmd *cobra.Command, name string, o *recordOptions, act func(*connection, remote.Run) error) error {
	settings, err := config.Load(cmd.Flags())
	if err != nil {
		return err
	}
	request := rollout.UndoRequest{Clusters: o.clusters.terms, AllClusters: o.clusters.all}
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
	run, err := c.rollouts.Latest(cmd.Context(), name)
	_, isAutoroll := remote.Autorolled(name)
	switch {
	case errors.Is(err, remote.ErrNotFound) && !isAutoroll:
		run = remote.Run{Name: name, TaskQueue: settings.TaskQueue}
	case err != nil:
		return err
	case run.Open && request.NamesClusters():
		return fmt.Errorf("%s is open here, and rolls back in all its clusters: leave --cluster out", name)
	}
	c.undo, c.mayTakeOver = request, o.replace
	if err := c.aimRollback(cmd.Context(), run); err != nil {
		return err
	}
	return act(c, run)
}

// allowTakeover passes --replace on to a rollout, which needs it only if it finds its name open in another installation.
func (c *connection) allowTakeover(ctx context.Context, run remote.Run, allowed bool) {
	if allowed && run.Open {
		c.rollouts.AllowTakeover(ctx, run)
	}
}
