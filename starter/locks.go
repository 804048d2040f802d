package starter

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/activities/locks"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/display"
)

// clusterCommand completes a command that does one thing in each chosen cluster, and prints a line about it.
func clusterCommand(cmd *cobra.Command, act clusterAction[string]) *cobra.Command {
	choice := clusterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		lines, err := inClusters(cmd, choice, func(ctx context.Context, store *locks.Locks, cluster rollout.Cluster) (string, error) {
			line, err := act(ctx, store, cluster)
			return cluster.Name + ": " + line, err
		})
		for _, line := range lines {
			fmt.Fprintln(cmd.OutOrStdout(), rollout.Plain(line))
		}
		return err
	}
	return cmd
}

func freezeCommand() *cobra.Command {
	var freeze locks.Freeze
	cmd := &cobra.Command{
		Use:     "freeze",
		Short:   "Hold all rollouts in a cluster",
		Long:    "Hold all rollouts in a cluster, whoever runs them. Moves in flight finish, and rollbacks go on. It needs no Temporal.",
		Example: "  stagger freeze --cluster region=eu --reason \"incident 4711\" --except hotfix-v43",
		Args:    takes(0),
		PreRun:  func(*cobra.Command, []string) { freeze.By = sender(freeze.By) },
	}
	attributionFlags(cmd, &freeze.By, &freeze.Reason)
	cmd.Flags().StringSliceVar(&freeze.Except, "except", nil, "a rollout that may go on; may be repeated")
	return clusterCommand(cmd, func(ctx context.Context, store *locks.Locks, cluster rollout.Cluster) (string, error) {
		earlier, err := store.Freeze(ctx, cluster, freeze)
		line := "frozen " + display.Freeze(freeze)
		if earlier != nil {
			line += "; this replaces the freeze " + display.Freeze(*earlier)
		}
		return line, err
	})
}

func unfreezeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "unfreeze",
		Short:   "Lift a cluster's freeze",
		Example: "  stagger unfreeze --cluster region=eu",
		Args:    takes(0),
	}
	return clusterCommand(cmd, func(ctx context.Context, store *locks.Locks, cluster rollout.Cluster) (string, error) {
		lifted, err := store.Unfreeze(ctx, cluster)
		if lifted == nil {
			return "was not frozen", err
		}
		return "lifted the freeze " + display.Freeze(*lifted), err
	})
}

func unlockCommand() *cobra.Command {
	var holder locks.Holder
	cmd := &cobra.Command{
		Use:   "unlock NAME",
		Short: "Take a lost rollout's locks from it",
		Long: `Take a rollout's locks from it, so that others may change its targets. It needs no Temporal.

This is for a rollout whose Temporal or state folder is gone. It does not stop the rollout:
end one that still exists with stagger abort, which frees its locks too. To finish or undo
the rollout of an embedded server that is gone, stagger run and stagger rollback need no unlock.`,
		Example: "  stagger unlock shop-v42 --cluster eu-1",
		Args:    takes(0, "NAME"),
		PreRun:  func(_ *cobra.Command, args []string) { holder.Rollout = args[0] },
	}
	cmd.Flags().StringVar(&holder.Installation, "installation", "", "only the rollout of this installation, as stagger locks shows it")
	return clusterCommand(cmd, func(ctx context.Context, store *locks.Locks, cluster rollout.Cluster) (string, error) {
		released, err := store.Unlock(ctx, cluster, holder)
		if len(released) == 0 {
			return holder.Rollout + " holds no lock", err
		}
		var names []string
		for _, lock := range released {
			names = append(names, display.LockName(lock))
		}
		return fmt.Sprintf("took %s from %s: %s", rollout.Count(len(released), "lock"), holder.Rollout, rollout.Enumerate(names, 10)), err
	})
}

func locksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "locks",
		Short:   "List a cluster's locks and its freeze",
		Example: "  stagger locks --all-clusters",
		Args:    takes(0),
	}
	choice := clusterFlags(cmd)
	format := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// The clusters that have answered are listed even if others have not.
		listings, err := inClusters(cmd, choice, listLocks)
		switch {
		case len(listings) == 0:
		case *format == "json":
			return cmp.Or(printJSON(cmd.OutOrStdout(), listings), err)
		default:
			display.NewScreen(cmd.OutOrStdout()).Print(display.Locks(listings, time.Now()))
		}
		return err
	}
	return cmd
}

func listLocks(ctx context.Context, store *locks.Locks, cluster rollout.Cluster) (display.ClusterLocks, error) {
	listing, err := store.List(ctx, cluster)
	return display.ClusterLocks{Cluster: cluster.Name, Listing: listing}, err
}
