package starter

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/starter/display"
	"stagger.dev/stagger/starter/remote"
)

func (p Program) historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history NAME",
		Short: "List the rollouts of one name",
		Long: `List the rollouts of one name that Temporal still has, newest first: when each began, how it ended,
what it changed, and who started it. It needs no worker, and never makes a suspended rollout move.`,
		Example:           "  stagger history shop\n  stagger history shop -o json | jq -r '.[].startedBy.commit'",
		Args:              takes(0, "NAME"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	format := outputFlag(cmd)
	limit := cmd.Flags().Int("limit", 50, "list at most this many")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if plan, isAutoroll := remote.Autorolled(args[0]); isAutoroll {
			return fmt.Errorf("%s is an autoroll: `stagger history %s` lists its rollouts", args[0], plan)
		}
		if *limit < 1 {
			return usageError(cmd, errors.New("--limit must be at least 1"))
		}
		return p.withLatestRun(cmd, args[0], func(c *connection, latest remote.Run) error {
			// One more than the limit tells whether the list is whole.
			runs, err := c.rollouts.History(cmd.Context(), latest, *limit+1)
			if err != nil {
				return err
			}
			if len(runs) > *limit {
				runs = runs[:*limit]
				c.notice("There are earlier ones too. A higher --limit lists them.")
			}
			if *format == "json" {
				return printJSON(cmd.OutOrStdout(), runs)
			}
			c.screen.Print(display.History(runs, time.Now()))
			return nil
		})
	}
	return cmd
}
