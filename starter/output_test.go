package starter

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

// fullDisk is an output such as /dev/full.
type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) {
	return 0, &fs.PathError{Op: "write", Path: "/dev/stdout", Err: syscall.ENOSPC}
}

// closedPipe returns a pipe whose reader has gone.
func closedPipe(t *testing.T) *os.File {
	t.Helper()
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, reader.Close())
	t.Cleanup(func() { _ = writer.Close() })
	return writer
}

func TestACommandThatOnlyPrintsFailsOnAFullDiskButNotOnAClosedPipe(t *testing.T) {
	for _, line := range []string{"version", "schema", "validate -", "--help", "run --help", "completion bash"} {
		printTo := func(out io.Writer) (code int, stderr string) {
			var errOut strings.Builder
			code = Program{}.execute(t.Context(), strings.Fields(line), strings.NewReader(goodPlan), out, &errOut)
			return code, errOut.String()
		}
		code, stderr := printTo(fullDisk{})
		require.Equal(t, exitIncomplete, code, line)
		require.Equal(t, "stagger: standard output can't be written: no space left on device\n", stderr, line)

		code, stderr = printTo(closedPipe(t))
		require.Equal(t, exitOK, code, line)
		require.Empty(t, stderr, line)
	}
}

// begun returns the output and the context of a command line that is about to run.
func begun(t *testing.T, line string, out, errOut io.Writer) (*output, context.Context) {
	t.Helper()
	cmd, flags, err := Program{}.root().Find(strings.Fields(line))
	require.NoError(t, err)
	require.NoError(t, cmd.ParseFlags(flags))
	ctx, cancel := context.WithCancelCause(t.Context())
	cmd.SetContext(ctx)
	o := newOutput(out, errOut, cancel)
	o.begin(cmd)
	return o, ctx
}

func TestACommandThatActsSaysOnceThatItsOutputIsLostAndGoesOn(t *testing.T) {
	for _, line := range []string{"run", "rollback", "abort", "autoroll start", "freeze", "serve"} {
		var stderr strings.Builder
		o, ctx := begun(t, line, fullDisk{}, &stderr)
		fmt.Fprintln(o.stdout, "one event")
		fmt.Fprintln(o.stdout, "another")
		require.Equal(t, 1, strings.Count(stderr.String(), "This command goes on without it"), line)
		require.NoError(t, ctx.Err(), line)

		code, _ := o.conclude(ctx, nil)
		require.Equal(t, exitOK, code, line)
		code, message := o.conclude(ctx, exit{code: exitHalted})
		require.Equal(t, exitHalted, code, line)
		require.Contains(t, message, "`stagger status` tells why", line)
	}
}

func TestADryRunOnlyPrints(t *testing.T) {
	cmd := acting(&cobra.Command{})
	cmd.Flags().Bool("dry-run", true, "")
	require.Equal(t, toPrint, purposeOf(cmd))
}

func TestAWatchEndsQuietlyWhenItsReaderGoesAlthoughItHasNothingToPrint(t *testing.T) {
	o, ctx := begun(t, "status --watch", closedPipe(t), io.Discard)
	<-ctx.Done()
	code, message := o.conclude(ctx, ctx.Err())
	require.Equal(t, exitOK, code)
	require.Empty(t, message)
}

func TestTheUsersCommandOutlivesTheReaderOfItsOutput(t *testing.T) {
	stdout, stderr := &stream{to: closedPipe(t)}, &stream{to: closedPipe(t)}
	require.NoError(t, runRelayed(exec.Command("sh", "-ec", "echo one; echo two >&2; head -c 300000 /dev/zero"), stdout, stderr))
	require.ErrorIs(t, stdout.failed(), syscall.EPIPE)
}

func TestTheUsersCommandKeepsItsSIGPIPEAndTheOrderOfItsLines(t *testing.T) {
	surviveBrokenPipes()
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer reader.Close()
	script := exec.Command("sh", "-c", "echo one; echo two >&2; echo three; kill -PIPE $$")
	require.ErrorContains(t, runRelayed(script, &stream{to: writer}, &stream{to: writer}), "signal: broken pipe")
	require.NoError(t, writer.Close())
	printed, err := io.ReadAll(reader)
	require.NoError(t, err)
	require.Equal(t, "one\ntwo\nthree\n", string(printed))
}
