//go:build realvitess

package vitess_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
	"stagger.dev/stagger/testsuite/vitess/live"
	"stagger.dev/stagger/testsuite/vitess/load"
)

// realSite is real Vitess. It takes long to start, so one test runs every scenario on it in turn.
type realSite struct {
	*site
	vitess *live.Vitess
	worker *harness.Command
}

func TestRealVitessIsRolledWithNoFailedQuery(t *testing.T) {
	t.Parallel()
	stagger := suite.Service(t)
	installation, err := live.Start(t.Context(), stagger.Cluster, stagger.Namespace, true)
	require.NoError(t, err)
	t.Cleanup(installation.Stop)
	s := &realSite{site: newSite(t, stagger, installation.Layout), vitess: installation, worker: stagger.Worker()}

	s.rollUnderLoad("TabletsFirst", next, `"PromoteReplica"`)
	s.ref.Require(t, referee.RolledBefore(s.tablets, s.gates))
	s.rollUnderLoad("GatesFirst", "vitess/lite:v24.0.2", `"DemotePrimary disabling query service"`)
	s.ref.Require(t, referee.RolledBefore(s.gates, s.tablets))
	s.requireNaiveRestartFails()
}

func (s *realSite) startLoad() *load.Load {
	clients, err := load.Start(s.t.Context(), s.Cluster, s.Namespace, s.gates)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { clients.Stop() })
	return clients
}

// rollUnderLoad kills the worker in the middle of the first reparent, when a tablet logs a text.
func (s *realSite) rollUnderLoad(order, image, killAt string) {
	t := s.t
	before, err := s.vitess.Promotions(t.Context())
	require.NoError(t, err)
	s.ref = referee.Watch(t, s.Cluster, s.Namespace)
	clients, reparenting := s.startLoad(), s.vitess.Logged(killAt)
	s.Run("run", "--detach", s.plan(image, image, "order: "+order))

	s.await(reparenting)
	s.worker.Kill()
	s.worker = s.Worker()
	s.reach(rollout.Completed)

	tally := clients.Stop()
	lost, err := clients.Lost(t.Context())
	require.NoError(t, err)
	t.Logf("%s: %+v, %d rows lost", order, tally, lost)
	require.Zero(t, tally.Failed, tally.FirstError)
	require.Zero(t, lost)
	require.Positive(t, min(tally.Writes, tally.Reads))
	s.requireRuns(image)
	s.requireSafe(referee.DisruptedAtMost(s.tablets, s.layout.TabletCount()))
	after, err := s.vitess.Promotions(t.Context())
	require.NoError(t, err)
	require.Equal(t, map[string]int{"-80": before["-80"] + 1, "80-": before["80-"] + 1}, after)
}

// requireNaiveRestartFails restarts a primary with no reparent, as a StatefulSet would, to show that the load can fail.
func (s *realSite) requireNaiveRestartFails() {
	t := s.t
	primaries, err := s.vitess.Primaries(t.Context())
	require.NoError(t, err)
	pods, err := s.Cluster.Pods(t.Context(), s.Namespace, s.tablets)
	require.NoError(t, err)
	primary := pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return vitess.TabletOf(&pod).Alias() == primaries["-80"] })]
	clients := s.startLoad()
	require.NoError(t, s.Cluster.Client.CoreV1().Pods(s.Namespace).Delete(t.Context(), primary.Name, metav1.DeleteOptions{}))
	require.NoError(t, sandbox.Until(t.Context(), func(context.Context) error {
		if tally := clients.Tally(); tally.Failed == 0 {
			return fmt.Errorf("no query has failed: %+v", tally)
		}
		return nil
	}))
	t.Logf("naive restart: %+v", clients.Tally())
}
