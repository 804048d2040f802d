package nodes_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const terminate = "TerminateInstanceInAutoScalingGroup"

// group adds a pool whose plan entry has further fields of aws, such as "launchTemplateVersion: 2".
func (r *rig) group(cloud *clouds.AWS, name, fields string, edit func(*clouds.Group), zones ...string) {
	group := cloud.AddGroup(clouds.Pool{Name: name, Zones: zones}, edit)
	r.pools = append(r.pools, fmt.Sprintf("{name: %s, aws: {autoScalingGroup: %s, %s}}", name, group, fields))
}

func asItIs(*clouds.Group) {}

func TestEveryWayToNameAVersionReplacesEachOutdatedInstanceOnceAndThenNothing(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	r.group(cloud, "latest", "", func(g *clouds.Group) { g.Version = "$Latest" }, "a")
	r.group(cloud, "default", "", func(g *clouds.Group) { g.Version = "$Default" }, "a")
	r.group(cloud, "unnamed", "", func(g *clouds.Group) { g.Version = "" }, "a")
	r.group(cloud, "configuration", "", func(g *clouds.Group) { g.LaunchConfiguration = "old" }, "a")
	r.group(cloud, "image", "", func(g *clouds.Group) { g.Mixed, g.Image = true, "ami-old" }, "a")
	r.group(cloud, "mixed", "launchTemplateVersion: 2", func(g *clouds.Group) { g.Mixed, g.Override = true, "1" }, "a", "a")
	r.deploy()
	r.Worker()
	// A look just before the templates are edited must not be what the rollout goes by.
	all := r.pools
	r.pools = all[:5]
	r.Run("run", r.plan())
	require.Empty(t, cloud.Retired())

	cloud.Publish()
	cloud.Edit("unnamed", func(g *clouds.Group) { g.Default = 2 })
	cloud.Edit("configuration", func(g *clouds.Group) { g.LaunchConfiguration = "new" })
	cloud.Edit("image", func(g *clouds.Group) { g.Image = "ami-new" })
	outdated := []string{cloud.Group("mixed").Instances[0].Node}
	for _, pool := range []string{"latest", "unnamed", "configuration", "image"} {
		outdated = append(outdated, cloud.Group(pool).Instances[0].Node)
	}
	r.pools = all
	for range 2 {
		r.Run("run", r.plan())
		assert.ElementsMatch(t, outdated, cloud.Retired())
	}
	mixed := cloud.Group("mixed")
	assert.Equal(t, []any{true, "2", "1"}, []any{mixed.Mixed, mixed.Version, mixed.Override}, "the policy is kept")
	assert.Equal(t, "$Latest", cloud.Group("latest").Version)
	r.requireClean()
}

func TestLostResponsesAndThrottlingNeverTerminateOrResizeTwice(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	r.group(cloud, "p", "launchTemplateVersion: $Latest", func(g *clouds.Group) { g.Min = 0 }, "a", "a", "a")
	r.deploy(sandbox.Deployment("web", 3, r.here()))
	original := r.nodeNames()
	cloud.Publish()
	cloud.Inject("DescribeAutoScalingGroups", clouds.Throttle)
	cloud.Inject("UpdateAutoScalingGroup", 0, clouds.LoseResponse, clouds.LoseResponse)
	cloud.Inject(terminate, clouds.LoseResponse, clouds.Throttle, clouds.LoseResponse, clouds.LoseResponse)
	r.roll("maxSurge: 2").RequireExit(0)
	assert.ElementsMatch(t, original, cloud.Retired())
	group := cloud.Group("p")
	assert.Equal(t, [3]int{3, 3, 6}, [3]int{group.Desired, group.Max, len(group.Instances)})
	r.seen().Require(t, referee.NodesWithinBudget(clouds.PoolLabel, 0), referee.DrainedFirst("app=web"))
	r.requireClean()
}

func TestATerminationThatNeverArrivedIsSentAgainOnceThatIsCertain(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	r.oneNode(cloud)
	cloud.Inject(terminate, clouds.LoseRequest)
	r.roll().RequireExit(0)
	assert.Len(t, cloud.Calls(terminate), 2)
	assert.Equal(t, 1, cloud.Machines())
}

