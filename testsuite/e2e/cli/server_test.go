package cli_test

import (
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/process"
)

// addresses reads where a command says that the server is.
func addresses(command *harness.Command) (temporal, ui string) {
	found := regexp.MustCompile(`Temporal at (\S+), web UI at (http://[\d.:]+)`).FindStringSubmatch(command.WaitLine("web UI at"))
	return found[1], found[2]
}

func dial(t *testing.T, server *harness.Command) client.Client {
	t.Helper()
	address, _ := addresses(server)
	c, err := client.Dial(client.Options{
		HostPort: address, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler)),
		ConnectionOptions: client.ConnectionOptions{GetSystemInfoTimeout: time.Minute},
	})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func get(t *testing.T, url, host string) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	request.Host = host
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(body)
}

func TestTheEmbeddedServerIsItsOwnersAlone(t *testing.T) {
	t.Parallel()
	s := suite.Offline(t)
	server := serve(s)
	_, ui := addresses(server)
	for path, content := range map[string]string{"/namespaces/default/workflows/x": "<html", "/api/v1/namespaces/default": "7776000s"} {
		code, body := get(t, ui+path, "localhost:8233")
		require.Equal(t, http.StatusOK, code)
		require.Contains(t, body, content)
		code, _ = get(t, ui+path, "elsewhere.example")
		require.Equal(t, http.StatusForbidden, code)
	}
	attributes, err := dial(t, server).OperatorService().ListSearchAttributes(t.Context(), &operatorservice.ListSearchAttributesRequest{Namespace: "default"})
	require.NoError(t, err)
	require.Equal(t, enums.INDEXED_VALUE_TYPE_KEYWORD, attributes.GetCustomAttributes()[rollout.AttributeState])

	require.NoError(t, filepath.Walk(harness.StateDir(s.Dir), func(path string, info fs.FileInfo, err error) error {
		require.NoError(t, err)
		require.Zero(t, info.Mode()&0o077, path)
		return nil
	}))
	server.Signal(syscall.SIGTERM)
	server.RequireExit(0)
}

func TestATakenPortGivesWayAndAFreeOneIsUsed(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	free, err := process.ReservePort()
	require.NoError(t, err)
	defer free.Release()
	s := suite.Offline(t)
	s.Setenv("STAGGER_EMBEDDED_PORT", strconv.Itoa(taken.Addr().(*net.TCPAddr).Port))
	s.Setenv("STAGGER_EMBEDDED_UI_PORT", strconv.Itoa(free.Number))
	server := serve(s)
	address, ui := addresses(server)
	require.NotEqual(t, taken.Addr().String(), address)
	require.Equal(t, "http://"+free.Address(), ui)
	_, err = dial(t, server).CheckHealth(t.Context(), &client.CheckHealthRequest{})
	require.NoError(t, err)
}

func TestTheServerSurvivesKillsFromItsCreationOnAndKeepsItsIdentity(t *testing.T) {
	t.Parallel()
	s := suite.Offline(t)
	database := filepath.Join(harness.StateDir(s.Dir), "temporal.db")
	for delay := time.Millisecond; delay < 300*time.Millisecond; delay *= 2 {
		doomed := s.Start("serve")
		require.Eventually(t, func() bool { _, err := os.Stat(database); return err == nil }, 2*time.Minute, time.Millisecond)
		time.Sleep(delay)
		require.False(t, doomed.Exited())
		doomed.Kill()
	}
	identity := func() []string {
		server := serve(s)
		defer server.Kill()
		service := dial(t, server).WorkflowService()
		cluster, err := service.GetClusterInfo(t.Context(), &workflowservice.GetClusterInfoRequest{})
		require.NoError(t, err)
		namespace, err := service.DescribeNamespace(t.Context(), &workflowservice.DescribeNamespaceRequest{Namespace: "default"})
		require.NoError(t, err)
		return []string{cluster.GetClusterId(), namespace.GetNamespaceInfo().GetId()}
	}
	first := identity()
	require.NotContains(t, first, "")
	require.Equal(t, first, identity())
}

func TestADamagedDatabaseIsNamedAndLeftAlone(t *testing.T) {
	t.Parallel()
	s := suite.Offline(t)
	require.NoError(t, os.Mkdir(harness.StateDir(s.Dir), 0o700))
	text := strings.Repeat("not a database\n", 100)
	path := s.File("state/temporal.db", text)
	require.Contains(t, s.Start("status").RequireExit(2).Stderr(), path)
	kept, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, text, string(kept))
}

func TestOnlyRunAndServeCreateAStateFolder(t *testing.T) {
	t.Parallel()
	s := suite.Offline(t)
	require.Equal(t, "[]\n", s.Run("status", "-o", "json").Stdout())
	for _, command := range []string{"status", "pause", "rollback"} {
		require.Contains(t, s.Start(command, "shop").RequireExit(2).Stderr(), "no rollout named shop")
	}
	s.Start("run", s.Plan("tiers: [{name: db, workloads: {selector: app=db}}]"), "--detach").RequireExit(2)
	require.NoDirExists(t, harness.StateDir(s.Dir))

	s.Setenv("CI", "true")
	require.Contains(t, serve(s).Stderr(), "state ends with this runner")
}
