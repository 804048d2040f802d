// Package nodes_test rolls node pools with the real binary, on a real control plane, over simulated clouds.
//
// Begin with rig. Each test takes one path through the world. The rules themselves are tested in activities/nodes.
package nodes_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

var suite = harness.Suite{
	Sandbox: sandbox.Shared{Options: sandbox.Options{NoNodes: true, Audit: true}},
	Rights: []string{
		"rbac.nodePools=true,rbac.aws=true,rbac.clusterAPI=true,rbac.karpenter=true,rbac.migrate=true,rbac.jobNamespaces={$NAMESPACE}," +
			"rbac.namespaces={$NAMESPACE},settings.lockNamespace=$NAMESPACE",
	},
}

func TestMain(m *testing.M) {
	defer suite.Stop()
	m.Run()
}

// A rig is one test's share of the sandbox: its own nodes, its own pods on them, and its own locks.
type rig struct {
	*harness.Stagger
	t    *testing.T
	site clouds.Site
	ref  *referee.Referee
	// pools are the entries of the plan.
	pools []string
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return rigOf(t, suite.Service(t))
}

func rigOf(t *testing.T, s *harness.Stagger) *rig {
	s.Setenv("STAGGER_LOCK_NAMESPACE", s.Namespace)
	r := &rig{Stagger: s, t: t, site: clouds.Site{Cluster: s.Cluster, Name: s.Namespace, Boot: 100 * time.Millisecond}}
	t.Cleanup(func() {
		nodes, _ := s.Cluster.Client.CoreV1().Nodes().List(context.Background(), metav1.ListOptions{LabelSelector: r.own()})
		for _, node := range nodes.Items {
			_ = s.Cluster.RemoveNode(context.Background(), node.Name)
		}
	})
	return r
}

func (r *rig) own() string { return clouds.SiteLabel + "=" + r.site.Name }

func (r *rig) aws() *clouds.AWS {
	cloud := clouds.NewAWS(r.t, r.site)
	for name, value := range cloud.Environment() {
		r.Setenv(name, value)
	}
	return cloud
}

func (r *rig) clusterAPI() *clouds.ClusterAPI {
	return clouds.NewClusterAPI(r.t, r.site, r.Cluster, "v1beta2")
}

func (r *rig) karpenter() *clouds.Karpenter { return clouds.NewKarpenter(r.t, r.site) }

func (r *rig) managed() *clouds.Managed {
	cloud := clouds.NewManaged(r.t, r.site)
	r.Settings(cloud.Settings())
	return cloud
}

// followsDemand reports whether a cloud adds machines for pending pods, and keeps no size.
func followsDemand(cloud clouds.Cloud) bool {
	switch cloud.(type) {
	case *clouds.Karpenter, *clouds.Managed:
		return true
	}
	return false
}

// addsCapacity reports whether a cloud gives a new node before an old one goes.
func addsCapacity(cloud clouds.Cloud) bool {
	_, surges := cloud.(*clouds.AWS)
	return surges || followsDemand(cloud)
}

// takesCPU makes each pod ask for so much that two fill a node of a pool that follows demand.
func takesCPU() sandbox.Option {
	return sandbox.Template(func(template *corev1.PodTemplateSpec) {
		template.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	})
}

func (r *rig) metal() *clouds.Metal {
	cloud := clouds.NewMetal(r.t, r.site)
	r.Settings(cloud.Settings())
	return cloud
}

func (r *rig) metalByJob() *clouds.Metal {
	cloud := clouds.NewMetal(r.t, r.site)
	cloud.WatchJobs()
	r.Settings(`nodeActions: [{name: reboot, job: {image: "tools:1", command: [reboot]}}]`)
	return cloud
}

