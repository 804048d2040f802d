package starter

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestInitRefusesFlagsThatWouldLeaveItToGuess(t *testing.T) {
	for problem, args := range map[string][]string{
		"--nodes goes with neither":            {"init", "--nodes", "-n", "shop"},
		"--release needs a name":               {"init", "--release", ""},
		`"" is not the name of a namespace`:    {"init", "-n", ""},
		`"a/b" is not the name of a namespace`: {"init", "-n", "a/b"},
		`unexpected argument "shop"`:           {"init", "shop"},
	} {
		code, stdout, stderr := stagger(t, "", args...)
		require.Equal(t, exitRefused, code, problem)
		require.Empty(t, stdout)
		require.Contains(t, stderr, problem)
	}
}
