//go:build servers

package loopback

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/programs"
)

// This runs the code for macOS against Linux's build of the same program.
func TestLsofTellsWhoHasConnected(t *testing.T) {
	lsof, err := programs.Lsof().Path(t.Context(), "lsof")
	require.NoError(t, err)
	testTable(t, func(port uint16) ([]socket, error) { return lsofSockets(lsof, port) })
}
