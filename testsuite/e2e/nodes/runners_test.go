package nodes_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARunnerThatTakesOverRunsNoNodeActionTwice(t *testing.T) {
	r := newRig(t)
	r.pool(r.metal(), "workers", "a", "b")
	r.deploy()
	runs := r.script("", "")
	r.Setenv("CI", "true")
	plan := r.plan()
	nodes := r.nodes()

	killed := r.NewRunner().Start("run", plan)
	r.until("the first command", func() bool { return len(runs()) == 1 })
	require.NoError(t, r.Cluster.RebootNode(t.Context(), nodes[0].Name))
	r.until("the second command", func() bool { return len(runs()) == 2 })
	r.LoseRunner(killed)

	run := r.roll()
	r.waitsFor("reboot to take effect on " + nodes[1].Name)
	require.NoError(t, r.Cluster.RebootNode(t.Context(), nodes[1].Name))
	run.RequireExit(0)
	require.Len(t, runs(), 2)
	r.requireClean()
}
