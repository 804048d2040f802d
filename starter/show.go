package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/display"
	"stagger.dev/stagger/starter/remote"
	"stagger.dev/stagger/starter/session"
)

// recentEvents is how much of its past a rollout tells to a command that joins it.
const recentEvents = 10

// showing is how a command stays with a rollout.
type showing struct {
	run remote.Run
	// fresh says that this command started it.
	fresh bool
	// wanted is the end that counts as success.
	wanted  rollout.State
	timeout time.Duration
	detach  bool
	// again is the command that continues the rollout, if this command knows its plan.
	again string
}

// show follows a rollout until it closes or halts, and ends the command as it did.
func (v *visit) show(ctx context.Context, s showing) error {
	waiting := ctx
	if s.timeout > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, s.timeout)
		defer cancel()
	}
	backlog := recentEvents
	if s.fresh {
		backlog = math.MaxInt32
	}
	watcher := v.screen.Watch(backlog, func() string { return v.Link(s.run.Name) })
	status, err := v.rollouts.Follow(waiting, s.run, watcher, func(status rollout.Status) bool {
		return status.State == rollout.Halted || s.detach && underWay(status)
	})
	watcher.Close()
	switch {
	case err == nil && (status.State.Closed() || status.State == rollout.Halted):
		v.screen.Print("\n" + v.report(status))
		if status.Finishing && v.RunsWorker() && v.finish(waiting, s.run) {
			s.fresh = false
			return v.show(ctx, s)
		}
		return exit{code: exitCode(status, s.wanted)}
	case err == nil:
		return exit{exitOK, v.part(s)}
	case ctx.Err() != nil:
		return exit{exitInterrupted, v.part(s)}
	case errors.Is(waiting.Err(), context.DeadlineExceeded):
		return exit{exitStillGoing, fmt.Sprintf("--wait-timeout has passed. %s", v.part(s))}
	}
	return exit{exitStillGoing, fmt.Sprintf("stagger: %v\nThe rollout is not lost. To see it again: stagger status %s --watch%s",
		err, rollout.ShellWord(s.run.Name), v.flags)}
}

// finish keeps the only worker running for a while after a halt, since moves that are left in flight keep their locks
// and their half-drained nodes. It reports whether a control has ended the halt meanwhile.
func (v *visit) finish(ctx context.Context, run remote.Run) (goesOn bool) {
	const limit = 2 * time.Minute
	v.notice("Staying for up to %s, so that the moves in flight can finish. Ctrl-C suspends them.", plan.Duration(limit))
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	status, err := v.rollouts.Follow(ctx, run, unseen{}, func(status rollout.Status) bool {
		return !status.Finishing || status.State != rollout.Halted
	})
	if err != nil {
		v.notice("Moves are still in flight. They go on with the next control, or with `stagger serve%s`.", v.flags)
	}
	return err == nil && status.State != rollout.Halted
}

// unseen follows a rollout in silence.
type unseen struct{}

func (unseen) Show(rollout.Status) {}
func (unseen) Trouble(error)       {}

// underWay reports whether a rollout is past the point at which it could be refused.
func underWay(status rollout.Status) bool {
	if len(status.Problems) > 0 {
		return false
	}
	return status.Changed || len(status.Holds) > 0 || status.State == rollout.Paused ||
		slices.ContainsFunc(status.Clusters, func(cluster rollout.ClusterStatus) bool {
			return slices.ContainsFunc(cluster.Tiers, func(tier rollout.TierStatus) bool { return tier.Phase != rollout.Pending })
		})
}

// report leaves out the link to a web UI that ends with this command.
func (v *visit) report(status rollout.Status) string {
	frame := display.Frame{Width: v.screen.Width(), Now: time.Now()}
	if session.Served(v.settings) {
		frame.Link = v.Link(status.Name)
	}
	return display.Report(status, frame)
}

// part leaves an open rollout, and says what becomes of it.
func (v *visit) part(s showing) string {
	v.Close()
	name := rollout.ShellWord(s.run.Name)
	if v.Attended() {
		return fmt.Sprintf("%s goes on, detached from this command. To watch it: stagger status %s --watch%s", s.run.Name, name, v.flags)
	}
	return fmt.Sprintf("%s is suspended, since this process hosted it. To continue: %s", s.run.Name, cmp.Or(s.again, "stagger serve")+v.flags)
}
