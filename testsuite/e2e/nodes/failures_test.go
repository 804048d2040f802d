package nodes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const noCapacity = "there is no capacity for m7i.large in this zone"

func TestAReplacementThatNeverJoinsHaltsWithTheProvidersReason(t *testing.T) {
	providers(t, (*rig).metal, func(t *testing.T, r *rig, cloud clouds.Cloud) {
		r.pool(cloud, "First", "a", "a")
		r.pool(cloud, "Second", "b")
		r.deploy(sandbox.Deployment("web", 3, r.here()))
		cloud.Publish()
		cloud.Break(noCapacity)
		r.roll("progressTimeout: 4s")
		r.haltsOn(noCapacity)
		drained := 1
		if _, surges := cloud.(*clouds.AWS); surges {
			drained = 0
		}
		assert.Len(t, r.cordons(), drained)
		r.Run("abort", r.Name)
		assert.Len(t, r.cordons(), drained)
		r.requireClean()
		if aws, ok := cloud.(*clouds.AWS); ok {
			assert.Equal(t, [2]int{2, 2}, [2]int{aws.Group("First").Desired, aws.Group("First").Max})
			assert.Empty(t, aws.Retired())
		}
	})
}

// firstZoneRolled starts a rollout of a node in each of two zones, and waits at the approval between them.
func (r *rig) firstZoneRolled(cloud clouds.Cloud) {
	r.pool(cloud, "First", "a")
	r.pool(cloud, "Second", "b")
	r.deploy(sandbox.Deployment("web", 2, r.here()))
	cloud.Publish()
	r.roll("afterFirstWave: [{approval: go-on}]")
	r.WaitStatus(r.Name, func(s rollout.Status) bool { return len(s.Holds) > 0 })
	require.Len(r.t, cloud.Retired(), 1)
}

func TestARollbackReRollsOnlyTheReplacedNodesOrSaysWhatStaysChanged(t *testing.T) {
	providers(t, (*rig).metal, func(t *testing.T, r *rig, cloud clouds.Cloud) {
		r.firstZoneRolled(cloud)
		r.Run("rollback", r.Name)
		if capi, ok := cloud.(*clouds.ClusterAPI); ok {
			r.waitsFor("back to infrastructureRef 1")
			assert.Len(t, cloud.Retired(), 1)
			capi.SetVersion(1)
		}
		status := r.WaitStatus(r.Name, func(s rollout.Status) bool { return s.State.Closed() })
		switch cloud := cloud.(type) {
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
