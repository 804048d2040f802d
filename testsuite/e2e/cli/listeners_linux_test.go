package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryListenerOfTheEmbeddedServerIsOnLoopback(t *testing.T) {
	t.Parallel()
	server := serve(suite.Offline(t))
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", server.PID()))
	require.NoError(t, err)
	own := map[string]bool{}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		own[target] = true
	}
	tables, err := filepath.Glob("/proc/self/net/tcp*")
	require.NoError(t, err)
	const local, state, inode, listening, loopback = 1, 3, 9, "0A", "0100007F"
	ports := map[string]bool{}
	for _, table := range tables {
		text, err := os.ReadFile(table)
		require.NoError(t, err)
		for line := range strings.Lines(string(text)) {
			if fields := strings.Fields(line); fields[state] == listening && own["socket:["+fields[inode]+"]"] {
				host, port, _ := strings.Cut(fields[local], ":")
				require.Equal(t, loopback, host)
				ports[port] = true
			}
		}
	}
	require.Len(t, ports, 5, "three services, the address for other tools, and the web UI")
}