func TestGroupsAreFoundByTagsAcrossPagesUnderTheClustersRegionAndRole(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	for _, zone := range []string{"a", "b", "c"} {
		cloud.AddGroup(clouds.Pool{Name: zone, Zones: []string{zone}}, func(g *clouds.Group) {
			g.Version, g.Tags = "$Latest", map[string]string{"rolled": fmt.Sprint(zone != "b")}
		})
	}
	r.pools = []string{`{name: tagged, aws: {tags: {rolled: "true"}}}`}
	r.Settings(`clusters: [{name: sandbox, aws: {region: eu-north-1, roleARN: "arn:aws:iam::111122223333:role/stagger"}}]`)
	r.deploy()
	cloud.Publish()
	r.roll().RequireExit(0)
	assert.Equal(t, "a, then c", r.seen().Judge(referee.NodesInTurn(zone))[0].Seen)
	call := cloud.Calls(terminate)[0]
	assert.Equal(t, [2]string{clouds.RoleKey, "eu-north-1"}, [2]string{call.Key, call.Region})
}

func TestAGroupThatSpansZonesIsNotRebalancedMeanwhileAndKeepsWhatOthersSuspended(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	r.group(cloud, "ours", "launchTemplateVersion: 2", func(g *clouds.Group) { g.Suspended = []string{"HealthCheck"} }, "a", "b")
	r.group(cloud, "theirs", "launchTemplateVersion: 2", func(g *clouds.Group) { g.Suspended = []string{"AZRebalance"} }, "a", "b")
	r.deploy()
	cloud.Publish()
	run := r.roll("maxSurge: 1", "afterFirstWave: [{approval: go-on}]")
	r.WaitStatus(r.Name, func(s rollout.Status) bool { return len(s.Holds) > 0 })
	assert.Equal(t, []string{"AZRebalance", "HealthCheck"}, cloud.Group("ours").Suspended)
	r.Run("approve", r.Name)
	assert.Contains(t, unwrapped(run.RequireExit(0)), "the group spans zones")
	assert.Equal(t, []string{"HealthCheck"}, cloud.Group("ours").Suspended)
	assert.Equal(t, []string{"AZRebalance"}, cloud.Group("theirs").Suspended)
	r.seen().Require(t, referee.NodesInTurn(zone))
	r.requireClean()
}

func TestAnInstanceIsTerminatedOnlyOnceItsTargetsHaveDrainedAndAnAbortPutsItBack(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	r.group(cloud, "p", "launchTemplateVersion: 2", func(g *clouds.Group) { g.TargetGroup, g.KeepDraining = true, true }, "a")
	r.deploy()
	cloud.Publish()
	r.roll("maxSurge: 0")
	r.waitsFor("load balancers to let go of")
	r.Run("abort", r.Name)
	r.until("the target to be healthy again", func() bool { return cloud.Group("p").Instances[0].Target == "healthy" })
	r.requireClean()

	cloud.Edit("p", func(g *clouds.Group) { g.KeepDraining = false })
	r.Run("run", r.plan())
	first := cloud.Group("p").Instances[0]
	assert.Equal(t, []any{"Terminated", false}, []any{first.State, first.Undrained})
}

