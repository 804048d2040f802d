package realnodes

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheImageOfTheTestsFollowsTheDockerfileOrIsRefused(t *testing.T) {
	text, err := os.ReadFile("../../Dockerfile")
	require.NoError(t, err)
	r, err := readDockerfile(string(text))
	require.NoError(t, err)
	require.Equal(t, "/usr/local/bin/"+r.config.Entrypoint[0], r.binary)
	require.Equal(t, "65532:65532", r.config.User, "the chart runs the worker as this user")

	_, err = readDockerfile(string(text) + "WORKDIR /srv\n")
	require.ErrorContains(t, err, "WORKDIR /srv")
}
