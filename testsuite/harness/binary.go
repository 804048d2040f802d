// Package harness runs the real stagger binary, against a sandbox and a Temporal server, for end-to-end tests.
//
// Begin with [Suite]. It gives each test a [Stagger], which writes plans and starts each [Command].
package harness

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"stagger.dev/stagger/testsuite/programs"
)

// Binary returns STAGGER_TEST_BINARY, or else builds this checkout's stagger.
func Binary(ctx context.Context) (string, error) {
	if path := os.Getenv("STAGGER_TEST_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	return Build(ctx, "stagger", "-ldflags=-s -w")
}

// Build builds this checkout's stagger with some flags of `go build`, and returns its path. Each checkout builds each name to
// one path in the cache, so Go links again only when the source has changed.
func Build(ctx context.Context, name string, flags ...string) (string, error) {
	root, err := programs.Checkout()
	if err != nil {
		return "", err
	}
	cache, err := programs.CacheDir()
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256([]byte(root))
	dir := filepath.Join(cache, fmt.Sprintf("checkout-%x", digest[:4]))
	lock := flock.New(dir + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", fmt.Errorf("wait for another process to build stagger: %w", err)
	}
	defer lock.Close()
	path := filepath.Join(dir, name)
	build := exec.CommandContext(ctx, "go", slices.Concat([]string{"build", "-o", path}, flags, []string{"."})...)
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build stagger: %w\n%s", err, output)
	}
	return path, dependOnSource(root)
}

// dependOnSource reads the checkout's folders. `go test` notes that, and so stops reusing a cached pass once the
// product has changed, although the test imports none of it.
func dependOnSource(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	})
}

// Environment returns variables that confine stagger to a folder and a kubeconfig. Only PATH and GORACE are inherited, so
// it can't meet the developer's own clusters, Temporal service, cloud account or ports.
func Environment(dir, kubeconfig string) []string {
	return []string{
		"PATH=" + os.Getenv("PATH"),
		"GORACE=" + os.Getenv("GORACE"),
		"HOME=" + dir,
		"TMPDIR=" + dir,
		"KUBECONFIG=" + kubeconfig,
		"STAGGER_STATE_DIR=" + StateDir(dir),
		"STAGGER_EMBEDDED_PORT=0",
		"STAGGER_EMBEDDED_UI_PORT=0",
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// StateDir returns the state folder that Environment names.
func StateDir(dir string) string { return filepath.Join(dir, "state") }
