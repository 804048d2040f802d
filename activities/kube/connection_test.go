//go:build servers

package kube_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd/api"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestARunningFleetPicksUpNewContextsAndCredentials(t *testing.T) {
	t.Parallel()
	box := shared.Cluster(t)
	server := serverOf(t, box)
	path := writeKubeconfig(t, "", server, &api.AuthInfo{Token: "expired"}, "sandbox")
	fleet := newFleet(t, config.Settings{Kubeconfig: path})
	_, err := fleet.Connect(t.Context(), unpinned)
	require.ErrorContains(t, err, "refused the credentials")
	assert.Nil(t, kube.Permanent(err))
	_, err = fleet.Connect(t.Context(), rollout.Cluster{Name: "new"})
	require.ErrorContains(t, kube.Permanent(err), "no such cluster (known: sandbox)")

	tokenFile := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(tokenFile, []byte(box.Token()), 0o600))
	credential := fmt.Sprintf(`{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":%q}}`, box.Token())
	var previous *kube.Cluster
	for _, user := range []*api.AuthInfo{{Token: box.Token()}, {TokenFile: tokenFile}, pluginPrinting(credential)} {
		writeKubeconfig(t, path, server, user, "sandbox", "new")
		cluster, err := fleet.Connect(t.Context(), rollout.Cluster{Name: "new"})
		require.NoError(t, err)
		assert.NotSame(t, previous, cluster)
		previous = cluster
	}
}

func TestAPinnedClusterSurvivesARestartButNotASwitchedContext(t *testing.T) {
	t.Parallel()
	box := sandbox.New(t, sandbox.Options{})
	path := writeKubeconfig(t, "", serverOf(t, box), &api.AuthInfo{Token: box.Token()}, "sandbox")
	fleet := newFleet(t, config.Settings{Kubeconfig: path})
	cluster, err := fleet.Connect(t.Context(), unpinned)
	require.NoError(t, err)
	pinned := rollout.Cluster{Name: "sandbox", Identity: cluster.Identity()}

	countNodes := func(ctx context.Context) (int, error) {
		nodes, err := cluster.Nodes().List(ctx)
		require.Nil(t, kube.Permanent(err))
		return len(nodes), err
	}
	observeUntil(t, box.StopAPIServer, func(ctx context.Context) bool { _, err := countNodes(ctx); return err != nil })
	_, err = fleet.Connect(t.Context(), pinned)
	require.ErrorContains(t, err, "cluster sandbox is unreachable")

	restarted := make(chan error, 1)
	observeUntil(t, func() {
		go func() {
			if err := box.StartAPIServer(t.Context()); err != nil {
				restarted <- err
				return
			}
			restarted <- box.AddNode(t.Context(), sandbox.Node{Name: "late"})
		}()
	}, func(ctx context.Context) bool { count, _ := countNodes(ctx); return count == 4 })
	require.NoError(t, <-restarted)
	again, err := fleet.Connect(t.Context(), pinned)
	require.NoError(t, err)
	assert.Same(t, cluster, again)

	other := shared.Cluster(t)
	writeKubeconfig(t, path, serverOf(t, other), &api.AuthInfo{Token: other.Token()}, "sandbox", "other")
	_, err = fleet.Connect(t.Context(), pinned)
	require.ErrorContains(t, kube.Permanent(err), "is not the cluster in which this rollout began")
}
