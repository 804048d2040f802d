package kube_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
)

var unpinned = rollout.Cluster{Name: "sandbox"}

func newFleet(t *testing.T, settings config.Settings) *kube.Fleet {
	t.Helper()
	fleet := kube.NewFleet(settings)
	t.Cleanup(fleet.Close)
	return fleet
}

// connect stands for one worker: each call has caches of its own.
func connect(t *testing.T, settings config.Settings) *kube.Cluster {
	t.Helper()
	cluster, err := newFleet(t, settings).Connect(t.Context(), unpinned)
	require.NoError(t, err)
	return cluster
}

func writeKubeconfig(t *testing.T, path string, server *api.Cluster, user *api.AuthInfo, contexts ...string) string {
	t.Helper()
	if path == "" {
		path = filepath.Join(t.TempDir(), "kubeconfig")
	}
	file := api.NewConfig()
	file.Clusters["server"], file.AuthInfos["user"], file.CurrentContext = server, user, contexts[0]
	for _, name := range contexts {
		file.Contexts[name] = &api.Context{Cluster: "server", AuthInfo: "user"}
	}
	require.NoError(t, clientcmd.WriteToFile(*file, path))
	return path
}

// serve starts a stand-in for an API server, and returns its address.
func serve(t *testing.T, handle http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

// servedBy returns the settings of a fleet whose one cluster is a handler.
func servedBy(t *testing.T, handle http.HandlerFunc) config.Settings {
	t.Helper()
	return config.Settings{Kubeconfig: writeKubeconfig(t, "", &api.Cluster{Server: serve(t, handle)}, &api.AuthInfo{}, unpinned.Name)}
}

// identify answers the request by which a cluster is identified.
func identify(w http.ResponseWriter, uid string) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"kube-system","uid":%q}}`, uid)
}
