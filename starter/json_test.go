package starter

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/display"
	"stagger.dev/stagger/starter/remote"
)

func TestJSONHasNoCharacterThatPlainTextWouldReplaceAndKeepsItsValue(t *testing.T) {
	reason := `é 漢 🙂 <&> \`
	for r := range unicode.MaxRune {
		if rollout.Plain(string(r)) == string(unicode.ReplacementChar) {
			reason += string(r)
		}
	}
	require.Contains(t, reason, "\u009b")
	require.Contains(t, reason, "\u202e")
	run := remote.Run{Summary: rollout.Summary{Reason: reason}}

	for name, write := range map[string]func(*strings.Builder) error{
		"a document": func(out *strings.Builder) error { return printJSON(out, run) },
		"a watched list": func(out *strings.Builder) error {
			return statusOptions{json: out, watch: true}.printList(display.NewScreen(out), io.Discard, []remote.Run{run}, "")
		},
		"a log": func(out *strings.Builder) error {
			cmd := &cobra.Command{}
			cmd.SetErr(out)
			newLogger := serviceFlags(cmd)
			err := cmd.Flags().Set("log-format", "json")
			newLogger().Info("Halted", "reason", reason)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			require.NoError(t, write(&out))
			require.Equal(t, strings.ReplaceAll(out.String(), "\n", " "), rollout.Plain(out.String()))
			require.Contains(t, out.String(), "é 漢 🙂 <&>")
			var read struct{ Reason string }
			require.NoError(t, json.Unmarshal([]byte(out.String()), &read))
			require.Equal(t, reason, read.Reason)
		})
	}
}
