package session

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config"
)

func TestAnotherCommandsWorkerIsUsedOnlyIfItMeansTheSameClusters(t *testing.T) {
	t.Setenv("HOME", "/home/sre")
	t.Setenv("KUBECONFIG", "")
	plain, production := config.Settings{}, config.Settings{Kubeconfig: "/etc/production"}
	listed := config.Settings{Clusters: []config.Cluster{{Name: "eu-1", Context: "production"}}}

	require.NoError(t, holderWith(plain, Moving).Suits(config.Settings{Kubeconfig: "/home/sre/.kube/config", Embedded: config.Embedded{Port: 1}}))
	require.ErrorContains(t, holderWith(production, Moving).Suits(plain), "/etc/production, and this command has /home/sre/.kube/config")
	require.ErrorContains(t, holderWith(listed, Moving).Suits(plain), "other clusters")
	require.ErrorContains(t, holderWith(plain, Moving).Suits(config.Settings{OmitLogs: true}), "omitLogs")

	require.NoError(t, holderWith(production, Serving).Suits(plain))
	require.NoError(t, holderWith(listed, Serving).Suits(plain))
	require.ErrorContains(t, holderWith(plain, Serving).Suits(production), "/etc/production")
}

func TestEvenServesWorkerIsUsedOnlyWithTheSameKeyFile(t *testing.T) {
	plain, encrypting := config.Settings{}, config.Settings{Encryption: config.Encryption{KeyFile: "/etc/keys"}}
	require.NoError(t, holderWith(encrypting, Serving).Suits(encrypting))
	require.ErrorContains(t, holderWith(encrypting, Serving).Suits(plain), "/etc/keys as encryption.keyFile, and this command has none")
	require.ErrorContains(t, holderWith(plain, Serving).Suits(encrypting), "none as encryption.keyFile, and this command has /etc/keys")

	require.NoError(t, holderWith(encrypting, Serving).Reads(plain))
	require.NoError(t, holderWith(encrypting, Serving).Reads(encrypting))
	require.ErrorContains(t, holderWith(plain, Serving).Reads(encrypting), "none as encryption.keyFile")
}
