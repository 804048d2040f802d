// Package fleet_test rolls plans over three real control planes: eu-1 and eu-2 in the region eu, and us-1.
package fleet_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/gateway"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

var (
	suite  = harness.Suite{Rights: []string{"rbac.canary=true", "settings.lockNamespace=$NAMESPACE"}}
	shared struct {
		once     sync.Once
		fleet    *sandbox.Fleet
		gateways []*gateway.Controller
		err      error
	}
)

func TestMain(m *testing.M) {
	defer func() {
		suite.Stop()
		for _, controller := range shared.gateways {
			controller.Stop()
		}
		if shared.fleet != nil {
			shared.fleet.Stop()
		}
	}()
	m.Run()
}

func startShared(ctx context.Context) (err error) {
	if shared.fleet, err = sandbox.StartFleet(ctx, sandbox.Options{Audit: true}, "eu-1", "eu-2", "us-1"); err != nil {
		return err
	}
	for _, cluster := range shared.fleet.Clusters {
		controller, err := gateway.Start(ctx, cluster)
		if err != nil {
			return err
		}
		shared.gateways = append(shared.gateways, controller)
	}
	return nil
}

const clusters = `
clusters:
  - {name: eu-1, labels: {region: eu}}
  - {name: eu-2, labels: {region: eu}}
  - {name: us-1, labels: {region: us}}
`

// fleet is one test's installation, with a namespace of the same name in each cluster.
type fleet struct {
	*harness.Stagger
	t             *testing.T
	eu1, eu2, us1 *member
}

// member is one test's part of a cluster.
type member struct {
	*sandbox.Cluster
	t         *testing.T
	namespace string
	gateway   *gateway.Controller
	ref       *referee.Referee
}

// embedded sets a test up with commands that use the embedded server.
func embedded(t *testing.T) *fleet {
	t.Helper()
	shared.once.Do(func() { shared.err = startShared(t.Context()) })
	require.NoError(t, shared.err)
	f := &fleet{Stagger: suite.On(t, shared.fleet.Clusters[0]), t: t}
	f.Setenv("KUBECONFIG", shared.fleet.Kubeconfig)
	f.Settings(clusters)
	for i, m := range []**member{&f.eu1, &f.eu2, &f.us1} {
		cluster := shared.fleet.Clusters[i]
		*m = &member{Cluster: cluster, t: t, namespace: f.Namespace, gateway: shared.gateways[i]}
		if i > 0 {
			require.NoError(t, cluster.Create(t.Context(), "", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}}))
			suite.Confine(t, cluster, f.Namespace)
			t.Cleanup(func() {
				_ = cluster.Client.CoreV1().Namespaces().Delete(context.Background(), f.Namespace, metav1.DeleteOptions{})
			})
		}
	}
	return f
}

// service sets a test up on the shared Temporal server.
func service(t *testing.T) *fleet {
	t.Helper()
	f := embedded(t)
	f.Use(suite.Temporal(t))
	return f
}

func (f *fleet) all() []*member { return []*member{f.eu1, f.eu2, f.us1} }

// launch starts a worker and the rollout of a plan.
func (f *fleet) launch(plan string) {
	f.t.Helper()
	f.Worker()
	f.Run("run", "--detach", f.Plan(plan))
}

// awaits waits until the rollout has stopped at exactly these approvals, each written as NAME or NAME@CLUSTER.
func (f *fleet) awaits(approvals ...string) rollout.Status {
	f.t.Helper()
	return f.WaitStatus(f.Name, func(status rollout.Status) bool {
		require.False(f.t, status.State.Closed() || status.State == rollout.Halted, "%s: %s", status.State, status.Reason)
		var awaited []string
		for _, hold := range status.Holds {
			awaited = append(awaited, strings.TrimSuffix(hold.Approval+"@"+hold.Cluster, "@"))
		}
		return status.State == rollout.Waiting && slices.Equal(awaited, approvals)
	})
}

// waitsFor waits until a hold, a tier or a move in flight waits for something with this text.
func (f *fleet) waitsFor(text string) rollout.Status {
	f.t.Helper()
	return f.WaitStatus(f.Name, func(status rollout.Status) bool {
		require.False(f.t, status.State.Closed() || status.State == rollout.Halted, "%s: %s", status.State, status.Reason)
		return strings.Contains(fmt.Sprint(status.Reason, status.Holds, status.Clusters), text)
	})
}

