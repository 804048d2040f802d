package service_test

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
)

const (
	firstKey  = "QUFBQUFBQUFBQUFBQUFBQUFBQUFBQUFBQUFBQUFBQUE="
	secondKey = "QkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJCQkJCQkI="
	// A key's ID stands in plain text beside each payload.
	firstID, secondID = "22a48051594c", "425ed4e4a36b"
)

// startCodec starts `stagger codec`, and returns its endpoint.
func startCodec(s *harness.Stagger, args ...string) string {
	codec := s.Start(append([]string{"codec", "--port", "0"}, args...)...)
	_, endpoint, _ := strings.Cut(codec.WaitLine("Serving the codec"), "endpoint=")
	return endpoint
}

func TestAnOpenRolloutOutlivesANewKeyAWorkerWithoutItAndARotation(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	ref := deploy(s, 3)
	keyless := s.Worker()
	s.Run("run", "--detach", plan(s, "app:2", "afterFirstWave: [{approval: first}]\n    after: [{approval: last}]"))
	s.WaitState(s.Name, rollout.Waiting)
	holdStarts(s)

	// The only worker is sent an approval that it can't read.
	s.Setenv("STAGGER_ENCRYPTION_KEY_FILE", s.File("keys", firstKey+"\n"+secondKey))
	codec := "--codec-endpoint=" + startCodec(s)
	approve := func(input string) {
		s.TemporalCLI("workflow", "signal", "--workflow-id", s.Name, "--name", "approve", "--input", input, codec)
	}
	approve(`{"approval": "first", "reason": "planted-first"}`)
	require.Contains(t, keyless.WaitLine("Leaving a workflow to other workers"), "encryption.keyFile is not set")

	s.Worker()
	keyless.Signal(syscall.SIGTERM)
	keyless.RequireExit(0)
	awaitHeld(t, s, 2)
	require.Contains(t, storedHistories(t, s), "can't read it: it is encrypted with key")

	s.File("keys", secondKey+"\n"+firstKey)
	s.Cluster.ReleaseAll(s.Namespace)
	following := s.Start("status", s.Name, "--watch")
	following.WaitLine("approval last")
	s.Run("approve", s.Name, "last", "--reason", "planted-last")
	following.RequireExit(0)
	ref.Require(t, rolledSafely(s)...)

	result := s.TemporalCLI("workflow", "result", "--workflow-id", s.Name, codec).Stdout()
	require.Regexp(t, `planted-first.*planted-last.*"state":"Completed"`, result)
	require.NotContains(t, storedHistories(t, s), "planted-")
	s.File("keys", firstKey)
	require.Contains(t, s.Start("status", s.Name).RequireExit(2).Stderr(), `encrypted with key "`+secondID+`", which encryption.keyFile lacks`)
}

func TestACommandWithoutTheWorkersKeyStoresNothing(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	s.Worker("--encryption-key-file", s.File("keys", firstKey))
	refusal := s.Start("run", plan(s, "app:2", "")).RequireExit(2).Stderr()
	require.Contains(t, refusal, `the workers encrypt with key "`+firstID+`", and encryption.keyFile is not set`)
	_, err := s.Temporal.Client.DescribeWorkflow(t.Context(), s.Name, "")
	require.ErrorAs(t, err, new(*serviceerror.NotFound))
}

func TestTheCodecAnswersTheAllowedPageOnlyAndAsLocalhostOnly(t *testing.T) {
	t.Parallel()
	s := suite.Offline(t)
	endpoint := startCodec(s, "--encryption-key-file", s.File("keys", firstKey), "--allow-origin", "https://Temporal.example.com:443/namespaces")
	decode := func(host, origin string) int {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, endpoint+"/decode", strings.NewReader("{}"))
		require.NoError(t, err)
		request.Host = host
		request.Header.Set("Origin", origin)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	require.Equal(t, http.StatusOK, decode("localhost", "https://temporal.example.com"))
	require.Equal(t, http.StatusForbidden, decode("localhost", "https://elsewhere.example"))
	require.Equal(t, http.StatusForbidden, decode("elsewhere.example", "http://elsewhere.example"))
}
