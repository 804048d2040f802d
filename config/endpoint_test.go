package config_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config"
)

func TestAnEndpointScopedToTheClusterWins(t *testing.T) {
	isolate(t)
	settings, err := loadText(t, sample)
	require.NoError(t, err)
	for cluster, want := range map[string]string{"eu-1": "https://prometheus.example.com", "eu-2": "https://eu-2.example.com"} {
		endpoint, err := settings.Endpoint("metrics", cluster)
		require.NoError(t, err)
		assert.Equal(t, want, endpoint.Prometheus)
	}
	_, err = settings.Endpoint("main", "eu-2")
	require.ErrorContains(t, err, "scoped to other clusters than eu-2")
	_, err = settings.Endpoint("metric", "eu-2")
	require.ErrorContains(t, err, `did you mean "metrics"?`)
}

func TestCredentialFilesAreTrimmedAndNeverNamed(t *testing.T) {
	file := write(t, filepath.Join(t.TempDir(), "token"), "\uFEFFhunter2\r\n")
	token, err := config.Endpoint{TokenFile: file}.Token()
	require.NoError(t, err)
	assert.Equal(t, "hunter2", token)

	_, err = config.Endpoint{TokenFile: "/hunter2"}.Token()
	require.EqualError(t, err, "read tokenFile: no such file or directory")
	_, err = config.Slack{URLFile: file}.URL()
	require.EqualError(t, err, "slack.urlFile holds no http or https URL")
	_, err = config.TLS{CAFile: file}.Config()
	require.EqualError(t, err, "tls.caFile holds no PEM certificate")
}

func TestTemporalIsExternalOnlyWithAnAddressOrAProfile(t *testing.T) {
	home := isolate(t)
	address := func() string {
		options, external, err := config.Temporal()
		require.NoError(t, err)
		require.Equal(t, options.HostPort != "", external)
		return options.HostPort
	}
	t.Setenv("TEMPORAL_NAMESPACE", "team")
	assert.Empty(t, address())

	t.Setenv("TEMPORAL_CONFIG_FILE", write(t, filepath.Join(home, "temporal.toml"), "[profile.prod]\naddress = 'prod:7233'\n[profile.local]\n"))
	assert.Empty(t, address())
	t.Setenv("TEMPORAL_PROFILE", "prod")
	assert.Equal(t, "prod:7233", address())
	t.Setenv("TEMPORAL_PROFILE", "local")
	assert.Equal(t, "localhost:7233", address())
	t.Setenv("TEMPORAL_PROFILE", "")
	t.Setenv("TEMPORAL_ADDRESS", "other:7233")
	assert.Equal(t, "other:7233", address())
}

func TestABrokenTemporalProfileIsAnErrorThatRepeatsNoKey(t *testing.T) {
	home := isolate(t)
	t.Setenv("TEMPORAL_PROFILE", "prod")
	_, _, err := config.Temporal()
	require.ErrorContains(t, err, "prod")

	t.Setenv("TEMPORAL_CONFIG_FILE", write(t, filepath.Join(home, "temporal.toml"), "[profile.prod]\napi_key = hunter\n"))
	_, _, err = config.Temporal()
	require.ErrorContains(t, err, "line 2")
	assert.NotContains(t, err.Error(), "hunter")
}
