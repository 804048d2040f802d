package starter

import (
	"log/slog"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/starter/display"
	"stagger.dev/stagger/worker"
)

func planCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "plan FILE [-- COMMAND...]",
		Short: "Show the diff, the waves, and whatever would block",
		Long: `Show what a plan would do: the diff, the waves in order, the holds, and whatever would block.

It changes nothing and needs no Temporal. FILE may be - for standard input.
With a COMMAND, which it does not run, it shows what would be withheld.
It exits with 2 if stagger run would refuse the plan.`,
		Example:           "  stagger plan plan.yaml",
		Args:              takesCommand(takes(0, "FILE")),
		ValidArgsFunction: completePlanFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := readPlanFor(cmd, args[0], commandOf(cmd, args))
			if err != nil {
				return err
			}
			settings, err := config.Load(cmd.Flags())
			if err != nil {
				return err
			}
			logLibrariesTo(slog.New(slog.DiscardHandler))
			loaded, preflights, err := worker.Inspect(cmd.Context(), settings, []byte(file.text))
			if err != nil {
				return err
			}
			text, refused := display.Forecast(loaded, preflights)
			display.NewScreen(cmd.OutOrStdout()).Print(text)
			if refused {
				return exit{code: exitRefused}
			}
			return nil
		},
	}
}
