//go:build realnodes && linux

package karpenter_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/realkarpenter"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// requireReplaced requires that Stagger has deleted the original NodeClaims and no other, and that as many new ones are left.
func (r *rig) requireReplaced() {
	r.t.Helper()
	require.Equal(r.t, r.original, slices.Compact(slices.Sorted(slices.Values(r.site.Deleted()))))
	require.Empty(r.t, r.site.Claims(clouds.VersionLabel+"=1"))
	require.Len(r.t, r.site.Claims(), len(r.original), "no machine is leaked")
	r.requireClean()
}

func TestFourPoolsRollZoneByZoneThroughKills(t *testing.T) {
	r := newRig(t)
	// Each pool is filled by pods of its own, and small pods that fit anywhere run across them.
	objects := []runtime.Object{sandbox.DisruptionBudget("web", "web", 1)}
	for _, pool := range []struct {
		name, zone string
		nodes      int32
	}{{"TestA", zoneA, 2}, {"TestB", zoneB, 1}, {"TestC", zoneA, 1}, {"TestD", zoneB, 1}} {
		r.pool(realkarpenter.Pool{Name: pool.name, Zones: []string{pool.zone}})
		objects = append(objects, r.filling(r.site.NodePool(pool.name), pool.nodes, sandbox.OnNodes(clouds.PoolLabel, pool.name)))
	}
	r.deploy(5, objects...)
	r.ref = r.Deploy(sandbox.Deployment("across", 4, r.here(), requests("50m"), sandbox.Label("app", "web")))
	r.site.Publish(flawless)

	r.rollThroughKills(r.plan("", ""), firstPlaceholder(), evictions(1), deletions(2), cordons(4))
	r.ends(rollout.Completed)

	seen := r.seen()
	seen.Require(t, referee.NodesInTurn(zone), referee.NodesWithinBudget(clouds.PoolLabel, 0), referee.DrainedFirst(web),
		referee.AtMostDown(web, 1), referee.OneZoneAtATime(web), referee.ReplacedOnce(web), neverPending())
	require.Equal(t, zoneA+", then "+zoneB, seen.Judge(referee.NodesInTurn(zone))[0].Seen)
	r.requireReplaced()
}

func TestADrainedNodeOutlivesItsLoadBalancerDelayUnderConsolidation(t *testing.T) {
	// Karpenter looks for empty nodes every 10 seconds, and takes 15 more to be sure.
	const delay = time.Minute
	r := newRig(t)
	r.pool(realkarpenter.Pool{Name: "general", Zones: []string{zoneA}, ConsolidateAfter: "0s"})
	r.site.AddPool(realkarpenter.Pool{Name: "bystander", Zones: []string{zoneA}, ConsolidateAfter: "0s"})
	r.deploy(2, r.filling("web", 1, sandbox.OnNodes(clouds.PoolLabel, "general")),
		sandbox.Deployment("bystander", 2, r.here(), halfANode(), sandbox.OnNodes(clouds.PoolLabel, "bystander")))
	general := r.site.Claims(clouds.PoolLabel + "=general")
	r.site.Publish(flawless)
	r.Worker()
	began := time.Now()
	r.Run("run", "--detach", r.plan("", fmt.Sprintf("drain: {loadBalancerDelay: %s},", delay)))

	// A node of another pool is emptied at the same time, to show what Karpenter does to one that nobody protects.
	r.waitFor("the drain", evictions(2).reached)
	require.NoError(t, r.Cluster.Client.AppsV1().Deployments(r.Namespace).Delete(t.Context(), "bystander", metav1.DeleteOptions{}))
	r.ends(rollout.Completed)
	r.waitFor("both nodes to go", deletions(2).reached)

	require.Equal(t, general, r.site.Deleted(), "Stagger deletes the drained node, and Karpenter the bystander")
	for _, departure := range departures(r.seen().OnlyNodes(clouds.PoolLabel + "=general")) {
		require.True(t, departure.Previous.(*corev1.Node).Spec.Unschedulable, "%s was consolidated", departure.Object.GetName())
		require.GreaterOrEqual(t, departure.Time.Sub(began), delay)
	}
	r.seen().Require(t, referee.ReplacedOnce(web), neverPending())
	r.requireClean()
}

// staticPool gives the plan a pool of two nodes, with pods that fit on one.
func (r *rig) staticPool() {
	r.pool(realkarpenter.Pool{Name: "fixed", Zones: []string{zoneA}, Replicas: 2})
	r.deploy(2, r.filling("web", 1), sandbox.DisruptionBudget("web", "web", 1))
}

func TestAStaticNodePoolIsRolledOneForOne(t *testing.T) {
	r := newRig(t)
	r.staticPool()
	r.site.Publish(flawless)
	r.Worker()
	r.Run("run", "--detach", r.plan("", ""))
	r.ends(rollout.Completed)

	r.seen().Require(t, referee.NodesWithinBudget(clouds.PoolLabel, 1), referee.DrainedFirst(web), referee.AtMostDown(web, 1))
	require.Equal(t, map[string]int{"2": 2}, r.seen().Last().Serving(clouds.VersionLabel))
	r.requireReplaced()
}
