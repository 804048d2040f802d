package starter

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/display"
	"stagger.dev/stagger/starter/remote"
	"stagger.dev/stagger/starter/session"
	"stagger.dev/stagger/worker"
)

// A connection is all that a command needs to deal with rollouts: its session with Temporal, and its output.
type connection struct {
	*session.Session
	rollouts *remote.Client
	settings config.Settings
	// screen is standard output, and notices is standard error.
	screen  display.Screen
	notices io.Writer
	// input and output are the plain standard streams, for the user's command.
	input  io.Reader
	output io.Writer
	// seen is the last status of the rollout that the command has stayed with.
	seen rollout.Status
	// flags repeats the settings on the command line, for a command that is to find the same state.
	flags string
	// undo says where a rollback that goes by the clusters' records looks for them, and mayTakeOver is its --replace.
	undo        rollout.UndoRequest
	mayTakeOver bool
}

// connect opens the session of a command that shows rollouts, and so keeps logs off the terminal. create allows a new
// state folder.
func (p Program) connect(cmd *cobra.Command, settings config.Settings, create bool) (*connection, error) {
	logger := session.FileLogger(settings.StateDir)
	logLibrariesTo(logger)
	// This command's worker serves other commands and rollouts too, so --context must not become its default cluster.
	ofWorker := settings
	ofWorker.Context = ""
	opened, err := session.Open(cmd.Context(), session.Options{
		Settings: ofWorker, Embedded: p.Embedded, Create: create, Notices: cmd.ErrOrStderr(), Logger: logger,
		OnFault: noticeFaults(cmd),
	})
	if err != nil {
		return nil, err
	}
	return &connection{
		Session: opened, settings: settings, screen: display.NewScreen(cmd.OutOrStdout()), notices: cmd.ErrOrStderr(),
		input: cmd.InOrStdin(), output: cmd.OutOrStdout(), flags: settingsFlags(cmd),
		rollouts: &remote.Client{
			Temporal: opened.Client, Name: opened.Name, Namespace: opened.Namespace,
			TaskQueue: settings.TaskQueue, OwnWorker: opened.IsEmbedded(), Runner: worker.ThisRunner(),
			Keys: opened.Keys,
		},
	}, nil
}

// withLatestRun connects, finds the newest run of a name that must exist, and acts on it.
func (p Program) withLatestRun(cmd *cobra.Command, name string, act func(*connection, remote.Run) error) error {
	settings, err := config.Load(cmd.Flags())
	if err != nil {
		return err
	}
	c, err := p.connect(cmd, settings, false)
	if errors.Is(err, session.ErrNoState) {
		return unknownHere(cmd.Context(), settings, name, fmt.Errorf("no rollout named %s is known: %w", name, err))
	}
	if err != nil {
		return err
	}
	defer c.Close()
	run, err := c.rollouts.Latest(cmd.Context(), name)
	if errors.Is(err, remote.ErrNotFound) {
		return unknownHere(cmd.Context(), settings, name, err)
	}
	if err != nil {
		return err
	}
	if err := c.requireContext(cmd.Context(), run); err != nil {
		return err
	}
	return act(c, run)
}

// attribute says who asks for the runs that this command starts, and why.
func (c *connection) attribute(by, reason string) {
	runner := c.rollouts.Runner
	runner.By, runner.Reason = by, reason
	c.rollouts.Runner = runner.Clipped()
}

// requireQueue refuses an open rollout of the embedded server that this command's worker would never be asked about.
func (c *connection) requireQueue(run remote.Run) error {
	if c.IsEmbedded() && run.TaskQueue != c.settings.TaskQueue {
		return fmt.Errorf("%s runs on task queue %s, not %s: pass --task-queue %s", run.Name, run.TaskQueue, c.settings.TaskQueue, run.TaskQueue)
	}
	return nil
}

// ensureAnswers sees to it that a worker answers the queries and controls of an open rollout. It moves nothing.
func (c *connection) ensureAnswers(run remote.Run) error {
	if err := c.requireQueue(run); err != nil {
		return err
	}
	return c.Take(session.Answering)
}

// ensureWorker sees to it that the embedded server's rollouts move. Another command's worker may be the one to do
// that, but not if this command was pointed at other clusters: the plan would land on that worker's.
func (c *connection) ensureWorker() error {
	if err := c.Take(session.Moving); err != nil {
		return err
	}
	holder, elsewhere := c.OtherWorker()
	if !elsewhere {
		return nil
	}
	if err := holder.Suits(c.settings); err != nil {
		return err
	}
	c.notice("Process %d runs the worker, with its own settings.", holder.PID)
	return nil
}

// say writes a line of the command's result.
func (c *connection) say(format string, args ...any) {
	fmt.Fprintln(c.screen, display.Lines(fmt.Sprintf(format, args...)))
}

// notice writes a line about the command itself.
func (c *connection) notice(format string, args ...any) {
	fmt.Fprintln(c.notices, display.Lines(fmt.Sprintf(format, args...)))
}
