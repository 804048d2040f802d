package starter

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/starter/display"
	"stagger.dev/stagger/starter/remote"
	"stagger.dev/stagger/starter/session"
)

// A visit is one command's dealings with Temporal.
type visit struct {
	*session.Session
	rollouts *remote.Client
	settings config.Settings
	screen   display.Screen
	notices  io.Writer
	// flags repeats the settings on the command line, for a command that is to find the same state.
	flags string
}

// connect opens the session of a command that shows rollouts, and so keeps logs off the terminal.
func (p Program) connect(cmd *cobra.Command, settings config.Settings, create bool) (*visit, error) {
	logger := session.FileLogger(settings.StateDir)
	logLibrariesTo(logger)
	opened, err := session.Open(cmd.Context(), session.Options{
		Settings: settings, Embedded: p.Embedded, Create: create, Notices: cmd.ErrOrStderr(), Logger: logger,
	})
	if err != nil {
		return nil, err
	}
	return &visit{
		Session: opened, settings: settings, screen: display.NewScreen(cmd.OutOrStdout()), notices: cmd.ErrOrStderr(),
		flags: settingsFlags(cmd),
		rollouts: &remote.Client{
			Temporal: opened.Client, Name: opened.Name, Namespace: opened.Namespace, TaskQueue: settings.TaskQueue, OwnWorker: opened.IsEmbedded(),
		},
	}, nil
}

// visiting connects, finds the newest run of a name that must exist, and acts on it.
func (p Program) visiting(cmd *cobra.Command, name string, act func(*visit, remote.Run) error) error {
	settings, err := config.Load(cmd.Flags())
	if err != nil {
		return err
	}
	v, err := p.connect(cmd, settings, false)
	if errors.Is(err, session.ErrNoState) {
		return fmt.Errorf("no rollout named %s is known: %w", name, err)
	}
	if err != nil {
		return err
	}
	defer v.Close()
	run, err := v.rollouts.Latest(cmd.Context(), name)
	if err != nil {
		return err
	}
	return act(v, run)
}

// requireQueue refuses an open rollout of the embedded server that this command's worker would never be asked about.
func (v *visit) requireQueue(run remote.Run) error {
	if v.IsEmbedded() && run.TaskQueue != v.settings.TaskQueue {
		return fmt.Errorf("%s runs on task queue %s, not %s: pass --task-queue %s", run.Name, run.TaskQueue, v.settings.TaskQueue, run.TaskQueue)
	}
	return nil
}

// say writes a line of the command's result, and notice one about the command itself.
func (v *visit) say(format string, args ...any) {
	fmt.Fprintln(v.screen, display.Lines(fmt.Sprintf(format, args...)))
}

func (v *visit) notice(format string, args ...any) {
	fmt.Fprintln(v.notices, display.Lines(fmt.Sprintf(format, args...)))
}
