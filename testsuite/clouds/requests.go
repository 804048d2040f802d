package clouds

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// requests is how the command of a node action reaches a simulation: it appends its node's name to a file.
type requests struct {
	tb  testing.TB
	dir string
	// taken counts the requests read so far.
	taken int
}

func newRequests(tb testing.TB) *requests {
	r := &requests{tb: tb, dir: tb.TempDir()}
	require.NoError(tb, os.WriteFile(filepath.Join(r.dir, "requests"), nil, 0o600))
	return r
}

// command is the action's command, as a YAML list.
func (r *requests) command() string {
	const script = `if test -s "$0/broken"; then cat "$0/broken"; exit 1; fi; echo "$STAGGER_NODE" >> "$0/requests"`
	return fmt.Sprintf("[sh, -c, %q, %q]", script, r.dir)
}

// refuse makes the command print a reason and fail. An empty reason mends it.
func (r *requests) refuse(reason string) {
	require.NoError(r.tb, os.WriteFile(filepath.Join(r.dir, "broken"), []byte(reason), 0o600))
}

// take returns the nodes of the requests that have come since the last call.
func (r *requests) take() ([]string, error) {
	text, err := os.ReadFile(filepath.Join(r.dir, "requests"))
	if err != nil {
		return nil, err
	}
	nodes := strings.Fields(string(text))[r.taken:]
	r.taken += len(nodes)
	return nodes, nil
}
