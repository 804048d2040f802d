package starter

import (
	"context"
	"errors"
	"slices"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/remote"
)

// The exit codes. The help of `stagger run` says what each means.
const (
	exitOK          = 0
	exitIncomplete  = 1
	exitRefused     = 2
	exitHalted      = 3
	exitStillGoing  = 4
	exitTimedOut    = 70
	exitInterrupted = 130
)

// exit ends a command with a code, and with last words for standard error if there are any.
type exit struct {
	code    int
	message string
}

func (e exit) Error() string { return e.message }

// conclude turns a command's error into its exit code and last words. Any error that is not an exit comes before a
// change, and so is a refusal.
func conclude(ctx context.Context, err error) (code int, message string) {
	if chosen, ok := errors.AsType[exit](err); ok {
		return chosen.code, chosen.message
	}
	switch {
	case err == nil:
		return exitOK, ""
	case ctx.Err() != nil:
		return exitInterrupted, "Interrupted."
	}
	return exitRefused, "stagger: " + err.Error()
}

// exitIfUnsure gives the exit for a request that may have taken effect although Temporal's answer was lost.
func exitIfUnsure(ctx context.Context, name string, err error) error {
	check := "; `stagger status " + rollout.ShellWord(name) + "` tells whether the request arrived."
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return exit{exitInterrupted, "Interrupted" + check}
	case errors.Is(err, remote.ErrLost):
		return exit{exitStillGoing, "stagger: " + err.Error() + check}
	}
	return err
}

// exitIfLost gives the exit for a watch that has lost Temporal or the workers. An interruption is left to conclude.
func exitIfLost(ctx context.Context, err error) error {
	if err != nil && ctx.Err() == nil {
		return exit{exitStillGoing, "stagger: " + err.Error()}
	}
	return err
}

// exitCode judges a closed or halted rollout, of which the command had asked that it end in the state wanted.
func exitCode(status rollout.Status, wanted rollout.State) int {
	isNoTimeout := func(failure rollout.Failure) bool { return !failure.TimedOut }
	onlyTimeouts := len(status.Failures) > 0 && !slices.ContainsFunc(status.Failures, isNoTimeout)
	switch {
	case len(status.Problems) > 0:
		return exitRefused
	case status.State == rollout.RolledBack && len(status.StillChanged) > 0:
		return exitIncomplete
	case status.State == wanted:
		return exitOK
	case status.State.Closed():
		return exitIncomplete
	case onlyTimeouts:
		return exitTimedOut
	}
	return exitHalted
}
