//go:build realnodes && linux

package clusterapi_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const firstWave = "afterFirstWave: [{approval: go-on}]"

func TestFourMachineDeploymentsRollZoneByZoneThoughTheWorkerIsKilled(t *testing.T) {
	r := newRig(t)
	r.pool("TestA", "us-west-2a", 2)
	r.pool("TestB", "us-west-2b", 1)
	r.pool("TestC", "us-west-2a", 1)
	r.pool("TestD", "us-west-2b", 1)
	r.deploy(sandbox.Deployment("web", 4, r.here()), sandbox.DisruptionBudget("web", "web", 1), sandbox.DaemonSet("agent", r.here()))
	r.Cluster.HastenRefunds(t, r.Namespace)
	original := r.nodeNames()
	r.cloud.Publish()

	worker := r.Worker()
	r.Run("run", "--detach", r.plan())
	// The worker dies at the start, in a drain, while Cluster API replaces a machine, and in the second zone.
	for _, moment := range []struct{ cordons, retired int }{{0, 0}, {1, 0}, {2, 2}, {4, 3}} {
		r.until("the moment to kill", func() bool { return len(r.cordons()) >= moment.cordons && len(r.cloud.Retired()) >= moment.retired })
		worker.Kill()
		worker = r.Worker()
	}
	r.WaitState(r.Name, rollout.Completed)

	seen, inTurn := r.seen(), referee.NodesInTurn(corev1.LabelTopologyZone)
	seen.Require(t, inTurn, referee.NodesWithinBudget(clouds.PoolLabel, 1), referee.DrainedFirst("app=web"),
		referee.AtMostDown("app=web", 1), referee.OneZoneAtATime("app=web"), referee.NoLitter(r.Name))
	assert.Equal(t, "us-west-2a, then us-west-2b", seen.Judge(inTurn)[0].Seen)
	assert.ElementsMatch(t, original, r.cloud.Retired(), "each node is replaced once")
	assert.Equal(t, len(original), r.cloud.Machines(), "no machine is leaked")
	assert.Len(t, r.nodeNames(clouds.VersionLabel+"=2"), len(original))
}

func TestAMachineThatDoesNotWorkHaltsTheFirstWaveWithItsCause(t *testing.T) {
	t.Parallel()
	const noCapacity = "there is no capacity in this zone"
	for name, c := range map[string]struct {
		spoil func(*clouds.ClusterAPIProviders)
		cause string
	}{
		"it never launches": {func(p *clouds.ClusterAPIProviders) { p.Break(noCapacity) }, noCapacity},
		"it never joins":    {func(p *clouds.ClusterAPIProviders) { p.Spoil(clouds.NeverReady) }, "Kubelet stopped posting node status"},
		"it keeps a taint":  {func(p *clouds.ClusterAPIProviders) { p.Spoil(clouds.KeepsTaint) }, clouds.StartupTaint},
		"its agent is dead": {func(p *clouds.ClusterAPIProviders) { p.Spoil(clouds.DeadAgent) }, "/agent"},
		"its gate stays shut": {func(p *clouds.ClusterAPIProviders) {
			p.Patch("MachineDeployment", `{"spec": {"template": {"spec": {"readinessGates": [{"conditionType": "BurnedIn"}]}}}}`)
		}, "BurnedIn"},
		"it is not Ready for long enough": {func(p *clouds.ClusterAPIProviders) {
			p.Patch("MachineDeployment", `{"spec": {"template": {"spec": {"minReadySeconds": 3600}}}}`)
		}, "minReadySeconds"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.pool("First", "a", 2)
			r.pool("Second", "b", 1)
			r.deploy(sandbox.Deployment("web", 3, r.here()), sandbox.DaemonSet("agent", r.here()))
			// Cluster API applies a gate or minReadySeconds to the old machines too, which then serve without being Available.
			c.spoil(r.cloud)
			r.cloud.Publish()
			r.roll("progressTimeout: 20s")
			r.haltsOn(c.cause)
			assert.Len(t, r.cordons(), 1)
			assert.Len(t, r.cloud.Retired(), 1)
			assert.Len(t, r.nodeNames(clouds.VersionLabel+"=1", clouds.PoolLabel+"=Second"), 1)
			r.seen().Require(t, referee.DrainedFirst("app=web"))
		})
	}
}

func TestAMachineThatHasFailedForGoodHaltsTheRolloutAtOnce(t *testing.T) {
	r := newRig(t)
	r.twoZones()
	r.cloud.BreakForGood("the image does not exist")
	r.cloud.Publish()
	r.roll()
	r.haltsOn("the image does not exist")
	assert.Len(t, r.cloud.Retired(), 1)
}

func TestARollbackReplacesTheNewMachineOnceTheTemplateIsBack(t *testing.T) {
	r := newRig(t)
	r.twoZones()
	r.cloud.Publish()
	r.roll(firstWave)
	r.awaitApproval()
	r.Run("rollback", r.Name)
	r.waitsFor("back to version " + clouds.FirstKubernetes + ", infrastructureRef image-1")
	r.cloud.SetVersion(1)
	assert.Equal(t, rollout.RolledBack, r.awaitEnd().State)
	assert.Len(t, r.nodeNames(clouds.VersionLabel+"=1"), 2)
	assert.Len(t, r.cloud.Retired(), 2)
	r.seen().Require(t, referee.DrainedFirst("app=web"), referee.NoLitter(r.Name))
}
