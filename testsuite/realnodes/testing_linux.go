package realnodes

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/sandbox"
)

// New starts a cluster for one test, and stops it when the test ends.
func New(tb testing.TB, options sandbox.Options) *Cluster {
	tb.Helper()
	cluster, err := Start(tb.Context(), options)
	require.NoError(tb, err)
	tb.Cleanup(cluster.Stop)
	return cluster
}

// Shared is one cluster for the tests of a package. It starts when the first test asks for it, and ends with the
// namespaces.
type Shared struct {
	Options sandbox.Options

	once    sync.Once
	cluster *Cluster
	err     error
}

// Cluster returns the cluster.
func (s *Shared) Cluster(tb testing.TB) *Cluster {
	tb.Helper()
	s.once.Do(func() { s.cluster, s.err = Start(tb.Context(), s.Options) })
	require.NoError(tb, s.err)
	return s.cluster
}
