package starter

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/starter/session"
)

func (p Program) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the embedded server, its web UI and a worker, until stopped",
		Long: `Run the embedded server, its web UI and a worker, until stopped.

Open rollouts go on, and other commands on the same state folder use this server.`,
		Example: "  stagger serve &\n  stagger run plan.yaml --detach",
		Args:    takes(0),
	}
	newLogger := serviceFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if _, external, _ := config.Temporal(); external {
			return errors.New("a Temporal service is set, so commands would not use the embedded server: " +
				"run `stagger worker` instead, or unset TEMPORAL_ADDRESS and the Temporal profile")
		}
		logger := newLogger()
		opened, err := openService(cmd, p.Embedded, logger)
		if err != nil {
			return err
		}
		defer opened.close()
		if err := opened.Take(session.Serving); err != nil {
			return err
		}
		opened.ready()
		logger.Info("Serving", "taskQueue", opened.settings.TaskQueue, "version", p.version())
		<-cmd.Context().Done()
		if departure, why := beginDeparture(cmd.Context(), opened.Session); departure != nil {
			logger.Info(why + " Ctrl-C again stops at once.")
			departure.Wait(context.WithoutCancel(cmd.Context()))
		}
		logger.Info("Stopping")
		return nil
	}
	return cmd
}
