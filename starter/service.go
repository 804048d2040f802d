package starter

import (
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/starter/display"
	"stagger.dev/stagger/starter/session"
	"stagger.dev/stagger/worker/monitor"
)

// A service is a command that runs until it is stopped.
type service struct {
	*session.Session
	settings config.Settings
	monitor  *monitor.Monitor
}

// openService listens before it connects, so that a taken port stops the command before it has taken any work.
func openService(cmd *cobra.Command, embedded session.Embedded, logger *slog.Logger) (*service, error) {
	settings, err := config.Load(cmd.Flags())
	if err != nil {
		return nil, err
	}
	logLibrariesTo(logger)
	s := &service{settings: settings, monitor: monitor.New(cmd.Root().Version, logger)}
	if settings.MonitorAddress != "" {
		address, err := s.monitor.Listen(settings.MonitorAddress)
		if err != nil {
			return nil, err
		}
		logger.Info("Listening for probes and scrapes", "address", address)
	}
	s.Session, err = session.Open(cmd.Context(), session.Options{
		Settings: settings, Embedded: embedded, Create: true, Notices: noticeLog{logger}, Logger: logger, Metrics: s.monitor.Metrics(),
		OnFault: logFaults(logger),
	})
	if err != nil {
		s.monitor.Close()
		return nil, err
	}
	return s, nil
}

// ready tells the monitor that the service has begun to work.
func (s *service) ready() {
	s.monitor.Working(monitor.Service{Client: s.Client, Namespace: s.Namespace, TaskQueue: s.settings.TaskQueue})
}

// close stops the service. The monitor goes last, so that it answers probes meanwhile.
func (s *service) close() {
	s.monitor.Stopping()
	s.Close()
	s.monitor.Close()
}

// noticeLog makes a record of each notice, so that a service's standard error holds nothing but its log.
type noticeLog struct{ logger *slog.Logger }

func (n noticeLog) Write(line []byte) (int, error) {
	n.logger.Info(strings.TrimSpace(string(line)))
	return len(line), nil
}

// serviceFlags declares a service's flags, and returns what makes the logger once they are parsed.
func serviceFlags(cmd *cobra.Command) func() *slog.Logger {
	cmd.Flags().String("monitor-address", "", "host:port for /healthz, /readyz and /metrics (default: none)")
	format := choiceFlag(cmd, "log-format", "", "format of the log", "text", "json")
	level := choiceFlag(cmd, "log-level", "", "least level to log", "info", "debug", "warn", "error")
	return func() *slog.Logger {
		var least slog.Level
		_ = least.UnmarshalText([]byte(*level))
		options := &slog.HandlerOptions{Level: least}
		if *format == "json" {
			return slog.New(slog.NewJSONHandler(display.EscapeJSON(cmd.ErrOrStderr()), options))
		}
		return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
	}
}
