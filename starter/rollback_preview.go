package starter

import (
	"context"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/display"
	"stagger.dev/stagger/starter/remote"
	"stagger.dev/stagger/starter/session"
	"stagger.dev/stagger/worker"
)

// dryRunRollback is `stagger rollback --dry-run`. It changes nothing, and never makes a suspended rollout move.
func (p Program) dryRunRollback(cmd *cobra.Command, name string, request rollout.UndoRequest, asJSON bool) error {
	settings, err := config.Load(cmd.Flags())
	if err != nil {
		return err
	}
	var preview rollout.UndoPreview
	c, err := p.connect(cmd, settings, false)
	if err == nil {
		defer c.Close()
		preview, err = c.previewUndo(cmd.Context(), name, request)
	}
	if errors.Is(err, session.ErrNoState) || errors.Is(err, remote.ErrOnlyRecords) {
		logLibrariesTo(slog.New(slog.DiscardHandler))
		if request.Destination, err = destinationOf(cmd.Context(), settings); err == nil {
			preview, err = worker.PreviewUndo(cmd.Context(), settings, name, request)
		}
	}
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(cmd.OutOrStdout(), preview)
	}
	display.NewScreen(cmd.OutOrStdout()).Print(display.Undo(preview))
	return nil
}

func (c *connection) previewUndo(ctx context.Context, name string, request rollout.UndoRequest) (rollout.UndoPreview, error) {
	run, err := c.runToUndo(ctx, name, request)
	if err == nil {
		err = refuseAutoroll(name, rollout.Rollback)
	}
	if err == nil {
		err = c.ensureAnswers(run)
	}
	if err == nil {
		err = c.aimRollback(ctx, run)
	}
	if err != nil {
		return rollout.UndoPreview{}, err
	}
	return c.rollouts.PreviewUndo(ctx, run, request)
}
