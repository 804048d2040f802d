package starter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/display"
	"stagger.dev/stagger/starter/remote"
	"stagger.dev/stagger/starter/session"
)

type statusOptions struct {
	watch bool
	// json is where JSON goes, or nil for text.
	json io.Writer
}

func (p Program) statusCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show one rollout, or list all",
		Long:  "Show one rollout, or with autoroll/NAME an autoroll, or list all. This never makes a suspended rollout move.",
		Example: `  stagger status
  stagger status shop-v42 --watch
  stagger status shop-v42 -o json | jq -r .state`,
		Args:              takes(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	format := outputFlag(cmd)
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "keep showing it until it closes; with -o json, one document a line")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *format == "json" {
			o.json = cmd.OutOrStdout()
		}
		if len(args) > 0 {
			return p.visiting(cmd, args[0], func(v *visit, run remote.Run) error { return v.status(cmd.Context(), run, o) })
		}
		settings, err := config.Load(cmd.Flags())
		if err != nil {
			return err
		}
		v, err := p.connect(cmd, settings, false)
		switch {
		case errors.Is(err, session.ErrNoState):
			fmt.Fprintf(cmd.ErrOrStderr(), "Using the embedded server: %s.\n", err)
			return o.printList(display.NewScreen(cmd.OutOrStdout()), nil)
		case err != nil:
			return err
		}
		defer v.Close()
		return v.list(cmd.Context(), o)
	}
	return cmd
}

func (v *visit) status(ctx context.Context, run remote.Run, o statusOptions) error {
	name := run.Name
	if run.Open {
		if err := cmp.Or(v.requireQueue(run), v.Take(session.Answering)); err != nil {
			return err
		}
	}
	if _, ok := remote.Autorolled(name); ok {
		return v.autorollStatus(ctx, run, o)
	}
	status, err := v.rollouts.Status(ctx, run)
	if err != nil {
		return err
	}
	if run.Open && !v.Attended() {
		v.notice("%s is suspended: nothing moves until `stagger run` with its plan, or `stagger serve`.", name)
	}
	switch {
	case o.watch && o.json != nil:
		_, err = v.rollouts.Follow(ctx, run, jsonLines{json.NewEncoder(o.json), v}, never)
		return lostWatch(ctx, err)
	case o.json != nil:
		return printJSON(o.json, status)
	case o.watch && run.Open:
		watcher := v.screen.Watch(recentEvents, func() string { return v.Link(name) })
		status, err = v.rollouts.Follow(ctx, run, watcher, never)
		watcher.Close()
		if err != nil {
			return lostWatch(ctx, err)
		}
		v.screen.Print("\n")
	}
	v.screen.Print(v.report(status))
	return nil
}

func never(rollout.Status) bool { return false }

func lostWatch(ctx context.Context, err error) error {
	if err != nil && ctx.Err() == nil {
		return exit{exitStillGoing, "stagger: " + err.Error()}
	}
	return err
}

// jsonLines writes each status as a line of JSON.
type jsonLines struct {
	encoder *json.Encoder
	visit   *visit
}

func (j jsonLines) Show(status rollout.Status) { _ = j.encoder.Encode(status) }

func (j jsonLines) Trouble(err error) {
	if err != nil {
		j.visit.notice("Retrying: %v", err)
	}
}
