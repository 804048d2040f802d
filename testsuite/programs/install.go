package programs

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

func (b Bundle) fromConda(ctx context.Context) (string, error) {
	if len(b.Conda) == 0 {
		return "", errors.New("it has no conda-forge package")
	}
	return installOnce(ctx, b.Name+"-conda", strings.Join(b.Conda, " "), func(dir string) error { return b.InstallIn(ctx, dir) })
}

// InstallIn installs the bundle from conda-forge into a new folder.
func (b Bundle) InstallIn(ctx context.Context, dir string) error {
	micromamba, err := exec.LookPath("micromamba")
	if err != nil {
		return errors.New("micromamba is not on the PATH")
	}
	fmt.Fprintf(os.Stderr, "Installing %s from conda-forge into %s\n", b.Name, dir)
	args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
	return run(exec.CommandContext(ctx, micromamba, append(args, b.Conda...)...))
}

func (b Bundle) fromModule(ctx context.Context) (string, error) {
	if b.Module == "" {
		return "", errors.New("it can't be built with Go")
	}
	root, err := Checkout()
	if err != nil {
		return "", err
	}
	module := filepath.Join(root, "testsuite", "tools", b.Module)
	pins, err := os.ReadFile(filepath.Join(module, "go.mod"))
	if err != nil {
		return "", err
	}
	names := slices.Sorted(maps.Keys(b.Programs))
	return installOnce(ctx, b.Name+"-source", fmt.Sprint(string(pins), names, b.LinkFlags+b.Tags), func(dir string) error {
		fmt.Fprintf(os.Stderr, "Building %s from source into %s; this can take minutes, once\n", b.Name, dir)
		for _, name := range names {
			build := exec.CommandContext(ctx, "go", "build", "-tags="+b.Tags, "-ldflags=-s -w "+b.LinkFlags,
				"-o", filepath.Join(dir, "bin", name), b.Programs[name])
			build.Dir = module
			if err := run(build); err != nil {
				return err
			}
		}
		return nil
	})
}

// installOnce fills a cache folder, named after the recipe, unless that has been done. The folder is filled in place
// because conda packages embed their prefix; a marker tells a finished install from an interrupted one.
func installOnce(ctx context.Context, name, recipe string, install func(dir string) error) (string, error) {
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256([]byte(recipe))
	dir := filepath.Join(cache, fmt.Sprintf("%s-%x", name, digest[:4]))
	marker := filepath.Join(dir, ".installed")
	if exists(marker) {
		return dir, nil
	}
	lock := flock.New(dir + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", fmt.Errorf("wait for another process to install %s: %w", dir, err)
	}
	defer lock.Close()
	if exists(marker) {
		return dir, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := install(dir); err != nil {
		return "", err
	}
	return dir, os.WriteFile(marker, nil, 0o644)
}

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
