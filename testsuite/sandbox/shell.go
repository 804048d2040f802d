package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"stagger.dev/stagger/testsuite/programs"
)

// ShellFile is where, from the root of the checkout, `make sandbox` leaves the file that people source.
const ShellFile = "bin/sandbox.env"

// outranking lists the variables that would send a program elsewhere than KUBECONFIG and the embedded server.
const outranking = "STAGGER_CONFIG STAGGER_KUBECONFIG STAGGER_CONTEXT TEMPORAL_ADDRESS TEMPORAL_PROFILE " +
	"HELM_KUBECONTEXT HELM_KUBEAPISERVER HELM_KUBETOKEN HELM_NAMESPACE"

// ShellPrograms finds kubectl and helm, and installs them if need be. If one can't be had, it returns the other with the error.
func ShellPrograms(ctx context.Context) (programs.Paths, error) {
	found := programs.Paths{}
	kubectl, err := programs.Kubectl().Path(ctx, "kubectl")
	if err != nil {
		return found, err
	}
	found["kubectl"] = kubectl
	helm, err := programs.Helm().Path(ctx, "helm")
	if err != nil {
		// The pinned Helm needs micromamba, and the tutorial works with any.
		own, lookErr := exec.LookPath("helm")
		if lookErr != nil {
			return found, fmt.Errorf("no helm is on the PATH: %w", err)
		}
		helm = own
	}
	found["helm"] = helm
	return found, nil
}

// WriteShell writes a file that points the POSIX shell which sources it at the sandbox, and at nothing else. The shell gets
// the programs on its PATH, and a state folder under dir.
func (c *Cluster) WriteShell(file, dir string, onPath programs.Paths) error {
	bin := filepath.Join(dir, "path")
	for _, folder := range []string{bin, filepath.Dir(file)} {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
	}
	for name, path := range onPath {
		if err := os.Symlink(path, filepath.Join(bin, name)); err != nil {
			return err
		}
	}
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	lines := []string{
		"# Source this file to use the sandbox from a shell.",
		"unset " + outranking,
		"export KUBECONFIG=" + quote(c.Kubeconfig),
		"export STAGGER_STATE_DIR=" + quote(filepath.Join(dir, "state")),
		"export TEMPORAL_CONFIG_FILE=" + quote(filepath.Join(dir, "no-profiles.toml")),
		"export PATH=" + quote(bin) + `:"$PATH"`,
	}
	return os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o600)
}
