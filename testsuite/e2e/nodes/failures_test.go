package nodes_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const noCapacity = "there is no capacity for m7i.large in this zone"

// failsFirst rolls two pools whose next machines are no good, and requires a halt in the first zone that names the cause.
func (r *rig) failsFirst(cloud clouds.Cloud, spoil func(), cause string) rollout.Failure {
	r.pool(cloud, "First", "a", "a")
	r.pool(cloud, "Second", "b")
	r.deploy(sandbox.Deployment("web", 3, r.here()), sandbox.DaemonSet("agent", r.here()))
	original := r.nodeNames()
	cloud.Publish()
	spoil()
	r.roll("progressTimeout: 6s")
	r.haltsOn(cause)
	halt := r.Status(r.Name).Failures[0]
	r.Run("abort", r.Name)
	if addsCapacity(cloud) {
		assert.Empty(r.t, r.seen().Disrupted("app=web"), "no pod has lost its place")
		assert.Subset(r.t, r.nodeNames(), original)
		assert.False(r.t, slices.ContainsFunc(r.cordons(), func(name string) bool { return slices.Contains(original, name) }))
	} else {
		assert.Len(r.t, r.cordons(), 1)
	}
	return halt
}

func TestAReplacementThatNeverLaunchesHaltsWithTheProvidersReason(t *testing.T) {
	providers(t, (*rig).metal, func(t *testing.T, r *rig, cloud clouds.Cloud) {
		r.failsFirst(cloud, func() { cloud.Break(noCapacity) }, noCapacity)
		r.requireClean()
		if aws, ok := cloud.(*clouds.AWS); ok {
			assert.Equal(t, [2]int{2, 2}, [2]int{aws.Group("First").Desired, aws.Group("First").Max})
			assert.Empty(t, aws.Retired())
		}
	})
}

func TestAReplacementThatNeverTurnsReadyHalts(t *testing.T) {
	providers(t, (*rig).metal, func(_ *testing.T, r *rig, cloud clouds.Cloud) {
		cause := "is not ready"
		if _, inPlace := cloud.(*clouds.Metal); inPlace {
			cause = "reboot to take effect"
		}
		r.failsFirst(cloud, func() { cloud.Spoil(clouds.NeverReady) }, cause)
	})
}

func TestAReplacementThatKeepsATaintHaltsAndTheTaintIsNamed(t *testing.T) {
	providers(t, (*rig).metal, func(_ *testing.T, r *rig, cloud clouds.Cloud) {
		r.failsFirst(cloud, func() { cloud.Spoil(clouds.KeepsTaint) }, "has the taint "+clouds.StartupTaint)
	})
}

func TestAReplacementWithADeadAgentHaltsAndTheAgentIsNamed(t *testing.T) {
	providers(t, (*rig).metal, func(t *testing.T, r *rig, cloud clouds.Cloud) {
		halt := r.failsFirst(cloud, func() { cloud.Spoil(clouds.DeadAgent) }, "cannot open the data directory")
		assert.Contains(t, halt.Cause, "lacks its agent, DaemonSet "+r.Namespace+"/agent")
		if _, inPlace := cloud.(*clouds.Metal); inPlace {
			assert.Contains(t, fmt.Sprint(r.Status(r.Name).Left), "stays cordoned, since it lacks its agent")
		}
	})
}

func TestAMachineThatTheAutoscalerGivesUpOnIsNoReplacement(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	r.pool(cloud, "Spread", "a", "a", "b")
	r.deploy(sandbox.Deployment("web", 3, r.here()))
	cloud.Autoscale("Spread", time.Second)
	cloud.Publish()
	cloud.Break(noCapacity)
	r.roll("progressTimeout: 8s")
	r.haltsOn("none has come, and pool Spread has been made smaller")
	assert.Len(t, cloud.Retired(), 1)
}

// firstZoneRolled starts a rollout of a node in each of two zones, and waits at the approval between them.
func (r *rig) firstZoneRolled(cloud clouds.Cloud) {
	r.pool(cloud, "First", "a")
	r.pool(cloud, "Second", "b")
	r.deploy(sandbox.Deployment("web", 2, r.here()))
	cloud.Publish()
	r.roll("afterFirstWave: [{approval: go-on}]")
	r.WaitStatus(r.Name, func(s rollout.Status) bool { return len(s.Holds) > 0 })
	require.Len(r.t, r.cordons(), 1)
}

