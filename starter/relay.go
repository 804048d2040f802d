package starter

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// drainLimit is how long the last output of the user's command is waited for. A program that it has left running in the
// background may keep the pipe open for good.
const drainLimit = 2 * time.Second

// runRelayed runs the user's command with this process's output.
//
// A terminal or a file is handed on as it is. In place of a pipe the command gets one of its own, which this process reads to the
// end. So a reader that goes away, such as head, does not kill `helm upgrade` halfway, and SIGPIPE still works within the command.
func runRelayed(process *exec.Cmd, stdout, stderr io.Writer) error {
	out, finishOut, err := lend(stdout)
	if err != nil {
		return err
	}
	defer finishOut()
	process.Stdout, process.Stderr = out, out
	// One pipe for both keeps their lines in order.
	if !isSamePipe(stdout, stderr) {
		errOut, finishErr, err := lend(stderr)
		if err != nil {
			return err
		}
		defer finishErr()
		process.Stderr = errOut
	}
	return process.Run()
}

// lend returns what another process should write to in place of an output. Call finish once that process has ended.
func lend(output io.Writer) (lent io.Writer, finish func(), err error) {
	own, isStream := output.(*stream)
	switch {
	case !isStream:
		return output, func() {}, nil
	case own.pipe() == nil:
		return own.to, func() {}, nil
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, fmt.Errorf("make a pipe for its output: %w", err)
	}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		defer reader.Close()
		_, _ = io.Copy(own, reader)
	}()
	return writer, func() {
		_ = writer.Close()
		select {
		case <-drained:
		case <-time.After(drainLimit):
		}
	}, nil
}

// isSamePipe reports whether two outputs lead into one pipe, as after 2>&1.
func isSamePipe(a, b io.Writer) bool {
	describe := func(output io.Writer) os.FileInfo {
		own, isStream := output.(*stream)
		if !isStream || own.pipe() == nil {
			return nil
		}
		info, _ := own.pipe().Stat()
		return info
	}
	return os.SameFile(describe(a), describe(b))
}
