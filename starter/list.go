package starter

import (
	"context"
	"encoding/json"
	"time"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/display"
	"stagger.dev/stagger/starter/remote"
)

// listedClosed is how many closed rollouts are listed beside the open ones.
const listedClosed = 100

func (v *visit) list(ctx context.Context, o statusOptions) error {
	runs, err := v.rollouts.List(ctx, listedClosed)
	if err != nil {
		return err
	}
	if len(runs) > 0 && runs[0].Open && !v.Attended() {
		v.notice("Open rollouts are suspended: nothing moves until `stagger run` or `stagger serve`.")
	}
	if err := o.printList(v.screen, runs); err != nil || !o.watch {
		return err
	}
	for {
		known := map[string]rollout.Summary{}
		for _, run := range runs {
			known[run.Name] = run.Summary
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(2 * time.Second):
		}
		if runs, err = v.rollouts.List(ctx, listedClosed); err != nil {
			return lostWatch(ctx, err)
		}
		for _, run := range runs {
			switch {
			case known[run.Name] == run.Summary:
			case o.json != nil:
				_ = json.NewEncoder(o.json).Encode(run)
			default:
				v.screen.Print(display.Change(run, time.Now()))
			}
		}
	}
}

func (o statusOptions) printList(screen display.Screen, runs []remote.Run) error {
	switch {
	case o.json == nil:
		screen.Print(display.List(runs, time.Now()))
	case !o.watch:
		return printJSON(o.json, append([]remote.Run{}, runs...))
	default:
		for _, run := range runs {
			if err := json.NewEncoder(o.json).Encode(run); err != nil {
				return err
			}
		}
	}
	return nil
}
