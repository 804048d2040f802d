package rollout_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
)

func TestAShellReadsAQuotedWordAsItWas(t *testing.T) {
	for _, word := range []string{"", "two words", "it's", "a;echo b", "$HOME", "`echo a`", "*", "~", "a\\b", "a\nb"} {
		read, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '[%s]' "+rollout.ShellWord(word)).Output()
		require.NoError(t, err, word)
		require.Equal(t, "["+word+"]", string(read))
	}
	require.Equal(t, "agent@node-1.eu", rollout.ShellWord("agent@node-1.eu"))
}