// providers runs a test once for each provider.
func providers(t *testing.T, metal func(*rig) *clouds.Metal, test func(*testing.T, *rig, clouds.Cloud)) {
	t.Parallel()
	for name, start := range map[string]func(*rig) clouds.Cloud{
		"aws":        func(r *rig) clouds.Cloud { return r.aws() },
		"clusterAPI": func(r *rig) clouds.Cloud { return r.clusterAPI() },
		"karpenter":  func(r *rig) clouds.Cloud { return r.karpenter() },
		"migrate":    func(r *rig) clouds.Cloud { return r.managed() },
		"inPlace":    func(r *rig) clouds.Cloud { return metal(r) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			test(t, r, start(r))
		})
	}
}

// pool adds a pool to the cloud and to the plan, with a node in each of the zones given.
func (r *rig) pool(cloud clouds.Cloud, name string, zones ...string) {
	r.pools = append(r.pools, cloud.AddPool(clouds.Pool{Name: name, Zones: zones}))
}

// spare adds a node that is in no pool.
func (r *rig) spare() {
	node := sandbox.Node{Name: r.Name + "-spare", Zone: "spare", Labels: map[string]string{clouds.SiteLabel: r.site.Name}}
	require.NoError(r.t, r.Cluster.AddNode(r.t.Context(), node))
}

// here keeps a workload on the rig's nodes.
func (r *rig) here() sandbox.Option { return sandbox.OnNodes(clouds.SiteLabel, r.site.Name) }

// deploy creates objects, and starts the referee.
func (r *rig) deploy(objects ...runtime.Object) { r.ref = r.Deploy(objects...) }

// plan writes a plan of one tier. Its settings are lines such as "maxSurge: 0", for the tier or for its nodePools.
func (r *rig) plan(settings ...string) string {
	top, tier, pools := "", "", ""
	for _, setting := range settings {
		switch name, _, _ := strings.Cut(setting, ":"); name {
		case "onFailure":
			top += setting + "\n"
		case "progressTimeout", "afterFirstWave":
			tier += "    " + setting + "\n"
		default:
			pools += "      " + setting + "\n"
		}
	}
	return r.Plan(fmt.Sprintf("%stiers:\n  - name: nodes\n%s    nodePools:\n%s      pools: [%s]\n", top, tier, pools, strings.Join(r.pools, ", ")))
}

// roll starts a worker, and the plan.
func (r *rig) roll(settings ...string) *harness.Command {
	r.Worker()
	return r.Start("run", r.plan(settings...))
}

// refused requires that `stagger plan` refuses the plan, and returns what it printed.
func (r *rig) refused(settings ...string) string {
	return unwrapped(r.Start("plan", r.plan(settings...)).RequireExit(2))
}

func unwrapped(command *harness.Command) string {
	return strings.Join(strings.Fields(command.Output()), " ")
}

// waitsFor waits until the status says that the tier or one of its moves waits for something.
func (r *rig) waitsFor(text string) {
	r.t.Helper()
	r.WaitStatus(r.Name, func(status rollout.Status) bool {
		require.False(r.t, status.State.Closed(), "the rollout ended without waiting for %q: %s %v", text, status.Reason, status.Problems)
		for _, cluster := range status.Clusters {
			tier := cluster.Tiers[0]
			moveWaits := func(move rollout.MoveStatus) bool { return strings.Contains(move.WaitsFor, text) }
			if strings.Contains(tier.WaitsFor, text) || slices.ContainsFunc(tier.InFlight, moveWaits) {
				return true
			}
		}
		return false
	})
}

// haltsOn waits until the rollout has halted with a failure that says text. With a short progressTimeout on a busy
// machine it may time out on something else first, and is then resumed.
func (r *rig) haltsOn(text string) {
	r.t.Helper()
	r.resuming(func(status rollout.Status) bool {
		return status.State == rollout.Halted && strings.Contains(fmt.Sprint(status.Failures), text)
	})
}

// reaches is WaitState for a plan with a short progressTimeout.
func (r *rig) reaches(state rollout.State) {
	r.t.Helper()
	r.resuming(func(status rollout.Status) bool { return status.State == state })
}