func TestARollbackReRollsOnlyTheReplacedNodesOrSaysWhatStaysChanged(t *testing.T) {
	providers(t, (*rig).metal, func(t *testing.T, r *rig, cloud clouds.Cloud) {
		r.firstZoneRolled(cloud)
		r.Run("rollback", r.Name)
		if capi, ok := cloud.(*clouds.ClusterAPI); ok {
			r.waitsFor("back to version v1.34.3, infrastructureRef 1")
			assert.Len(t, cloud.Retired(), 1)
			capi.SetVersion(1)
		}
		status := r.WaitStatus(r.Name, func(s rollout.Status) bool { return s.State.Closed() })
		switch cloud := cloud.(type) {
		case *clouds.Managed:
			assert.Equal(t, rollout.RolledBack, status.State)
			assert.Empty(t, status.StillChanged)
			r.requireAllOn("app=web", clouds.VersionLabel+"=1")
			r.requireRetired(clouds.VersionLabel + "=2")
			return
		case *clouds.AWS, *clouds.ClusterAPI:
			assert.Equal(t, rollout.RolledBack, status.State)
			assert.Len(t, r.nodes(clouds.VersionLabel+"=1"), 2)
			assert.Len(t, cloud.Retired(), 2)
			assert.Empty(t, status.StillChanged)
		default:
			assert.Len(t, cloud.Retired(), 1)
			require.Len(t, status.StillChanged, 1)
			assert.Contains(t, status.StillChanged[0], "pool First (1 of 1 nodes)")
		}
		if aws, ok := cloud.(*clouds.AWS); ok {
			assert.Equal(t, [2]string{"1", "1"}, [2]string{aws.Group("First").Version, aws.Group("Second").Version})
		}
		assert.Equal(t, 2, cloud.Machines())
		r.seen().Require(t, referee.DrainedFirst("app=web"))
		r.requireClean()
	})
}

func TestReplacingTheRolloutReplacesNoNodeTwice(t *testing.T) {
	r := newRig(t)
	cloud := r.metal()
	r.firstZoneRolled(cloud)
	r.Run("run", "--replace", r.plan())
	assert.Equal(t, r.nodeNames(), cloud.Retired())
	r.requireClean()
}

func TestANodeThatIsSkippedInTheMiddleOfItsDrainIsHandedBackAndTheSurgeIsStillGivenBack(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	r.pool(cloud, "p", "a", "a")
	stuck := r.nodeNames()[0]
	r.deploy(sandbox.StatefulSet("db", 1, sandbox.OnNodes("kubernetes.io/hostname", stuck)), sandbox.DisruptionBudget("strict", "db", 0))
	cloud.Publish()
	r.roll("progressTimeout: 3s", "drain: {waitForZeroBudgets: true}")
	r.haltsOn("the disruption budget strict")
	r.Run("resume", r.Name, "--skip-unit", stuck)
	r.reaches(rollout.Completed)
	assert.Equal(t, []string{stuck}, r.nodeNames(clouds.VersionLabel+"=1"))
	assert.Equal(t, 2, cloud.Machines())
	r.requireClean()
}

func TestAMissingPermissionOrPoolIsNamedBeforeAnyChange(t *testing.T) {
	r := newRig(t)
	r.aws()
	r.karpenter()
	r.clusterAPI()
	r.pool(r.metal(), "p", "a")
	r.pools = append(r.pools,
		"{name: a, aws: {autoScalingGroup: absent}}", "{name: b, clusterAPI: {machineDeployment: default/absent}}", "{name: c, karpenter: {nodePool: absent}}",
		"{name: d, inPlace: {selector: no=such, action: reboot}}", "{name: e, inPlace: {selector: no=such, action: rebot}}",
		`{name: f, inPlace: {selector: "`+r.own()+`", action: reboot}}`)
	output := r.refused()
	for _, problem := range []string{
		"pool a: there is no Auto Scaling group absent in us-west-2", "pool b: there is no MachineDeployment default/absent", "pool c: there is no NodePool absent",
		`pool d: the selector "no=such" matches no node`, `did you mean "reboot"?`, "is in both pool p and pool f",
	} {
		assert.Contains(t, output, problem)
	}

	kubeconfig, err := r.Cluster.UserKubeconfig(t.Context(), r.Name, rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch"}})
	require.NoError(t, err)
	r.Setenv("KUBECONFIG", kubeconfig)
	assert.Contains(t, r.refused(), "pods/eviction")
}
