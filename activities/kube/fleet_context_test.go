package kube_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd/api"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func TestAContextPicksTheDefaultClusterOrIsRefused(t *testing.T) {
	t.Parallel()
	path := writeKubeconfig(t, "", &api.Cluster{Server: "https://" + closedAddress()}, &api.AuthInfo{}, "current", "another")
	defaultOf := func(context string, clusters ...config.Cluster) (string, error) {
		return newFleet(t, config.Settings{Kubeconfig: path, Context: context, Clusters: clusters}).Default()
	}
	name, err := defaultOf("another")
	require.NoError(t, err)
	assert.Equal(t, "another", name)

	name, err = defaultOf("another", config.Cluster{Name: "another", Context: "current"}, config.Cluster{Name: "us", Context: "another"})
	require.NoError(t, err)
	assert.Equal(t, "us", name, "the context counts, not the cluster's name")

	_, err = defaultOf("anotter")
	require.ErrorContains(t, err, `no context "anotter"; it has another, current`)
	_, err = defaultOf("another", config.Cluster{Name: "only", Context: "current"})
	require.ErrorContains(t, err, `no cluster in the settings has the context "another"; they have current`)
}

func TestAWorkerPinsADestinationToTheIdentityThatTheCommandSaw(t *testing.T) {
	t.Parallel()
	destination := plan.Destination{Context: "prod", Identity: "1234"}
	for want, clusters := range map[string][]config.Cluster{
		"eu":  {{Name: "own", InCluster: true}, {Name: "eu", Context: "prod"}},
		"own": {{Name: "own", InCluster: true}},
	} {
		cluster, err := newFleet(t, config.Settings{Clusters: clusters}).Destination(destination)
		require.NoError(t, err)
		assert.Equal(t, rollout.Cluster{Name: want, Identity: "1234"}, cluster)
	}
	_, err := newFleet(t, config.Settings{Clusters: []config.Cluster{{Name: "a"}, {Name: "b"}}}).Destination(destination)
	require.ErrorContains(t, err, `the worker has no cluster with the context "prod"; it has a, b`)
}
