package service_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/compose"
	"stagger.dev/stagger/testsuite/visitor"
)

// askAs sends a request for a host, as a page of that host would. It returns the answer, which begins with its status.
func askAs(t *testing.T, host, method, url, body string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	request.Host = host
	request.Header.Set("Sec-Fetch-Site", "same-origin")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.Status + "\n" + string(answer)
}

func TestComposesWebUIAndHTTPAPIRefuseAForeignHost(t *testing.T) {
	t.Parallel()
	stack := compose.Up(t)
	ui := stack.StartUI()
	const namespace, start = "/api/v1/namespaces/default", `{"workflowType": {"name": "Rollout"}, "taskQueue": {"name": "none"}}`
	for _, host := range []string{"localhost:8233", "LOCALHOST:8233", "127.0.0.1:8233", "[::1]:8233"} {
		require.Contains(t, askAs(t, host, http.MethodGet, ui.URL+"/namespaces/default/workflows", ""), "<html", host)
		require.Contains(t, askAs(t, host, http.MethodGet, ui.URL+namespace, ""), "7776000s", host)
	}
	require.Contains(t, askAs(t, "localhost:7243", http.MethodGet, stack.HTTPAPI+namespace, ""), "7776000s")

	for _, host := range []string{"elsewhere.example:8233", "localhost.elsewhere.example:8233", "127.0.0.1.elsewhere.example"} {
		for _, url := range []string{ui.URL, stack.HTTPAPI} {
			require.Regexp(t, "^403 ", askAs(t, host, http.MethodGet, url+namespace, ""), "%s at %s", host, url)
			require.Regexp(t, "^403 ", askAs(t, host, http.MethodPost, url+namespace+"/workflows/x", start), "%s at %s", host, url)
		}
	}
	require.Contains(t, askAs(t, "localhost:8233", http.MethodPost, ui.URL+namespace+"/workflows/x", start), "runId")
	require.Len(t, visitor.Ports(t, ui.Server.PID()), 1, "the UI listens on loopback only, where nothing but the gate reaches it")
}
