//go:build realnodes && linux

package clusterapi_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func (r *rig) setKubernetes(version string) {
	r.cloud.Patch("MachineDeployment", `{"spec": {"template": {"spec": {"version": %q}}}}`, version)
}

func (r *rig) upgradeControlPlane() {
	r.cloud.Patch("TestControlPlane", `{"spec": {"version": %q}}`, nextMinor)
}

// awaitRevision waits until a change of the class has reached every deployment. Nothing on the Cluster shows one on its way.
func (r *rig) awaitRevision(revision string) {
	r.until("revision "+revision, func() bool {
		return !slices.ContainsFunc(r.cloud.List("MachineDeployment"), func(deployment unstructured.Unstructured) bool {
			return deployment.GetAnnotations()["machinedeployment.clusters.x-k8s.io/revision"] != revision
		})
	})
}

func TestMachinesWaitForTheUpgradeOfTheirControlPlane(t *testing.T) {
	r := newRig(t)
	r.twoZones()
	r.setKubernetes(nextMinor)
	r.refuses("upgrade the control plane first")

	r.cloud.HoldUpgrade(true)
	r.upgradeControlPlane()
	run := r.roll()
	r.waitsFor("to reach version " + nextMinor)
	assert.Empty(t, r.cordons())
	r.cloud.HoldUpgrade(false)
	run.RequireExit(0)
	assert.Len(t, r.cloud.Retired(), 2)
}

// rollBackAMinorUpgrade upgrades the first zone, puts the templates back, and returns how the rollback ends.
func (r *rig) rollBackAMinorUpgrade() rollout.Status {
	r.upgradeControlPlane()
	r.setKubernetes(nextMinor)
	r.roll(firstWave)
	r.awaitApproval()
	r.setKubernetes(clouds.FirstKubernetes)
	r.Run("rollback", r.Name)
	return r.awaitEnd()
}

func TestTheRollbackOfAMinorUpgradeGivesUpNoMachineThatKubeadmCouldNotReplace(t *testing.T) {
	r := newRig(t)
	r.twoZones()
	status := r.rollBackAMinorUpgrade()
	assert.Contains(t, fmt.Sprint(status.Left), "KubeadmVersionSkew")
	assert.Contains(t, fmt.Sprint(status.StillChanged), "pool First (1 of 1 nodes)")
	assert.Len(t, r.cloud.Retired(), 1)
	assert.Len(t, r.nodeNames(), 2)
	r.seen().Require(t, referee.NoLitter(r.Name))
}

func TestAMinorUpgradeIsRolledBackIfThePreflightCheckIsSkipped(t *testing.T) {
	r := newRig(t)
	r.twoZones()
	r.cloud.Patch("MachineDeployment", `{"metadata": {"annotations": {"machineset.cluster.x-k8s.io/skip-preflight-checks": "KubeadmVersionSkew"}}}`)
	status := r.rollBackAMinorUpgrade()
	assert.Equal(t, rollout.RolledBack, status.State)
	assert.Empty(t, status.StillChanged)
	assert.Len(t, r.cloud.Retired(), 2)
	assert.Len(t, r.nodeNames(), 2)
}

func TestAnUpgradeOfATopologyIsAwaitedAndGoesInThePlansOrder(t *testing.T) {
	r := newEmptyRig(t)
	r.cloud.AddClusterOfClass()
	// Cluster API's own order would begin with zone b.
	r.pool("First", "b", 1)
	r.pool("Second", "a", 1)
	r.deploy(sandbox.Deployment("web", 2, r.here()))
	r.cloud.HoldUpgrade(true)
	r.cloud.Patch("Cluster", `{"spec": {"topology": {"version": %q}}}`, nextMinor)

	run := r.roll()
	r.waitsFor("to reach version " + nextMinor)
	r.cloud.HoldUpgrade(false)
	r.waitsFor("upgrade-concurrency")
	assert.Empty(t, r.cordons())
	r.cloud.Patch("Cluster", `{"metadata": {"annotations": {"topology.cluster.x-k8s.io/upgrade-concurrency": "2"}}}`)
	run.RequireExit(0)
	assert.Len(t, r.cloud.Retired(), 2)
	assert.Equal(t, "a, then b", r.seen().Judge(referee.NodesInTurn(corev1.LabelTopologyZone))[0].Seen)
}

func TestTheRollbackOfATopologySaysThatItsTemplateCannotReturn(t *testing.T) {
	r := newEmptyRig(t)
	r.cloud.AddClusterOfClass()
	r.twoZones()
	r.cloud.Publish()
	r.awaitRevision("2")
	r.roll(firstWave)
	r.awaitApproval()
	r.cloud.SetVersion(1)
	r.Run("rollback", r.Name)
	require.Contains(t, fmt.Sprint(r.awaitEnd().Left), "revert the Cluster or its class, and run the plan again")
	assert.Len(t, r.cloud.Retired(), 1)

	r.awaitRevision("3")
	r.Run("run", r.plan())
	assert.Len(t, r.nodeNames(clouds.VersionLabel+"=1"), 2)
}
