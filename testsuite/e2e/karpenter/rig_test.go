//go:build realnodes && linux

// Package karpenter_test rolls the NodePools of the real Karpenter. It needs root: see `make test-real`.
//
// Begin with rig. The tests share one sandbox and one Karpenter.
package karpenter_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/realkarpenter"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	web          = "app=web"
	placeholders = "stagger.dev/room-for"
	doNotDisrupt = "karpenter.sh/do-not-disrupt"

	zone         = corev1.LabelTopologyZone
	zoneA, zoneB = realkarpenter.ZoneA, realkarpenter.ZoneB

	flawless clouds.Flaw = 0
)

var suite = harness.Suite{
	Sandbox: sandbox.Shared{Options: sandbox.Options{NoNodes: true, Audit: true}},
	Rights:  []string{"rbac.nodePools=true,rbac.karpenter=true,rbac.migrate=true,settings.lockNamespace=$NAMESPACE"},
}

// shared is the Karpenter of the suite's sandbox, which the first test starts.
var shared struct {
	once      sync.Once
	karpenter *realkarpenter.Karpenter
	err       error
}

func TestMain(m *testing.M) {
	realkarpenter.Isolate(programs.Temporal(), programs.Helm())
	defer suite.Stop()
	m.Run()
	if shared.karpenter != nil {
		shared.karpenter.Stop()
	}
}

// A rig is one test's share of the sandbox: its own NodePools, its own pods on their nodes, and its own locks.
type rig struct {
	*harness.Stagger
	t    *testing.T
	site *realkarpenter.Site
	ref  *referee.Referee
	// pools are the entries of the plan.
	pools []string
	// original names the NodeClaims that the first pods were given.
	original []string
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	s := suite.Service(t)
	s.Setenv("STAGGER_LOCK_NAMESPACE", s.Namespace)
	shared.once.Do(func() { shared.karpenter, shared.err = realkarpenter.Start(t.Context(), s.Cluster) })
	require.NoError(t, shared.err)
	return &rig{Stagger: s, t: t, site: shared.karpenter.NewSite(t, s.Namespace)}
}

// pool adds a NodePool to the site and to the plan.
func (r *rig) pool(pool realkarpenter.Pool) { r.pools = append(r.pools, r.site.AddPool(pool)) }

// here keeps a workload on the rig's nodes.
func (r *rig) here() sandbox.Option { return sandbox.OnNodes(clouds.SiteLabel, r.site.Name) }

func requests(cpu string) sandbox.Option {
	return sandbox.Template(func(template *corev1.PodTemplateSpec) {
		template.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
	})
}

// halfANode sizes pods so that a node takes two of them, and no third.
func halfANode() sandbox.Option { return requests("700m") }

// filling is a Deployment of the service web that fills so many nodes.
func (r *rig) filling(name string, nodes int32, options ...sandbox.Option) runtime.Object {
	return sandbox.Deployment(name, 2*nodes, append(options, r.here(), halfANode(), sandbox.Label("app", "web"))...)
}

// deploy creates objects and an agent for each node, waits until Karpenter has given them so many nodes, and starts the referee.
func (r *rig) deploy(nodes int, objects ...runtime.Object) {
	r.t.Helper()
	ctx := r.t.Context()
	require.NoError(r.t, r.Cluster.Create(ctx, r.Namespace, sandbox.DaemonSet("network-agent", r.here(), requests("50m"))))
	require.NoError(r.t, r.Cluster.Create(ctx, r.Namespace, objects...))
	_, err := r.Cluster.WaitPods(ctx, r.Namespace, "app=network-agent", nodes, sandbox.IsReady)
	require.NoError(r.t, err)
	r.site.AwaitInitialized()
	r.ref = r.Deploy()
	r.original = r.site.Claims()
	require.Len(r.t, r.original, nodes)
}

// plan writes a plan of one tier. Both arguments are YAML fields with a trailing comma, for the tier and for its nodePools.
func (r *rig) plan(tier, nodePools string) string {
	return r.Plan(fmt.Sprintf("tiers: [{name: nodes, %s nodePools: {%s pools: [%s]}}]", tier, nodePools, strings.Join(r.pools, ", ")))
}

// waitFor waits until the timeline shows something. The rollout must neither halt nor end before that.
func (r *rig) waitFor(what string, shows func(referee.Timeline) bool) {
	r.t.Helper()
	require.NoError(r.t, sandbox.Until(r.t.Context(), func(context.Context) error {
		status := r.Status(r.Name)
		if shows(r.seen()) {
			return nil
		}
		require.NotEqual(r.t, rollout.Halted, status.State, "before %s: %v", what, status.Failures)
		require.False(r.t, status.State.Closed(), "the rollout ended as %s before %s: %v", status.State, what, status.Problems)
		return fmt.Errorf("not yet: %s; %s", what, status.Reason)
	}))
}

// ends waits until the rollout has closed in a state, with no halt on the way.
func (r *rig) ends(state rollout.State) rollout.Status {
	r.t.Helper()
	status := r.WaitStatus(r.Name, func(status rollout.Status) bool { return status.State.Closed() || status.State == rollout.Halted })
	require.Equal(r.t, state, status.State, "%s %v %v", status.Reason, status.Failures, status.Problems)
	return status
}

// A moment is a point of a rollout at which to kill its worker.
type moment struct {
	name    string
	reached func(referee.Timeline) bool
}

// rollThroughKills starts the plan, and replaces its worker by kill -9 at each of the moments.
func (r *rig) rollThroughKills(plan string, moments ...moment) {
	r.t.Helper()
	r.Cluster.HastenRefunds(r.t, r.Namespace)
	worker := r.Worker()
	r.Run("run", "--detach", plan)
	for _, moment := range moments {
		r.waitFor(moment.name, moment.reached)
		worker.Kill()
		worker = r.Worker()
	}
}

func (r *rig) seen() referee.Timeline {
	return r.ref.Seen(r.t).OnlyNodes(clouds.SiteLabel + "=" + r.site.Name)
}

// requireReleased requires that no placeholder is left, and that Karpenter may disrupt every node again.
func (r *rig) requireReleased() {
	r.t.Helper()
	last := r.seen().Last()
	for _, pod := range last.Pods(placeholders) {
		require.True(r.t, sandbox.IsTerminating(pod), "the placeholder %s is left", pod.Name)
	}
	for _, node := range last.Objects("nodes") {
		require.NotContains(r.t, node.GetAnnotations(), doNotDisrupt, node.GetName())
	}
}

// requireClean requires that nothing of the rollout is left on a node or as a pod.
func (r *rig) requireClean() {
	r.t.Helper()
	r.requireReleased()
	r.seen().Require(r.t, referee.NoLitter(r.Name))
}
