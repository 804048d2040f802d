//go:build realnodes && linux

// Package clusterapi_test rolls node pools on Cluster API's real core controllers. It needs root: see `make test-real`.
//
// Begin with rig. The providers below Cluster API, and the kubelets, are simulated.
package clusterapi_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/realclusterapi"
	"stagger.dev/stagger/testsuite/realnodes"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const nextMinor = "v1.35.0"

var (
	suite = harness.Suite{
		Sandbox: sandbox.Shared{Options: sandbox.Options{NoNodes: true}},
		Rights:  []string{"rbac.nodePools=true,rbac.clusterAPI=true,rbac.namespaces={$NAMESPACE},settings.lockNamespace=$NAMESPACE"},
	}
	// shared is Cluster API in the suite's sandbox. The first test starts it.
	shared struct {
		once        sync.Once
		controllers *realclusterapi.Controllers
		err         error
	}
)

func TestMain(m *testing.M) {
	if _, err := realclusterapi.Manifests(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	realnodes.Isolate(programs.Temporal(), programs.Helm(), programs.ClusterAPI())
	defer suite.Stop()
	m.Run()
	if shared.controllers != nil {
		shared.controllers.Stop()
	}
}

// A rig is one test's share of the sandbox: its own Cluster, nodes, pods and locks.
type rig struct {
	*harness.Stagger
	t     *testing.T
	cloud *clouds.ClusterAPIProviders
	ref   *referee.Referee
	// pools are the entries of the plan.
	pools []string
}

// newRig has a Cluster whose MachineDeployments are written by hand.
func newRig(t *testing.T) *rig {
	r := newEmptyRig(t)
	r.cloud.AddCluster()
	return r
}

func newEmptyRig(t *testing.T) *rig {
	t.Parallel()
	s := suite.Service(t)
	s.Setenv("STAGGER_LOCK_NAMESPACE", s.Namespace)
	shared.once.Do(func() { shared.controllers, shared.err = realclusterapi.Start(t.Context(), s.Cluster) })
	require.NoError(t, shared.err)
	r := &rig{Stagger: s, t: t}
	t.Cleanup(func() {
		for _, node := range r.nodeNames() {
			_ = s.Cluster.RemoveNode(context.Background(), node)
		}
		if t.Failed() {
			r.logControllers()
		}
	})
	r.cloud = clouds.NewClusterAPIProviders(t, clouds.Site{Cluster: s.Cluster, Name: s.Namespace, Boot: 300 * time.Millisecond})
	return r
}

// logControllers logs the last that Cluster API said about the rig's objects.
func (r *rig) logControllers() {
	text, _ := os.ReadFile(shared.controllers.Log)
	lines := slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return !strings.Contains(line, r.Namespace) })
	for _, line := range lines[max(0, len(lines)-30):] {
		r.t.Log(rollout.Clip(line, 400))
	}
}

// pool adds a MachineDeployment in a zone to the Cluster and to the plan.
func (r *rig) pool(name, zone string, machines int) {
	r.pools = append(r.pools, r.cloud.AddPool(clouds.Pool{Name: name, Zones: slices.Repeat([]string{zone}, machines)}))
}

// twoZones has a machine in each of two zones, with a service and an agent on them.
func (r *rig) twoZones() {
	r.pool("First", "a", 1)
	r.pool("Second", "b", 1)
	r.deploy(sandbox.Deployment("web", 2, r.here()), sandbox.DaemonSet("agent", r.here()))
}

// here keeps a workload on the rig's nodes.
func (r *rig) here() sandbox.Option { return sandbox.OnNodes(clouds.SiteLabel, r.Namespace) }

// deploy creates objects, and starts the referee.
func (r *rig) deploy(objects ...runtime.Object) { r.ref = r.Deploy(objects...) }

// plan writes a plan of one tier, with settings such as "progressTimeout: 1m".
func (r *rig) plan(settings ...string) string {
	fields := append([]string{"name: nodes", "nodePools: {pools: [" + strings.Join(r.pools, ", ") + "]}"}, settings...)
	return r.Plan("tiers: [{" + strings.Join(fields, ", ") + "}]\n")
}

// roll starts a worker, and the plan.
func (r *rig) roll(settings ...string) *harness.Command {
	r.Worker()
	return r.Start("run", r.plan(settings...))
}

// refuses waits until `stagger plan` refuses the plan with a text, which Cluster API may take a moment to give cause for.
func (r *rig) refuses(text string) {
	r.t.Helper()
	require.NoError(r.t, sandbox.Until(r.t.Context(), func(context.Context) error {
		command := r.Start("plan", r.plan())
		code := command.ExitCode()
		if output := strings.Join(strings.Fields(command.Output()), " "); code != 2 || !strings.Contains(output, text) {
			return fmt.Errorf("not refused with %q: %s", text, output)
		}
		return nil
	}))
}

// waitsFor waits until the status says that the tier or one of its moves waits for something.
func (r *rig) waitsFor(text string) {
	r.t.Helper()
	r.WaitStatus(r.Name, func(status rollout.Status) bool {
		require.False(r.t, status.State.Closed(), "the rollout ended as %s without waiting for %q", status.State, text)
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

// haltsOn waits until the rollout has halted with a failure that says text. With a short progressTimeout on a busy machine it
// may time out on something else first, and is then resumed.
func (r *rig) haltsOn(text string) {
	r.t.Helper()
	r.WaitStatus(r.Name, func(status rollout.Status) bool {
		require.False(r.t, status.State.Closed(), "the rollout ended as %s without halting on %q", status.State, text)
		if status.State != rollout.Halted {
			return false
		}
		r.t.Logf("halted: %v", status.Failures)
		if strings.Contains(fmt.Sprint(status.Failures), text) {
			return true
		}
		require.True(r.t, status.Failures[0].TimedOut)
		r.Run("resume", r.Name)
		return false
	})
}

func (r *rig) awaitApproval() {
	r.t.Helper()
	r.WaitStatus(r.Name, func(status rollout.Status) bool {
		require.False(r.t, status.State.Closed(), "the rollout ended as %s", status.State)
		return len(status.Holds) > 0
	})
}

func (r *rig) awaitEnd() rollout.Status {
	r.t.Helper()
	return r.WaitStatus(r.Name, func(status rollout.Status) bool { return status.State.Closed() })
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

func (r *rig) own() string { return clouds.SiteLabel + "=" + r.Namespace }

func (r *rig) seen() referee.Timeline { return r.ref.Seen(r.t).OnlyNodes(r.own()) }

func (r *rig) cordons() (names []string) {
	for node := range r.seen().Cordons() {
		names = append(names, node.Name)
	}
	return names
}

// nodeNames lists the rig's nodes. Further selectors narrow the list.
func (r *rig) nodeNames(selectors ...string) (names []string) {
	options := metav1.ListOptions{LabelSelector: strings.Join(append(selectors, r.own()), ",")}
	list, err := r.Cluster.Client.CoreV1().Nodes().List(context.WithoutCancel(r.t.Context()), options)
	require.NoError(r.t, err)
	for _, node := range list.Items {
		names = append(names, node.Name)
	}
	return names
}