func TestAnAutoscalersNodeIsNeitherAnObstacleNorTakenAwayAndAStandbyInstanceIsLeftAlone(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	r.group(cloud, "p", "launchTemplateVersion: 2", func(g *clouds.Group) {
		g.Min, g.Max, g.Tags = 1, 9, map[string]string{"k8s.io/cluster-autoscaler/enabled": "true"}
	}, "a", "a")
	cloud.Edit("p", func(g *clouds.Group) { g.Instances[0].State, g.Desired = "Standby", 1 })
	active := cloud.Group("p").Instances[1].Node
	r.deploy(sandbox.StatefulSet("db", 1, r.here(), sandbox.Template(preferring(active))))
	r.Cluster.Script(r.Namespace, "", sandbox.Script{HoldStop: true})
	cloud.Publish()
	run := r.roll()
	r.waitsFor("db-0 to stop")
	assert.Equal(t, "true", r.nodes(clouds.VersionLabel + "=2")[0].Annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"])
	cloud.Edit("p", func(g *clouds.Group) { g.Desired++ })
	r.Cluster.ReleaseAll(r.Namespace)
	assert.Contains(t, unwrapped(run.RequireExit(0)), "on standby are left alone")
	assert.Equal(t, []string{active}, cloud.Retired())
	assert.Equal(t, [2]int{2, 9}, [2]int{cloud.Group("p").Desired, cloud.Group("p").Max})
	r.requireClean()
}

func TestAnAbortGivesBackAnIdleSurgeAndListsOneInUseForTheNextRunToGiveBack(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	r.pool(cloud, "p", "a")
	r.deploy(sandbox.StatefulSet("db", 1, r.here()), sandbox.DisruptionBudget("strict", "db", 0))
	cloud.Publish()
	const patient = "drain: {waitForZeroBudgets: true}"
	r.roll(patient)
	r.waitsFor("the disruption budget strict")
	r.Run("abort", r.Name)
	assert.Equal(t, [2]int{1, 1}, [2]int{cloud.Group("p").Desired, cloud.Group("p").Max})
	r.until("the surge's node to go", func() bool { return len(r.nodes()) == 1 })
	r.requireClean()

	r.Run("run", "--detach", r.plan(patient))
	r.waitsFor("the disruption budget strict")
	require.NoError(t, r.Cluster.Deploy(t.Context(), r.Namespace, sandbox.Deployment("web", 1, r.here())))
	r.Run("abort", r.Name)
	assert.Contains(t, fmt.Sprint(r.Status(r.Name).Left), "keeps 1 more than its size")

	r.Run("run", r.plan("drain: {ignoreDisruptionBudgets: true}"))
	group := cloud.Group("p")
	assert.Equal(t, [3]int{1, 1, 3}, [3]int{group.Desired, group.Max, len(group.Instances)})
	r.requireClean()
}

func TestRollingBackAVersionThatNeverJoinsRemovesItsInstanceAndDrainsNothing(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	r.group(cloud, "p", "launchTemplateVersion: $Latest", func(g *clouds.Group) { g.Version = "$Latest" }, "a", "a")
	r.deploy()
	cloud.Publish()
	cloud.Edit("p", func(g *clouds.Group) { g.NeverJoin = true })
	r.roll()
	r.waitsFor("has not joined the cluster: AWS reports it as InService and Healthy")
	r.Run("rollback", r.Name)
	r.WaitState(r.Name, rollout.RolledBack)
	group := cloud.Group("p")
	assert.Equal(t, []any{"1", 2, 2}, []any{group.Version, group.Desired, group.Max})
	assert.Equal(t, []string{group.Instances[2].Node}, cloud.Retired())
	assert.Empty(t, r.cordons())
	r.requireClean()
}

func TestGroupsThatMustNotBeRolledAreRefusedWithTheReason(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	r.group(cloud, "eks", "", func(g *clouds.Group) { g.Tags = map[string]string{"eks:nodegroup-name": "general"} }, "a")
	r.group(cloud, "refreshing", "", func(g *clouds.Group) { g.Refreshing = true }, "a")
	r.group(cloud, "frozen", "", func(g *clouds.Group) { g.Suspended = []string{"Launch"} }, "a")
	r.group(cloud, "foreign", "", func(g *clouds.Group) { g.NeverJoin = true }, "a")
	r.group(cloud, "future", "launchTemplateVersion: 7", asItIs, "a")
	r.group(cloud, "legacy", "launchTemplateVersion: 1", func(g *clouds.Group) { g.LaunchConfiguration = "old" }, "a")
	output := r.refused()
	for _, reason := range []string{
		r.Name + "-eks: it belongs to the EKS managed node group general", "the instance refresh refresh-1", "Launch or Terminate is suspended",
		"none of its machines is a node of cluster sandbox", "there is no version 7", "it has a launch configuration",
	} {
		assert.Contains(t, output, reason)
	}
	cloud.Inject("DescribeAutoScalingGroups", clouds.Deny)
	assert.Contains(t, r.refused(), "not authorized to perform: DescribeAutoScalingGroups; grant that permission")
}

// preferring outweighs whatever else the scheduler would go by.
func preferring(node string) func(*corev1.PodTemplateSpec) {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
			Weight: 100, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
				{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
			}},
		}}}}
	}
}
