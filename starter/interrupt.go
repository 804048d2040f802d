package starter

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"stagger.dev/stagger/activities"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/session"
)

// errCtrlC is the cause of a context that SIGINT has ended.
var errCtrlC = errors.New("interrupted")

// untilSignal returns a context that ends at the first SIGINT or SIGTERM. A second signal ends the process at once.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		var cause error
		if <-signals == os.Interrupt {
			cause = errCtrlC
		}
		signal.Stop(signals)
		cancel(cause)
	}()
	return ctx
}

// beginDeparture follows Ctrl-C in the command that runs the only worker, and has that start nothing new. It returns nil if the
// command may leave at once, and otherwise why it stays. SIGTERM is not made to wait, since whoever sends that kills soon after.
func beginDeparture(ctx context.Context, s *session.Session) (departure *activities.Departure, why string) {
	if departure = s.Departure(); departure == nil || !errors.Is(context.Cause(ctx), errCtrlC) {
		return nil, ""
	}
	departure.Begin()
	switch exposure := departure.Exposure(); {
	case exposure.Canary:
		return departure, "Staying, since nothing else would watch the canary. It is taken no further, and `stagger abort` withdraws it."
	case exposure.Nodes:
		return departure, "Staying until the nodes in flight are back in service. No other is begun."
	}
	return nil, ""
}

// windDown shows a rollout for as long as leaving would strand a node or a canary. It returns the last status that it has seen, if any.
func (c *connection) windDown(ctx context.Context, o showOptions) (status rollout.Status) {
	departure, why := beginDeparture(ctx, c.Session)
	if departure == nil {
		return status
	}
	c.notice("%s", why)
	c.notice("Ctrl-C again suspends the rollout as it is. To continue then: %s", c.again(o))

	ctx, safe := context.WithCancel(context.WithoutCancel(ctx))
	defer safe()
	go func() {
		defer safe()
		departure.Wait(ctx)
	}()
	watcher := c.screen.Watch(0, func() string { return c.Link(o.run.Name) })
	defer watcher.Close()
	status, _ = c.rollouts.Follow(ctx, o.run, watcher, func(status rollout.Status) bool {
		return status.State == rollout.Halted && !status.Finishing
	})
	return status
}
