package sandbox

import (
	"context"
	"crypto/rand"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// New starts a sandbox for one test, and stops it when the test ends.
func New(tb testing.TB, options Options) *Cluster {
	tb.Helper()
	cluster, err := Start(tb.Context(), options)
	require.NoError(tb, err)
	tb.Cleanup(cluster.Stop)
	return cluster
}

// Shared is one sandbox for the tests of a package. It starts when the first test asks for it.
//
//	var shared sandbox.Shared
//
//	func TestMain(m *testing.M) {
//		defer shared.Stop()
//		m.Run()
//	}
type Shared struct {
	Options Options

	once    sync.Once
	cluster *Cluster
	err     error
}

// Cluster returns the sandbox.
func (s *Shared) Cluster(tb testing.TB) *Cluster {
	tb.Helper()
	s.once.Do(func() { s.cluster, s.err = Start(tb.Context(), s.Options) })
	require.NoError(tb, s.err)
	return s.cluster
}

// Stop stops the sandbox, if it was started.
func (s *Shared) Stop() {
	if s.cluster != nil {
		s.cluster.Stop()
	}
}

// Namespace creates a namespace with a unique name, and deletes it when the test ends.
func (c *Cluster) Namespace(tb testing.TB) string {
	tb.Helper()
	words := regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(strings.TrimPrefix(tb.Name(), "Test")), "")
	name := "t" + words[:min(len(words), 20)] + "-" + strings.ToLower(rand.Text()[:6])
	require.NoError(tb, c.Create(tb.Context(), "", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	tb.Cleanup(func() {
		c.ReleaseAll(name)
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		// The test may have left the API server stopped.
		_ = c.Client.CoreV1().Namespaces().Delete(ctx, name, metav1.DeleteOptions{})
	})
	return name
}
