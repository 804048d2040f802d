//go:build realnodes && linux

// Package owner_test visits Stagger's ports as several users. It needs root to become them: see `make test-real`.
package owner_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/visitor"
)

// A user is a user ID.
type user uint32

const (
	root user = 0
	// owner is nobody, since Temporal does not start for a user with no account.
	owner     user = 65534
	neighbour user = 54321
)

// visitVariable has this program visit an address and print what answered, in place of running the tests.
const visitVariable = "STAGGER_TEST_VISIT"

func TestMain(m *testing.M) {
	if address := os.Getenv(visitVariable); address != "" {
		fmt.Print(strings.Join(visitor.Visit(context.Background(), address), ", "))
		return
	}
	m.Run()
}

// start runs a program as the user. It does so through an open file, since the user may not enter the program's folder.
func (u user) start(t *testing.T, env []string, program string, args ...string) *harness.Command {
	t.Helper()
	file, err := os.Open(program)
	require.NoError(t, err)
	defer file.Close()
	cmd := exec.Command("/proc/self/fd/3", args...)
	cmd.Dir, cmd.Env, cmd.ExtraFiles = "/", env, []*os.File{file}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(u), Gid: uint32(u)}}
	return harness.Launch(t, cmd)
}

// visit returns the protocols in which an address answers the user.
func (u user) visit(t *testing.T, address string) string {
	t.Helper()
	return u.start(t, []string{visitVariable + "=" + address}, "/proc/self/exe").RequireExit(0).Stdout()
}

// home makes a home folder for the user, and returns the variables of its commands.
func (u user) home(t *testing.T) (dir string, env []string) {
	t.Helper()
	// Not the test's own folder, which the user could not enter.
	dir, err := os.MkdirTemp("", "stagger-user-")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	require.NoError(t, os.Chown(dir, int(u), int(u)))
	return dir, harness.Environment(dir, filepath.Join(dir, "no-kubeconfig"))
}

func TestAnotherUserGetsNothingFromTheCodec(t *testing.T) {
	stagger, err := harness.Binary(t.Context())
	require.NoError(t, err)
	home, env := owner.home(t)
	keys := filepath.Join(home, "keys")
	require.NoError(t, os.WriteFile(keys, []byte(strings.Repeat("A", 43)+"="), 0o600))
	require.NoError(t, os.Chown(keys, int(owner), int(owner)))
	codec := owner.start(t, env, stagger, "codec", "--port", "0", "--encryption-key-file", keys)
	_, address, _ := strings.Cut(codec.WaitLine("Serving the codec"), "endpoint=http://")

	require.Equal(t, []string{address}, visitor.Ports(t, codec.PID()))
	require.Empty(t, neighbour.visit(t, address))
	require.Equal(t, "HTTP", owner.visit(t, address))
}

func TestAnotherUserGetsNothingFromAnyPortOfTheEmbeddedServer(t *testing.T) {
	stagger, err := harness.Binary(t.Context())
	require.NoError(t, err)
	cli, err := programs.Temporal().Path(t.Context(), "temporal")
	require.NoError(t, err)
	home, env := owner.home(t)
	server := owner.start(t, env, stagger, "serve")
	server.WaitLine("msg=Serving")
	announced := regexp.MustCompile(`Temporal at (\S+), web UI at http://([\d.:]+)`).FindStringSubmatch(server.Output())
	temporal, ui := announced[1], announced[2]

	ports := visitor.Ports(t, server.PID())
	require.Subset(t, ports, []string{temporal, ui})
	for _, port := range ports {
		require.Empty(t, neighbour.visit(t, port), port)
		require.Empty(t, root.visit(t, port), port)
	}
	log, err := os.ReadFile(filepath.Join(harness.StateDir(home), "stagger.log"))
	require.NoError(t, err)
	require.Contains(t, string(log), fmt.Sprint("it comes from user ID ", neighbour))

	require.Equal(t, "gRPC", owner.visit(t, temporal))
	require.Equal(t, "HTTP", owner.visit(t, ui))
	describe := []string{"--address", temporal, "operator", "namespace", "describe", "--namespace", "default"}
	require.Contains(t, owner.start(t, env, cli, describe...).RequireExit(0).Stdout(), "default")
	_, neighboursEnv := neighbour.home(t)
	require.Contains(t, neighbour.start(t, neighboursEnv, cli, describe...).RequireExit(1).Stderr(), "failed reaching server")
}
