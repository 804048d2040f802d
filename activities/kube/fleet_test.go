package kube_test

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd/api"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
)

func closedAddress() string {
	server := httptest.NewServer(nil)
	server.Close()
	return server.Listener.Addr().String()
}

func TestTheDefaultClusterIsTheOnlyOneThenTheCurrentContextThenThePodsOwn(t *testing.T) {
	t.Parallel()
	path := writeKubeconfig(t, "", &api.Cluster{Server: "https://" + closedAddress()}, &api.AuthInfo{}, "current", "another")
	for want, clusters := range map[string][]config.Cluster{
		"current": nil,
		"only":    {{Name: "only"}},
		"eu":      {{Name: "own", InCluster: true}, {Name: "eu", Context: "current"}},
		"own":     {{Name: "another"}, {Name: "own", InCluster: true}},
	} {
		name, err := newFleet(t, config.Settings{Kubeconfig: path, Clusters: clusters}).Default()
		require.NoError(t, err)
		assert.Equal(t, want, name)
	}
	_, err := newFleet(t, config.Settings{Kubeconfig: path, Clusters: []config.Cluster{{Name: "a"}, {Name: "b"}}}).Default()
	require.ErrorContains(t, err, "none of the clusters a, b")
}

func TestAClusterWithItsOwnTaskQueueIsListedWithoutAKubeconfig(t *testing.T) {
	t.Parallel()
	fleet := newFleet(t, config.Settings{Kubeconfig: filepath.Join(t.TempDir(), "none"), Clusters: []config.Cluster{{Name: "far", TaskQueue: "far"}}})
	clusters, err := fleet.List()
	require.NoError(t, err)
	assert.Equal(t, []rollout.Cluster{{Name: "far", TaskQueue: "far"}}, clusters)
}

func TestAnUnreachableClusterIsAnOutageThatNamesItButNoCredential(t *testing.T) {
	t.Parallel()
	address := closedAddress()
	path := writeKubeconfig(t, "", &api.Cluster{Server: "https://me:planted@" + address}, &api.AuthInfo{Token: "planted"}, "sandbox")
	_, err := newFleet(t, config.Settings{Kubeconfig: path}).Connect(t.Context(), unpinned)
	require.ErrorContains(t, err, "cluster sandbox is unreachable at https://"+address)
	assert.NotContains(t, err.Error(), "planted")
	assert.Nil(t, kube.Permanent(err))
}

func TestABrokenKubeconfigOrPluginIsReportedWithoutItsContent(t *testing.T) {
	t.Parallel()
	broken := filepath.Join(t.TempDir(), "broken")
	require.NoError(t, os.WriteFile(broken, []byte("users:\n- user: {{token: planted}: 1}\n"), 0o600))
	plugin := writeKubeconfig(t, "", &api.Cluster{Server: "https://" + closedAddress()}, pluginPrinting(`{"apiVersion":"a/b/planted"}`), "sandbox")
	for path, want := range map[string]string{broken: "is not valid", plugin: "credential plugin"} {
		_, err := newFleet(t, config.Settings{Kubeconfig: path}).Connect(t.Context(), unpinned)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "planted")
	}
}

func pluginPrinting(output string) *api.AuthInfo {
	return &api.AuthInfo{Exec: &api.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", Command: "echo", Args: []string{output}, InteractiveMode: api.NeverExecInteractiveMode,
	}}
}

func TestConnectingAgainCostsNoRequest(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	fleet := newFleet(t, servedBy(t, func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		identify(w, "first")
	}))
	for range 10 {
		_, err := fleet.Connect(t.Context(), unpinned)
		require.NoError(t, err)
	}
	assert.EqualValues(t, 1, requests.Load())
}

func TestAnotherClusterAtTheSameAddressIsNoticedAfterAnOutage(t *testing.T) {
	t.Parallel()
	var replaced atomic.Bool
	fleet := newFleet(t, servedBy(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodDelete:
			replaced.Store(true)
			panic(http.ErrAbortHandler)
		case replaced.Load():
			identify(w, "second")
		default:
			identify(w, "first")
		}
	}))
	cluster, err := fleet.Connect(t.Context(), unpinned)
	require.NoError(t, err)
	require.Error(t, cluster.Typed.CoreV1().Pods("default").Delete(t.Context(), "any", metav1.DeleteOptions{}))

	_, err = fleet.Connect(t.Context(), rollout.Cluster{Name: "sandbox", Identity: cluster.Identity()})
	require.ErrorContains(t, kube.Permanent(err), "is not the cluster in which this rollout began")
}

func TestARefusalFromAServerThatIsStartingIsAnOutage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		discovery, readiness int
		outage               bool
	}{
		"it has no roles yet":        {http.StatusForbidden, http.StatusForbidden, true},
		"it has some":                {http.StatusOK, http.StatusInternalServerError, true},
		"it is ready":                {http.StatusOK, http.StatusOK, false},
		"it never shows its /readyz": {http.StatusOK, http.StatusForbidden, false},
	} {
		settings := servedBy(t, func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(cmp.Or(map[string]int{"/api": c.discovery, "/readyz": c.readiness}[r.URL.Path], http.StatusForbidden))
		})
		_, err := newFleet(t, settings).Connect(t.Context(), unpinned)
		require.Error(t, err, name)
		assert.Equal(t, c.outage, kube.Permanent(err) == nil, name)
		if c.outage {
			assert.ErrorContains(t, err, "403 Forbidden", name)
		}
	}
}
