//go:build servers

package kube_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/testsuite/sandbox"
)

var shared sandbox.Shared

func TestMain(m *testing.M) {
	defer shared.Stop()
	m.Run()
}

func setUp(t *testing.T) (box *sandbox.Cluster, cluster *kube.Cluster, namespace string) {
	t.Helper()
	t.Parallel()
	box = shared.Cluster(t)
	namespace = box.Namespace(t)
	return box, connect(t, config.Settings{Kubeconfig: box.Kubeconfig, LockNamespace: namespace}), namespace
}

// observeUntil looks again only when signalled, so a missed signal fails the test.
func observeUntil(t *testing.T, act func(), holds func(context.Context) bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), sandbox.Patience)
	defer cancel()
	ctx, changes := cache.Observe(ctx)
	require.False(t, holds(ctx), "the condition held from the start")
	act()
	for {
		select {
		case <-changes:
		case <-ctx.Done():
			require.Fail(t, "no signal came")
		}
		if holds(ctx) {
			return
		}
	}
}

func serverOf(t *testing.T, box *sandbox.Cluster) *api.Cluster {
	t.Helper()
	file, err := clientcmd.LoadFromFile(box.Kubeconfig)
	require.NoError(t, err)
	return file.Clusters[file.Contexts[file.CurrentContext].Cluster]
}

// through returns a kubeconfig that reaches the sandbox by way of a handler.
func through(t *testing.T, box *sandbox.Cluster, handle func(http.ResponseWriter, *http.Request, http.Handler)) string {
	t.Helper()
	target, err := url.Parse(box.Config.Host)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(box.Config)
	require.NoError(t, err)
	proxy.FlushInterval = -1
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.Request.Header.Get(lagHeader) != "" {
			response.Body = laggingBody{response.Body}
		}
		return nil
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, proxy) }))
	t.Cleanup(server.Close)
	return writeKubeconfig(t, "", &api.Cluster{Server: server.URL}, &api.AuthInfo{}, "sandbox")
}

const lagHeader = "Test-Lag"

// lagging delivers watch events late, so that a cache that doesn't wait for a write is certain to miss it.
func lagging(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if r.URL.Query().Has("watch") {
		r.Header.Set(lagHeader, "yes")
	}
	next.ServeHTTP(w, r)
}

type laggingBody struct{ io.ReadCloser }

func (b laggingBody) Read(p []byte) (int, error) {
	defer time.Sleep(200 * time.Millisecond)
	return b.ReadCloser.Read(p)
}
