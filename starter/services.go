package starter

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/starter/session"
	"stagger.dev/stagger/worker"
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
	newLogger := logFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if _, external, _ := config.Temporal(); external {
			return errors.New("a Temporal service is set, so commands would not use the embedded server: run `stagger worker` instead, or unset TEMPORAL_ADDRESS and the Temporal profile")
		}
		logger := newLogger()
		opened, settings, err := openService(cmd, p.Embedded, logger)
		if err != nil {
			return err
		}
		defer opened.Close()
		if err := opened.Take(session.Serving); err != nil {
			return err
		}
		logger.Info("Serving", "taskQueue", settings.TaskQueue, "version", p.version())
		<-cmd.Context().Done()
		logger.Info("Stopping")
		return nil
	}
	return cmd
}

func workerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Run a worker for an existing Temporal service, until stopped",
		Long: `Run a worker for the Temporal service that TEMPORAL_ADDRESS or a Temporal profile names.

On SIGTERM or Ctrl-C it hands its work back, and other workers carry on.`,
		Example: "  TEMPORAL_ADDRESS=temporal.example.com:7233 stagger worker --config settings.yaml",
		Args:    takes(0),
	}
	newLogger := logFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if _, external, err := config.Temporal(); err == nil && !external {
			return errors.New("a worker needs a Temporal service: set TEMPORAL_ADDRESS or a Temporal profile, or run `stagger serve` for the embedded server")
		}
		logger := newLogger()
		opened, settings, err := openService(cmd, nil, logger)
		if err != nil {
			return err
		}
		defer opened.Close()
		running, err := worker.New(opened.Client, settings, worker.Options{Namespace: opened.Namespace, Logger: logger})
		if err == nil {
			err = running.Start()
		}
		if err != nil {
			return fmt.Errorf("start a worker on task queue %s of %s: %w", settings.TaskQueue, opened.Name, err)
		}
		logger.Info("Working", "taskQueue", settings.TaskQueue, "namespace", opened.Namespace, "version", cmd.Root().Version)
		<-cmd.Context().Done()
		logger.Info("Stopping")
		running.Stop()
		return nil
	}
	return cmd
}

func openService(cmd *cobra.Command, embedded session.Embedded, logger *slog.Logger) (*session.Session, config.Settings, error) {
	settings, err := config.Load(cmd.Flags())
	if err != nil {
		return nil, settings, err
	}
	logLibrariesTo(logger)
	opened, err := session.Open(cmd.Context(), session.Options{
		Settings: settings, Embedded: embedded, Create: true, Notices: noticeLog{logger}, Logger: logger,
	})
	return opened, settings, err
}

// noticeLog makes a record of each notice, so that a service's standard error holds nothing but its log.
type noticeLog struct{ logger *slog.Logger }

func (n noticeLog) Write(line []byte) (int, error) {
	n.logger.Info(strings.TrimSpace(string(line)))
	return len(line), nil
}

// logFlags declares a service's flags for its log, and returns what makes the logger once they are parsed.
func logFlags(cmd *cobra.Command) func() *slog.Logger {
	format := choiceFlag(cmd, "log-format", "", "format of the log", "text", "json")
	level := choiceFlag(cmd, "log-level", "", "least level to log", "info", "debug", "warn", "error")
	return func() *slog.Logger {
		var least slog.Level
		_ = least.UnmarshalText([]byte(*level))
		options := &slog.HandlerOptions{Level: least}
		if *format == "json" {
			return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
		}
		return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
	}
}