// ends waits until the rollout closes in a state.
func (f *fleet) ends(state rollout.State) rollout.Status {
	f.t.Helper()
	status := f.WaitStatus(f.Name, func(status rollout.Status) bool { return status.State.Closed() || status.State == rollout.Halted })
	require.Equal(f.t, state, status.State, "%s %v", status.Reason, status.Problems)
	return status
}

func (m *member) deploy(objects ...runtime.Object) {
	m.t.Helper()
	require.NoError(m.t, m.Deploy(m.t.Context(), m.namespace, objects...))
	m.ref = referee.Watch(m.t, m.Cluster, m.namespace, gateway.Routes())
}

// site is a Deployment of four pods, its Service and its route, all named web.
func site(more ...runtime.Object) []runtime.Object {
	return append([]runtime.Object{sandbox.Deployment("web", 4), gateway.Service("web"), gateway.Route("web", "web")}, more...)
}

// serves describes where the route sends its traffic: "90: 4×app:1 | 10: 1×app:2".
func (m *member) serves() string {
	m.t.Helper()
	state := m.ref.Seen(m.t).Last()
	var backends []string
	for _, backend := range gateway.Backends(state.Route("web"))[0] {
		backends = append(backends, fmt.Sprintf("%d: %s", backend.Weight, census(state.Behind(backend.Service))))
	}
	return strings.Join(backends, " | ")
}

// runs describes the Ready pods of a selector: "4×app:1 1×app:2".
func (m *member) runs(selector string) string {
	m.t.Helper()
	return census(m.ref.Seen(m.t).Last().Ready(selector))
}

func census(pods []*corev1.Pod) string {
	counts := map[string]int{}
	for _, pod := range pods {
		counts[pod.Spec.Containers[0].Image]++
	}
	var parts []string
	for _, image := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d×%s", counts[image], image))
	}
	return strings.Join(parts, " ")
}

// requireWhole checks that site is as it was deployed, but for its image, and that it never lacked capacity.
func (m *member) requireWhole(image string) {
	m.t.Helper()
	seen := m.ref.Seen(m.t)
	seen.Require(m.t, referee.AtLeastReady("name=web", 4), referee.CapacityBeforeTraffic("web", 4), referee.NoLitter(m.namespace))
	require.Equal(m.t, "1: 4×"+image, m.serves(), m.Name)
	require.Equal(m.t, seen.First().Route("web").Object["spec"], seen.Last().Route("web").Object["spec"])
	web, err := m.Client.AppsV1().Deployments(m.namespace).Get(m.t.Context(), "web", metav1.GetOptions{})
	require.NoError(m.t, err)
	require.Equal(m.t, image, web.Spec.Template.Spec.Containers[0].Image)
	require.EqualValues(m.t, 4, *web.Spec.Replicas)
	require.False(m.t, web.Spec.Paused)
}

// writes returns, from the API server's audit log, Stagger's writes to some resources of the namespace, or to any.
func (m *member) writes(resources ...string) []sandbox.Request {
	m.t.Helper()
	writes, err := m.Writes(sandbox.StaggerUser)
	require.NoError(m.t, err)
	return slices.DeleteFunc(writes, func(r sandbox.Request) bool {
		otherNamespace := r.Namespace != m.namespace && r.Namespace != ""
		otherResource := len(resources) > 0 && !slices.Contains(resources, r.Resource)
		return otherNamespace || otherResource
	})
}

// deploymentsWritten lists the Deployments that were written after a time, as CLUSTER/NAME, in order and without repeats
// in a row. A contender counts as its incumbent.
func (f *fleet) deploymentsWritten(after time.Time) []string {
	var writes []sandbox.Request
	for _, m := range f.all() {
		for _, write := range m.writes("deployments") {
			write.Name = m.Name + "/" + strings.TrimSuffix(write.Name, "-contender")
			if write.Time.After(after) {
				writes = append(writes, write)
			}
		}
	}
	slices.SortFunc(writes, func(a, b sandbox.Request) int { return a.Time.Compare(b.Time) })
	names := make([]string, len(writes))
	for i, write := range writes {
		names[i] = write.Name
	}
	return slices.Compact(names)
}
