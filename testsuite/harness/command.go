package harness

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/sandbox"
)

// A Command is a program that a test has started. Signal sends it SIGINT, SIGSTOP and the like; Kill is kill -9.
type Command struct {
	*process.Process
	tb                     testing.TB
	line                   string
	stdout, stderr, output buffer
}

// Launch starts a program and captures its output. When the test ends the program is killed, and if the test has
// failed the output is logged.
func Launch(tb testing.TB, cmd *exec.Cmd) *Command {
	tb.Helper()
	c := &Command{tb: tb, line: filepath.Base(cmd.Path) + " " + strings.Join(cmd.Args[1:], " ")}
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&c.stdout, &c.output), io.MultiWriter(&c.stderr, &c.output)
	var err error
	c.Process, err = process.Start(cmd)
	require.NoError(tb, err)
	tb.Cleanup(func() {
		c.Kill()
		if tb.Failed() {
			tb.Logf("$ %s (%s)\n%s", c.line, c.Wait(), c.Output())
		}
	})
	return c
}

// Stdout returns the standard output so far.
func (c *Command) Stdout() string { return c.stdout.String() }

// Stderr returns the standard error so far.
func (c *Command) Stderr() string { return c.stderr.String() }

// Output returns both streams so far.
func (c *Command) Output() string { return c.output.String() }

// Exited reports whether the program has ended.
func (c *Command) Exited() bool {
	select {
	case <-c.Done():
		return true
	default:
		return false
	}
}

// WaitLine waits for a line, on either stream, that contains text, and returns it.
func (c *Command) WaitLine(text string) string {
	c.tb.Helper()
	var found string
	require.NoError(c.tb, sandbox.Until(c.tb.Context(), func(context.Context) error {
		exited := c.Exited()
		for line := range strings.Lines(c.Output()) {
			if strings.Contains(line, text) {
				found = strings.TrimSuffix(line, "\n")
				return nil
			}
		}
		require.False(c.tb, exited, "`%s` ended without printing %q", c.line, text)
		return fmt.Errorf("`%s` has not printed %q", c.line, text)
	}))
	return found
}

// ExitCode waits for the program to end. The code is -1 if a signal ended it.
func (c *Command) ExitCode() int {
	c.tb.Helper()
	select {
	case <-c.Done():
	case <-time.After(sandbox.Patience):
		c.tb.Fatalf("`%s` is still running after %s", c.line, sandbox.Patience)
	}
	return c.Wait().ExitCode()
}

// RequireExit waits for the program to end, and fails the test unless it gave this code.
func (c *Command) RequireExit(code int) *Command {
	c.tb.Helper()
	require.Equal(c.tb, code, c.ExitCode(), "the exit code of `%s`", c.line)
	return c
}

type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
