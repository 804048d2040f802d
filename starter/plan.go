package starter

import (
	"cmp"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/display"
	"stagger.dev/stagger/worker"
)

func planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan FILE [-- COMMAND...]",
		Short: "Show the diff, the waves, and whatever would block",
		Long: `Show what a plan would do: the diff, the waves in order, the holds, and whatever would block.

It changes nothing and needs no Temporal. FILE may be - for standard input.
With a COMMAND, which it does not run, it shows what would be withheld.
It exits with 2 if stagger run would refuse the plan.`,
		Example:           "  stagger plan plan.yaml\n  stagger plan plan.yaml -o json | jq .units",
		Args:              takesCommand(takes(0, "FILE")),
		ValidArgsFunction: completePlanFile,
	}
	format := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		loaded, preflights, err := inspect(cmd, args)
		if *format == "json" {
			return printForecastJSON(cmd, loaded, preflights, err)
		}
		if err != nil {
			return err
		}
		text, refused := display.Forecast(loaded, preflights)
		display.NewScreen(cmd.OutOrStdout()).Print(text)
		return exitIfRefusedPlan(refused)
	}
	return cmd
}

// inspect reads the plan of a command line, and gives it a preflight in each of its clusters.
func inspect(cmd *cobra.Command, args []string) (rollout.Loaded, []rollout.Preflight, error) {
	file, err := readPlanFor(cmd, args[0], commandOf(cmd, args))
	if err != nil {
		return rollout.Loaded{}, nil, err
	}
	settings, err := config.Load(cmd.Flags())
	if err != nil {
		return rollout.Loaded{}, nil, err
	}
	logLibrariesTo(slog.New(slog.DiscardHandler))
	return worker.Inspect(cmd.Context(), settings, []byte(file.text))
}

// printForecastJSON prints a document also for a plan that could not be inspected, so that a pipeline has one place to look.
func printForecastJSON(cmd *cobra.Command, loaded rollout.Loaded, preflights []rollout.Preflight, failure error) error {
	if failure != nil {
		problems := []string{failure.Error()}
		if listed, ok := errors.AsType[plan.Problems](failure); ok {
			problems = listed.Strings()
		}
		return errors.Join(failure, printJSON(cmd.OutOrStdout(), display.PlanDocument{Refused: true, Problems: problems}))
	}
	document := display.ForecastDocument(loaded, preflights)
	return cmp.Or(printJSON(cmd.OutOrStdout(), document), exitIfRefusedPlan(document.Refused))
}

func exitIfRefusedPlan(refused bool) error {
	if refused {
		return exit{code: exitRefused}
	}
	return nil
}
