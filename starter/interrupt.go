package starter

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"stagger.dev/stagger/activities"
	"stagger.dev/stagger/rollout"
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

// windDown follows Ctrl-C in the command that runs the only worker. It starts nothing new, and stays for as long as leaving would
// strand a node or a canary. SIGTERM is not made to wait, since whoever sends that kills soon after. It returns the last status that it
// has seen, if any.
func (c *connection) windDown(ctx context.Context, o showOptions) (status rollout.Status) {
	departure := c.Departure()
	if departure == nil || !errors.Is(context.Cause(ctx), errCtrlC) {
		return status
	}
	departure.Begin()
	switch exposure := departure.Exposure(); {
	case exposure.Canary:
		c.notice("Staying, since nothing else would watch the canary. `stagger abort %s%s` withdraws it.", rollout.ShellWord(o.run.Name), c.flags)
	case exposure.Nodes:
		c.notice("Staying until the nodes in flight are back in service. No other is begun.")
	default:
		return status
	}
	c.notice("Ctrl-C again suspends the rollout as it is. To continue then: %s", c.again(o))

	ctx, safe := context.WithCancel(context.WithoutCancel(ctx))
	defer safe()
	go func() {
		defer safe()
		for ctx.Err() == nil && departure.Exposure() != (activities.Exposure{}) {
			time.Sleep(100 * time.Millisecond)
		}
	}()
	watcher := c.screen.Watch(0, func() string { return c.Link(o.run.Name) })
	defer watcher.Close()
	status, _ = c.rollouts.Follow(ctx, o.run, watcher, func(status rollout.Status) bool {
		return status.State == rollout.Halted && !status.Finishing
	})
	return status
}
