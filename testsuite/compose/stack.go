package compose

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/sandbox"
)

// A Stack is the Temporal server on PostgreSQL.
type Stack struct {
	// Temporal is for Stagger.Use. Stop and start the server through the Stack.
	Temporal *harness.Temporal
	Database *Database
	// HTTPAPI is the URL of the server's HTTP API.
	HTTPAPI string

	tb       testing.TB
	dir      string
	services map[string]Service
	programs programs.Paths
	// listeners are the variables that put the server on free ports of loopback.
	listeners []string
	server    *process.Process
}

// Up starts the services in the file's order, and stops them when the test ends.
func Up(tb testing.TB) *Stack {
	tb.Helper()
	ctx := tb.Context()
	s := &Stack{tb: tb, Temporal: &harness.Temporal{}}
	var err error
	s.services, err = Read(ctx)
	require.NoError(tb, err)
	s.programs, err = programs.TemporalServer().Find(ctx)
	require.NoError(tb, err)
	s.Temporal.CLI, err = programs.Temporal().Path(ctx, "temporal")
	require.NoError(tb, err)
	// Not the test's own folder, which the database's user could not enter.
	s.dir, err = os.MkdirTemp("", "stagger-compose-")
	require.NoError(tb, err)
	s.Database = &Database{dir: s.dir, port: s.reserve().Number}
	s.chooseListeners()
	tb.Cleanup(s.down)

	require.NoError(tb, s.Database.create(ctx, s.services["postgresql"]))
	require.NoError(tb, s.Database.Start(ctx))
	s.SetUp("schema")
	s.StartServer()
	s.SetUp("namespace")
	require.NoError(tb, sandbox.Until(ctx, func(ctx context.Context) error {
		_, err := s.Temporal.Client.DescribeTaskQueue(ctx, "probe", enums.TASK_QUEUE_TYPE_WORKFLOW)
		return err
	}))
	return s
}

func (s *Stack) reserve() process.Port {
	port, err := process.ReservePort()
	require.NoError(s.tb, err)
	s.tb.Cleanup(port.Release)
	return port
}

func (s *Stack) chooseListeners() {
	frontend, httpAPI := s.reserve(), s.reserve()
	s.Temporal.Address, s.HTTPAPI = frontend.Address(), "http://"+httpAPI.Address()
	s.listeners = []string{
		"BIND_ON_IP=127.0.0.1", fmt.Sprint("FRONTEND_GRPC_PORT=", frontend.Number), fmt.Sprint("FRONTEND_HTTP_PORT=", httpAPI.Number),
	}
	for _, listener := range []string{
		"FRONTEND_MEMBERSHIP", "HISTORY_GRPC", "HISTORY_MEMBERSHIP", "MATCHING_GRPC", "MATCHING_MEMBERSHIP",
		"WORKER_GRPC", "WORKER_MEMBERSHIP",
	} {
		s.listeners = append(s.listeners, fmt.Sprintf("%s_PORT=%d", listener, s.reserve().Number))
	}
}

// SetUp runs one of the services that run to their end: "schema" or "namespace".
func (s *Stack) SetUp(name string) {
	s.tb.Helper()
	service := s.services[name]
	line := slices.Concat(service.Entrypoint, service.Command)
	for i, word := range line {
		line[i] = service.onHost(word)
	}
	path := []string{filepath.Dir(s.programs["temporal-sql-tool"]), filepath.Dir(s.Temporal.CLI), os.Getenv("PATH")}
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Env = service.environment("HOME="+s.dir, "PATH="+strings.Join(path, string(filepath.ListSeparator)),
		"SQL_HOST=127.0.0.1", fmt.Sprint("SQL_PORT=", s.Database.port), "TEMPORAL_ADDRESS="+s.Temporal.Address)
	harness.Launch(s.tb, cmd).RequireExit(0)
}

// KillServer is kill -9 of the Temporal server.
func (s *Stack) KillServer() { s.server.Kill() }

// StartServer starts the Temporal server, and waits until it takes connections.
func (s *Stack) StartServer() {
	s.tb.Helper()
	cmd := exec.Command(s.programs["temporal-server"], "start")
	cmd.Dir = s.dir
	cmd.Env = append(s.services["temporal"].environment("POSTGRES_SEEDS=127.0.0.1", fmt.Sprint("DB_PORT=", s.Database.port)), s.listeners...)
	var err error
	s.server, err = process.StartLogged(cmd, filepath.Join(s.dir, "temporal.log"))
	require.NoError(s.tb, err)
	ctx, cancel := context.WithTimeout(s.tb.Context(), sandbox.Patience)
	defer cancel()
	require.NoError(s.tb, s.server.WaitReady(ctx, s.connect))
}

func (s *Stack) connect(ctx context.Context) error {
	quiet := log.NewStructuredLogger(slog.New(slog.DiscardHandler))
	connected, err := client.DialContext(ctx, client.Options{HostPort: s.Temporal.Address, Logger: quiet})
	if err != nil {
		return err
	}
	if s.Temporal.Client != nil {
		s.Temporal.Client.Close()
	}
	s.Temporal.Client = connected
	return nil
}

func (s *Stack) down() {
	if s.Temporal.Client != nil {
		s.Temporal.Client.Close()
	}
	if s.server != nil {
		s.server.Kill()
	}
	s.Database.stop()
	if s.tb.Failed() {
		text, _ := os.ReadFile(filepath.Join(s.dir, "temporal.log"))
		s.tb.Logf("The Temporal server's log ends:\n%s", text[max(0, len(text)-8<<10):])
	}
	_ = os.RemoveAll(s.dir)
}
