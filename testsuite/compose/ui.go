package compose

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/sandbox"
)

// UI is Temporal's web UI behind its gate.
type UI struct {
	// URL is the gate's.
	URL    string
	Server *harness.Command
}

// StartUI starts the services "ui" and "ui-gate" with their own files, in which it changes only the ports and the folders.
func (s *Stack) StartUI() UI {
	s.tb.Helper()
	server, err := programs.UIServer().Path(s.tb.Context(), "ui-server")
	require.NoError(s.tb, err)
	nginx, err := programs.Nginx().Path(s.tb.Context(), "nginx")
	require.NoError(s.tb, err)
	dir, gate := s.tb.TempDir(), s.reserve()
	onLoopback := strings.NewReplacer(
		"temporal:7233", s.Temporal.Address, "0.0.0.0:8080", gate.Address(), "8081", strconv.Itoa(s.reserve().Number), "/tmp/", dir+"/",
	)
	mount := func(service, target string) string {
		text, err := os.ReadFile(s.services[service].onHost(target))
		require.NoError(s.tb, err)
		path := filepath.Join(dir, filepath.Base(target))
		require.NoError(s.tb, os.WriteFile(path, []byte(onLoopback.Replace(string(text))), 0o600))
		return path
	}

	mount("ui", "/home/ui-server/config/docker.yaml")
	cmd := exec.Command(server, "--root", dir, "--config", ".", "--env", "docker", "start")
	cmd.Env = []string{"HOME=" + dir}
	ui := UI{URL: "http://" + gate.Address(), Server: harness.Launch(s.tb, cmd)}

	// As one process, nginx leaves no worker behind when it is killed. It then keeps its user, but as root looks one up.
	args := append(slices.Clone(s.services["ui-gate"].Entrypoint[1:]), "-g", "master_process off; user root;")
	const inContainer = "/stagger/ui-gate.conf"
	args[slices.Index(args, inContainer)] = mount("ui-gate", inContainer)
	harness.Launch(s.tb, exec.Command(nginx, args...))

	require.NoError(s.tb, sandbox.Until(s.tb.Context(), func(context.Context) error {
		response, err := http.Get(ui.URL)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errors.New("the web UI answers with " + response.Status)
		}
		return nil
	}))
	return ui
}
