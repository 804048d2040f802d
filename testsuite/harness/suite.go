package harness

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/chart"
	"stagger.dev/stagger/testsuite/sandbox"
)

// A Suite is what the end-to-end tests of a package share: the binary, a sandbox and a Temporal server. Each is set
// up when the first test needs it.
//
//	var suite harness.Suite
//
//	func TestMain(m *testing.M) {
//		defer suite.Stop()
//		m.Run()
//	}
type Suite struct {
	Sandbox sandbox.Shared
	// Rights are releases of the Helm chart, each given as for --set, with $NAMESPACE for the test's namespace. If there
	// are any, Stagger's user has exactly what they grant, in each cluster that the suite sets a test up on.
	Rights []string

	confined sync.Map
	binary   lazy[string]
	temporal lazy[*Temporal]
}

type lazy[T any] struct {
	once  sync.Once
	value T
	err   error
}

func (l *lazy[T]) fill(create func() (T, error)) {
	l.once.Do(func() { l.value, l.err = create() })
}

func (l *lazy[T]) get(tb testing.TB, create func() (T, error)) T {
	tb.Helper()
	l.fill(create)
	require.NoError(tb, l.err)
	return l.value
}

// Stop ends what the suite has started.
func (s *Suite) Stop() {
	if s.temporal.value != nil {
		s.temporal.value.Stop()
	}
	s.Sandbox.Stop()
}

// Temporal returns the shared server.
func (s *Suite) Temporal(tb testing.TB) *Temporal {
	tb.Helper()
	return s.temporal.get(tb, func() (*Temporal, error) { return StartTemporal(tb.Context()) })
}

// Service sets a test up with a namespace in the shared sandbox and a task queue on the shared Temporal server.
// This is the cheap way to run a rollout. The test starts a Worker when it has made its settings.
func (s *Suite) Service(tb testing.TB) *Stagger {
	tb.Helper()
	// For the first test, Temporal starts while the sandbox does.
	var starting sync.WaitGroup
	defer starting.Wait()
	starting.Go(func() { s.temporal.fill(func() (*Temporal, error) { return StartTemporal(tb.Context()) }) })
	return s.Embedded(tb).Use(s.Temporal(tb))
}

// Embedded sets a test up with a namespace in the shared sandbox. Its commands use the embedded server.
func (s *Suite) Embedded(tb testing.TB) *Stagger {
	tb.Helper()
	return s.On(tb, s.Sandbox.Cluster(tb))
}

// On is Embedded for a cluster of the test's own. Follow it with Use(suite.Temporal(t)) for the shared server.
func (s *Suite) On(tb testing.TB, cluster *sandbox.Cluster) *Stagger {
	tb.Helper()
	stagger := s.Offline(tb)
	stagger.Cluster, stagger.Namespace = cluster, cluster.Namespace(tb)
	stagger.Name = stagger.Namespace
	stagger.Setenv("KUBECONFIG", cluster.Kubeconfig)
	s.Confine(tb, cluster, stagger.Namespace)
	return stagger
}

// Confine applies Rights. A test calls it for each cluster that it uses beside the one given to On.
func (s *Suite) Confine(tb testing.TB, cluster *sandbox.Cluster, namespace string) {
	tb.Helper()
	for i, values := range s.Rights {
		release := fmt.Sprintf("%s-%d", namespace, i)
		require.NoError(tb, s.confine(tb.Context(), cluster, release, strings.ReplaceAll(values, "$NAMESPACE", namespace)))
	}
}

func (s *Suite) confine(ctx context.Context, cluster *sandbox.Cluster, release, values string) error {
	type grant struct {
		cluster *sandbox.Cluster
		values  string
	}
	apply := func() error { return chart.Confine(ctx, cluster, release, values) }
	once, _ := s.confined.LoadOrStore(grant{cluster, values}, sync.OnceValue(apply))
	return once.(func() error)()
}

// Offline sets a test up with no cluster and no Temporal server.
func (s *Suite) Offline(tb testing.TB) *Stagger {
	tb.Helper()
	return newStagger(tb, s.binary.get(tb, func() (string, error) { return Binary(tb.Context()) }))
}
