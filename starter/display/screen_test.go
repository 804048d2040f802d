package display

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
)

// onTerminal returns what a real terminal receives when a text is printed to it.
func onTerminal(t *testing.T, text string) string {
	t.Helper()
	emulator, terminal, err := pty.Open()
	require.NoError(t, err)
	defer emulator.Close()
	go func() {
		defer terminal.Close()
		NewScreen(terminal).Print(text)
	}()
	// On Linux the end of a terminal's output is an error.
	received, _ := io.ReadAll(emulator)
	return strings.ReplaceAll(string(received), "\r\n", "\n")
}

func TestTheDiffIsColouredOnATerminalAndNowhereElse(t *testing.T) {
	for _, variable := range []string{"NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "TTY_FORCE"} {
		t.Setenv(variable, "")
	}
	t.Setenv("TERM", "xterm-256color")
	const plainDiff = "  -image: app:1\n  +image: app:2\n"
	forecast, _ := Forecast(inspected())

	require.Contains(t, onTerminal(t, forecast), "  \x1b[31m-image: app:1\x1b[m\n  \x1b[32m+image: app:2\x1b[m\n")

	var piped strings.Builder
	NewScreen(&piped).Print(forecast)
	require.Contains(t, piped.String(), plainDiff)
	require.NotContains(t, piped.String(), "\x1b")

	t.Setenv("NO_COLOR", "yes")
	uncoloured := onTerminal(t, forecast)
	require.Contains(t, uncoloured, "+image: app:2")
	require.NotRegexp(t, `\x1b\[3\dm`, uncoloured)
}
