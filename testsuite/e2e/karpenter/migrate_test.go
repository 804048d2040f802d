//go:build realnodes && linux

package karpenter_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/realkarpenter"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestPodsMigrateThroughKillsToAPoolThatGrowsFromZeroAndBackAgain(t *testing.T) {
	r := newRig(t)
	zones := []string{zoneA, zoneB}
	r.site.AddPool(realkarpenter.Pool{Name: "blue", Zones: zones})
	r.deploy(3, r.filling("web-a", 2, sandbox.InZone(zoneA)), r.filling("web-b", 1, sandbox.InZone(zoneB)), sandbox.DisruptionBudget("web", "web", 1))
	r.site.AddPool(realkarpenter.Pool{Name: "green", Zones: zones})
	r.pools = []string{fmt.Sprintf("{name: general, migrate: {from: %[1]s=%[2]s, to: %[1]s=%[3]s}}",
		realkarpenter.NodePoolLabel, r.site.NodePool("blue"), r.site.NodePool("green"))}

	r.rollThroughKills(r.plan("", ""), firstPlaceholder(), evictions(1), cordons(3))
	status := r.ends(rollout.Completed)

	seen := r.seen()
	seen.Require(t, referee.NodesWithinBudget(zone, 0), referee.AtMostDown(web, 1), referee.OneZoneAtATime(web), referee.ReplacedOnce(web), neverPending())
	require.Equal(t, zoneA+", then "+zoneB, seen.Judge(referee.OneZoneAtATime(web))[0].Seen)
	r.requireAllPodsOn("green")
	require.Equal(t, map[string]int{"green": 3}, seen.Last().Serving(clouds.PoolLabel), "the old nodes stay cordoned")
	require.Equal(t, r.original, r.site.Claims(clouds.PoolLabel+"=blue"))
	for _, node := range cordoned(seen) {
		require.Contains(t, fmt.Sprint(status.Left), node)
	}
	require.Empty(t, seen.Last().Pods(placeholders))

	migrated := r.ref.Mark(t)
	r.Run("rollback", r.Name)
	r.ends(rollout.RolledBack)

	r.seen().Since(migrated).Require(t, referee.AtMostDown(web, 1), referee.OneZoneAtATime(web), referee.ReplacedOnce(web), neverPending())
	r.requireAllPodsOn("blue")
	require.Equal(t, 3, r.seen().Last().Serving(clouds.PoolLabel)["blue"])
	require.Equal(t, r.original, r.site.Claims(clouds.PoolLabel+"=blue"), "the pods are back on the very nodes that they left")
	r.requireReleased()
}

func (r *rig) requireAllPodsOn(pool string) {
	r.t.Helper()
	last := r.seen().Last()
	for _, pod := range last.Pods(web) {
		require.Equal(r.t, pool, last.Node(pod.Spec.NodeName).Labels[clouds.PoolLabel], pod.Name)
	}
}
