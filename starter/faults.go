package starter

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/starter/display"
)

const faultIsOver = "The state folder can be written again"

// noticeFaults says on standard error when the state folder can't be written, and when it can again. It leaves that to a live
// display, which shows the same, and whose drawing a stray line would break.
func noticeFaults(cmd *cobra.Command) func(fault error) {
	isLive := display.NewScreen(cmd.OutOrStdout()).IsLive()
	return func(fault error) {
		switch {
		case isLive:
		case fault == nil:
			fmt.Fprintln(cmd.ErrOrStderr(), faultIsOver+".")
		default:
			fmt.Fprintln(cmd.ErrOrStderr(), display.Lines(fmt.Sprintf("stagger: %v.", fault)))
		}
	}
}

// logFaults is noticeFaults for a service.
func logFaults(logger *slog.Logger) func(fault error) {
	return func(fault error) {
		if fault == nil {
			logger.Info(faultIsOver)
		} else {
			logger.Error("The state folder can't be written", "error", fault.Error())
		}
	}
}
