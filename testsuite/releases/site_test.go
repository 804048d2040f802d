package releases_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/gateway"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
	"stagger.dev/stagger/testsuite/vitess/fake"
	"stagger.dev/stagger/testsuite/vitess/operator"
)

var suite harness.Suite

// layouts has the Vitess installations, by namespace.
var layouts = map[string]vitess.Layout{
	"vitess-plain":    vitess.Layout{}.WithDefaults(),
	"vitess-operator": vitess.Layout{Operator: true}.WithDefaults(),
}

// A site is one cluster and one state folder, which all scenarios share, and the systems around them.
type site struct {
	cluster  *sandbox.Cluster
	stateDir string
	settings string
	temporal *harness.Temporal
	metal    *clouds.Metal
	vitess   map[string]*fake.Vitess
	// smokeTestPasses is the answer of the webhook named smoke.
	smokeTestPasses atomic.Bool
}

// newSite starts what must be there before the cluster's pods are.
func newSite(t *testing.T, cluster *sandbox.Cluster) *site {
	s := &site{cluster: cluster, stateDir: t.TempDir(), vitess: map[string]*fake.Vitess{}}
	for namespace, layout := range layouts {
		s.vitess[namespace] = fake.Start(cluster, namespace, layout)
	}
	routes, err := gateway.Start(t.Context(), cluster)
	require.NoError(t, err)
	t.Cleanup(routes.Stop)
	s.metal = clouds.NewMetal(t, clouds.Site{Cluster: cluster, Name: "nodes"})
	smoke := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !s.smokeTestPasses.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(smoke.Close)
	s.settings = suite.Offline(t).File("settings.yaml", s.metal.Settings()+fmt.Sprintf("endpoints: [{name: smoke, webhook: %q}]", smoke.URL))
	return s
}

func (s *site) startOperator(t *testing.T) {
	stop, err := operator.StandIn(t.Context(), s.cluster, "vitess-operator")
	require.NoError(t, err)
	t.Cleanup(stop)
}

// serve runs the embedded server and its worker. Scenes ask it for a status directly, which costs less than a command.
func (s *site) serve(t *testing.T) *harness.Command {
	server := s.scene(t, "").Start("serve")
	server.WaitLine("msg=Serving")
	published, err := os.ReadFile(filepath.Join(s.stateDir, "server.json"))
	require.NoError(t, err)
	var at struct{ Address string }
	require.NoError(t, json.Unmarshal(published, &at))
	connected, err := client.DialContext(t.Context(), client.Options{HostPort: at.Address, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
	require.NoError(t, err)
	t.Cleanup(connected.Close)
	s.temporal = &harness.Temporal{Address: at.Address, Client: connected}
	return server
}

// A scene is one scenario at a site. Its rollout and its namespace have the scenario's name.
type scene struct {
	*harness.Stagger
	*site
	t *testing.T
	// ref has watched since before today's build first ran. It is nil while a set is recorded.
	ref *referee.Referee
}

func (s *site) scene(t *testing.T, name string) scene {
	stagger := suite.Offline(t)
	stagger.Name, stagger.Namespace, stagger.Cluster, stagger.Temporal = name, name, s.cluster, s.temporal
	stagger.Setenv("KUBECONFIG", s.cluster.Kubeconfig)
	stagger.Setenv("STAGGER_STATE_DIR", s.stateDir)
	stagger.Setenv("STAGGER_CONFIG", s.settings)
	return scene{Stagger: stagger, site: s, t: t}
}

// control names its sender, who would otherwise be the user and the host that run the test.
func (s scene) control(verb string) *harness.Command { return s.Run(verb, s.Name, "--by", "oncall") }

// await waits for a status, and fails the test at once if the rollout halts short of it.
func (s scene) await(wanted func(rollout.Status) bool) rollout.Status {
	s.t.Helper()
	return s.WaitStatus(s.Name, func(status rollout.Status) bool {
		require.True(s.t, wanted(status) || status.State != rollout.Halted, "%s has halted: %s", s.Name, status.Reason)
		return wanted(status)
	})
}

func (s scene) reach(state rollout.State) rollout.Status {
	s.t.Helper()
	return s.await(func(status rollout.Status) bool { return status.State == state })
}

func (s scene) awaitApproval() {
	s.t.Helper()
	s.await(func(status rollout.Status) bool {
		return slices.ContainsFunc(status.Holds, func(hold rollout.HoldStatus) bool { return hold.Approval != "" })
	})
}

// requireRuns requires that the pods of a selector are so many, and all Ready with an image.
func (s scene) requireRuns(selector string, count int, image string) {
	s.t.Helper()
	pods, err := s.Cluster.Pods(s.t.Context(), s.Namespace, selector, func(pod *corev1.Pod) bool { return !sandbox.IsTerminating(pod) })
	require.NoError(s.t, err)
	require.Len(s.t, pods, count)
	for _, pod := range pods {
		require.True(s.t, sandbox.IsReady(&pod) && sandbox.Runs(image)(&pod), "%s is not Ready with %s", pod.Name, image)
	}
}