func (r *rig) resuming(wanted func(rollout.Status) bool) {
	r.t.Helper()
	r.WaitStatus(r.Name, func(status rollout.Status) bool {
		if wanted(status) {
			return true
		}
		require.False(r.t, status.State.Closed(), "the rollout ended as %s: %s %v", status.State, status.Reason, status.Problems)
		if status.State == rollout.Halted {
			require.True(r.t, status.Failures[0].TimedOut, "%v", status.Failures)
			r.t.Logf("resuming after %v", status.Failures)
			r.Run("resume", r.Name)
		}
		return false
	})
}

func (r *rig) deletePod(name string) {
	require.NoError(r.t, r.Cluster.Client.CoreV1().Pods(r.Namespace).Delete(r.t.Context(), name, metav1.DeleteOptions{}))
}

func (r *rig) until(what string, happened func() bool) {
	r.t.Helper()
	require.NoError(r.t, sandbox.Until(r.t.Context(), func(context.Context) error {
		if !happened() {
			return fmt.Errorf("not yet: %s", what)
		}
		return nil
	}))
}

func (r *rig) seen() referee.Timeline { return r.ref.Seen(r.t).OnlyNodes(r.own()) }

func (r *rig) cordons() (names []string) {
	for node := range r.seen().Cordons() {
		names = append(names, node.Name)
	}
	return names
}

// nodes lists the rig's nodes by name. Further selectors narrow the list.
func (r *rig) nodes(selectors ...string) []corev1.Node {
	options := metav1.ListOptions{LabelSelector: strings.Join(append(selectors, r.own()), ",")}
	list, err := r.Cluster.Client.CoreV1().Nodes().List(r.t.Context(), options)
	require.NoError(r.t, err)
	return list.Items
}

func (r *rig) nodeNames(selectors ...string) (names []string) {
	for _, node := range r.nodes(selectors...) {
		names = append(names, node.Name)
	}
	return names
}

func (r *rig) patchNode(name, patch string, subresources ...string) {
	_, err := r.Cluster.Client.CoreV1().Nodes().Patch(r.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
	require.NoError(r.t, err)
}

// requireClean requires that nothing of the rollout is left but its rollback record.
func (r *rig) requireClean() {
	r.t.Helper()
	r.seen().Require(r.t, referee.NoLitter(r.Name))
	for _, node := range r.nodes() {
		require.NotContains(r.t, node.Labels, corev1.LabelNodeExcludeBalancers, node.Name)
		require.Empty(r.t, node.Annotations, node.Name)
	}
	r.requireNoObjectsLeft()
	require.Empty(r.t, slices.DeleteFunc(r.Status(r.Name).Left, func(left string) bool { return strings.Contains(left, "not rolled back") }))
}

// requireRetired is requireClean for a migration that leaves the nodes of a selector cordoned, and lists them. It removes them.
func (r *rig) requireRetired(selector string) {
	r.t.Helper()
	left := strings.Join(r.Status(r.Name).Left, "\n")
	retired := r.nodes(selector)
	require.NotEmpty(r.t, retired)
	for _, node := range retired {
		require.True(r.t, node.Spec.Unschedulable, node.Name)
		require.Equal(r.t, []string{"stagger.dev/retired"}, slices.Collect(maps.Keys(node.Annotations)))
		require.Contains(r.t, left, node.Name)
		require.NoError(r.t, r.Cluster.RemoveNode(r.t.Context(), node.Name))
	}
	r.seen().Require(r.t, referee.NoLitter(r.Name))
	r.requireNoObjectsLeft()
}

func (r *rig) requireNoObjectsLeft() {
	r.t.Helper()
	ctx, all := r.t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=stagger,!stagger.dev/record"}
	leases, err := r.Cluster.Client.CoordinationV1().Leases(r.Namespace).List(ctx, all)
	require.NoError(r.t, err)
	require.Empty(r.t, leases.Items)
	configMaps, err := r.Cluster.Client.CoreV1().ConfigMaps(r.Namespace).List(ctx, all)
	require.NoError(r.t, err)
	require.Empty(r.t, configMaps.Items)
	jobs, err := r.Cluster.Client.BatchV1().Jobs(r.Namespace).List(ctx, all)
	require.NoError(r.t, err)
	require.Empty(r.t, jobs.Items)
}
