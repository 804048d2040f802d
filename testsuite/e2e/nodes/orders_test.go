package nodes_test

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const zone = corev1.LabelTopologyZone

var killSeed = flag.Uint64("seed", 0, "the seed that draws when workers are killed; the default is a random one")

// fourPools has TestA and TestC in one zone and TestB and TestD in another, with a service across them. TestA has two
// nodes, and each of the others so many.
func (r *rig) fourPools(cloud clouds.Cloud, others int) (original []string) {
	r.pool(cloud, "TestA", "us-west-2a", "us-west-2a")
	r.pool(cloud, "TestB", slices.Repeat([]string{"us-west-2b"}, others)...)
	r.pool(cloud, "TestC", slices.Repeat([]string{"us-west-2a"}, others)...)
	r.pool(cloud, "TestD", slices.Repeat([]string{"us-west-2b"}, others)...)
	r.deploy(sandbox.Deployment("web", 4, r.here(), takesCPU()), sandbox.DisruptionBudget("web", "web", 1), sandbox.DaemonSet("agent", r.here()))
	cloud.Publish()
	return r.nodeNames()
}

func (r *rig) requireRolledZoneByZone(cloud clouds.Cloud, original []string) {
	r.t.Helper()
	if followsDemand(cloud) {
		r.requireMovedZoneByZone(cloud, original)
		return
	}
	short := 1
	if _, surges := cloud.(*clouds.AWS); surges {
		short = 0
	}
	seen := r.seen()
	seen.Require(r.t, referee.NodesInTurn(zone), referee.NodesWithinBudget(clouds.PoolLabel, short),
		referee.DrainedFirst("app=web"), referee.AtMostDown("app=web", 1), referee.OneZoneAtATime("app=web"))
	assert.Equal(r.t, "us-west-2a, then us-west-2b", seen.Judge(referee.NodesInTurn(zone))[0].Seen)
	assert.ElementsMatch(r.t, original, cloud.Retired(), "each node is replaced once")
	assert.Equal(r.t, len(original), cloud.Machines(), "no machine is leaked")
	if _, inPlace := cloud.(*clouds.Metal); !inPlace {
		assert.Len(r.t, r.nodes(clouds.VersionLabel+"=2"), len(original))
	}
	r.requireClean()
}

// requireMovedZoneByZone is requireRolledZoneByZone for pools that keep no size.
func (r *rig) requireMovedZoneByZone(cloud clouds.Cloud, original []string) {
	r.t.Helper()
	seen := r.seen()
	seen.Require(r.t, referee.SuccessorFirst(clouds.VersionLabel+"=2"), referee.DrainedFirst("app=web"), referee.AtMostDown("app=web", 1))
	assert.Equal(r.t, "us-west-2a, then us-west-2b", seen.Judge(referee.DrainsInTurn(zone, "app=web"))[0].Seen)
	assert.Len(r.t, seen.Disrupted("app=web"), 4, "each pod moves once")
	assert.ElementsMatch(r.t, original, r.cordons())
	if _, migrates := cloud.(*clouds.Managed); migrates {
		r.requireRetired(clouds.VersionLabel + "=1")
		return
	}
	assert.ElementsMatch(r.t, original, cloud.Retired(), "each node is replaced once")
	r.requireClean()
}

// The other providers roll these pools in the test with kills.
func TestFourPoolsRollZoneByZone(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	original := r.fourPools(cloud, 2)
	r.roll().RequireExit(0)
	r.requireRolledZoneByZone(cloud, original)
	assert.False(t, r.seen().Judge(referee.NodesInTurn(clouds.PoolLabel)).Passed(), "the pools of a zone roll together")
	tier := r.Status(r.Name).Clusters[0].Tiers[0]
	assert.Equal(t, []rollout.WaveStatus{{Name: "zone us-west-2a", Units: 4, Done: 4}, {Name: "zone us-west-2b", Units: 4, Done: 4}}, tier.Waves)
}

// A command whose worker dies between the claim and the start is never run, so the in-place pools use a Job here.
func TestFourPoolsRollZoneByZoneThroughKills(t *testing.T) {
	providers(t, (*rig).metalByJob, func(t *testing.T, r *rig, cloud clouds.Cloud) {
		original := r.fourPools(cloud, 1)
		r.Cluster.HastenRefunds(t, r.Namespace)
		seed := cmp.Or(*killSeed, rand.Uint64())
		t.Logf("repeat it with: go test ./testsuite/e2e/nodes -run %s -seed %d", t.Name(), seed)
		random := rand.New(rand.NewPCG(seed, 0))
		worker := r.Worker()
		r.Run("run", "--detach", r.plan())
		// The worker dies at the start, in the first zone, which has three nodes, and in the second.
		for _, cordons := range []int{0, 1 + random.IntN(3), 4 + random.IntN(2)} {
			r.until("the moment to kill", func() bool { return len(r.cordons()) >= cordons })
			time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
			worker.Kill()
			worker = r.Worker()
		}
		r.WaitState(r.Name, rollout.Completed)
		r.requireRolledZoneByZone(cloud, original)
	})
}

