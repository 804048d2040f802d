package starter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"
)

// A purpose is what a command is for, which decides what it does when its output is lost.
type purpose int32

const (
	// toPrint has failed if its output can't be written, but not if the reader has seen enough.
	toPrint purpose = iota
	// toWatch is toPrint for a command that would not end by itself.
	toWatch
	// toAct goes on without its output, since stopping could leave a move half done. Its exit code tells of the deed alone.
	toAct
)

// actsAnnotation marks a command that changes something, and with it its subcommands.
const actsAnnotation = "acts"

// acting marks a command as one whose purpose is toAct.
func acting(cmd *cobra.Command) *cobra.Command {
	if cmd.Annotations == nil {
		cmd.Annotations = map[string]string{}
	}
	cmd.Annotations[actsAnnotation] = "true"
	for _, sub := range cmd.Commands() {
		acting(sub)
	}
	return cmd
}

// purposeOf tells what a command is for, once its flags are parsed.
func purposeOf(cmd *cobra.Command) purpose {
	isSet := func(flag string) bool {
		value, _ := cmd.Flags().GetBool(flag)
		return value
	}
	switch {
	case cmd.Annotations[actsAnnotation] != "" && !isSet("dry-run"):
		return toAct
	case isSet("watch"):
		return toWatch
	}
	return toPrint
}

// errOutputLost is the cause of a context that ended because nobody would see the watch.
var errOutputLost = errors.New("the output is lost")

// output is the two streams of a command, and what follows from losing standard output. Losing standard error changes nothing.
type output struct {
	stdout, stderr *stream
	// purpose is toPrint until the command begins, which suits its help.
	purpose atomic.Int32
	// endWatch cancels the command's context.
	endWatch context.CancelCauseFunc
}

func newOutput(out, errOut io.Writer, endWatch context.CancelCauseFunc) *output {
	o := &output{stderr: &stream{to: errOut}, endWatch: endWatch}
	o.stdout = &stream{to: out, onFailure: o.lose}
	return o
}

// begin learns which command is about to run.
func (o *output) begin(cmd *cobra.Command) {
	o.purpose.Store(int32(purposeOf(cmd)))
	go o.stdout.watchReader(cmd.Context())
}

// lose follows the first failure of standard output.
func (o *output) lose(failure error) {
	switch purpose(o.purpose.Load()) {
	case toAct:
		fmt.Fprintf(o.stderr, "stagger: %s. This command goes on without it, and `stagger status` shows how things stand.\n", lossText(failure))
	case toWatch:
		o.endWatch(errOutputLost)
	case toPrint:
	}
}

// conclude gives the exit code and last words of a command, in view of what became of its output.
func (o *output) conclude(ctx context.Context, err error) (code int, message string) {
	code, message = conclude(ctx, err)
	if errors.Is(context.Cause(ctx), errOutputLost) {
		code, message = exitOK, ""
	}
	failure := o.stdout.failed()
	acted := purpose(o.purpose.Load()) == toAct
	switch {
	case failure == nil, message != "":
		return code, message
	case acted && code != exitOK:
		// The report that says why went to the lost output.
		return code, fmt.Sprintf("stagger: this command ends with exit code %d. `stagger status` tells why.", code)
	case acted, isClosed(failure):
		return code, ""
	}
	return max(code, exitIncomplete), "stagger: " + lossText(failure)
}

// isClosed reports whether a write failed because the reader has gone.
func isClosed(failure error) bool {
	return errors.Is(failure, syscall.EPIPE) || errors.Is(failure, syscall.ECONNRESET)
}

func lossText(failure error) string {
	if isClosed(failure) {
		return "standard output is closed"
	}
	if ofFile, ok := errors.AsType[*fs.PathError](failure); ok {
		failure = ofFile.Err
	}
	return "standard output can't be written: " + failure.Error()
}