// This is also the run in which the referee's rules for nodes are seen to fail.
func TestParallelRollsEveryZoneAtOnceWithinEachPoolsBudget(t *testing.T) {
	r := newRig(t)
	cloud := r.metal()
	r.pool(cloud, "One", "a", "a", "a", "a")
	r.pool(cloud, "Two", "b", "b")
	r.deploy(sandbox.DaemonSet("agent", r.here()))
	r.roll("order: Parallel", `maxUnavailable: "50%"`).RequireExit(0)
	r.seen().Require(t, referee.NodesWithinBudget(clouds.PoolLabel, 2))
	for _, rule := range []referee.Rule{referee.NodesInTurn(zone), referee.NodesWithinBudget(clouds.PoolLabel, 1), referee.DrainedFirst("app=agent")} {
		assert.False(t, r.seen().Judge(rule).Passed(), rule.Name)
	}
}

func TestAPoolIsSplitByItsNodesZonesWithTheWorkersNodeLastInItsWaveAndZonelessNodesAtTheEnd(t *testing.T) {
	r := newRig(t)
	cloud := r.metal()
	r.pool(cloud, "p", "", "a", "b", "b", "a")
	name := r.nodeNames()
	r.deploy(sandbox.Deployment("worker", 1, r.here(), sandbox.OnNodes(corev1.LabelHostname, name[2]), sandbox.Label("app.kubernetes.io/name", "stagger")))
	run := r.roll("zoneOrder: [b]").RequireExit(0)
	assert.Equal(t, []string{name[3], name[2], name[1], name[4], name[0]}, r.cordons())
	assert.Contains(t, run.Output(), "no zone label")
}

func TestABrokenNodeIsReplacedBeforeAnyOtherZoneIsTouched(t *testing.T) {
	r := newRig(t)
	cloud := r.clusterAPI()
	r.pool(cloud, "First", "a")
	r.pool(cloud, "Last", "b")
	r.deploy(sandbox.StatefulSet("db", 1, r.here(), sandbox.InZone("b")))
	name := r.nodeNames()
	require.NoError(t, r.Cluster.SetNodeReady(t.Context(), name[1], false))
	cloud.Publish()
	// A node counts as broken after half the timeout, if that is under 30 seconds.
	r.roll("progressTimeout: 10s")
	r.reaches(rollout.Completed)
	assert.Equal(t, []string{name[1], name[0]}, cloud.Retired())
}

// Cordoning every outdated node at once would empty the load balancers.
func TestAllOutdatedNodesAreTaintedFirstButOnlyThoseInFlightLeaveTheLoadBalancers(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	r.pool(cloud, "p", "a", "a", "a")
	r.deploy(sandbox.Deployment("web", 6, r.here()))
	cloud.Publish()
	r.roll().RequireExit(0)
	for _, state := range r.seen().Cordons() {
		excluded := 0
		for _, object := range state.Objects("nodes") {
			node := object.(*corev1.Node)
			tainted := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectPreferNoSchedule })
			assert.Equal(t, node.Labels[clouds.VersionLabel] == "1", tainted, node.Name)
			if node.Labels[corev1.LabelNodeExcludeBalancers] != "" {
				excluded++
			}
		}
		assert.Equal(t, 1, excluded)
	}
	r.seen().Require(t, referee.ReplacedOnce("app=web"))
}

func TestANodeRolloutAndAWorkloadRolloutTakeTurns(t *testing.T) {
	r := newRig(t)
	cloud := r.metal()
	r.pool(cloud, "p", "a", "b")
	r.deploy(sandbox.StatefulSet("db", 2, r.here(), sandbox.OnDelete(), sandbox.AcrossZones("a", "b")))
	r.Cluster.Script(r.Namespace, "", sandbox.Script{HoldStart: true})
	r.Worker()
	pods := r.Start("run", r.File("pods.yaml", `
apiVersion: stagger/v1
name: $NAME-pods
tiers: [{name: db, workloads: {namespace: $NAMESPACE, selector: app=db, images: {app: "app:2"}}}]
`))
	r.until("a pod to be replaced", func() bool { return len(r.seen().Disrupted("app=db")) > 0 })
	nodes := r.Start("run", r.plan())
	r.waitsFor("the disruption lock, held by rollout " + r.Name + "-pods")
	assert.Empty(t, r.cordons())
	r.Cluster.ReleaseAll(r.Namespace)
	nodes.RequireExit(0)
	pods.RequireExit(0)
	r.seen().Require(t, referee.NodesAndPodsApart("app=db"), referee.NodesInTurn(zone))
	assert.Len(t, cloud.Retired(), 2)

	mark := r.ref.Mark(t)
	r.Cluster.Script(r.Namespace, "", sandbox.Script{HoldStart: true})
	r.deletePod("db-0")
	r.patchNode(r.nodeNames()[1], `{"spec": {"unschedulable": true}}`)
	assert.False(t, r.seen().Since(mark).Judge(referee.NodesAndPodsApart("app=db")).Passed(), "the rule can fail")
}
