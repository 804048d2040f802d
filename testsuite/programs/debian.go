package programs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// fromDebian unpacks the bundle's packages from the machine's apt sources. It installs none, and leaves the machine's own
// package lists alone.
func (b Bundle) fromDebian(ctx context.Context) (string, error) {
	return installOnce(ctx, b.Name+"-debian", strings.Join(b.Debian, " "), func(dir string) error {
		if _, err := exec.LookPath("apt-get"); err != nil {
			return errors.New("it comes from Debian's packages, and apt-get is not on the PATH")
		}
		fmt.Fprintf(os.Stderr, "Unpacking %s from Debian's packages into %s\n", b.Name, dir)
		downloads := filepath.Join(dir, "downloads")
		defer os.RemoveAll(downloads)
		if err := b.download(ctx, downloads); err != nil {
			return err
		}
		archives, err := filepath.Glob(filepath.Join(downloads, "*.deb"))
		if err != nil {
			return err
		}
		for _, archive := range archives {
			if err := run(exec.CommandContext(ctx, "dpkg-deb", "--extract", archive, dir)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b Bundle) download(ctx context.Context, dir string) error {
	lists := filepath.Join(dir, "lists")
	if err := os.MkdirAll(filepath.Join(lists, "partial"), 0o755); err != nil {
		return err
	}
	options := []string{"--quiet", "-o", "Dir::State::Lists=" + lists, "-o", "Dir::Cache=" + dir}
	steps := [][]string{{"update"}, append([]string{"download"}, b.Debian...)}
	if b.WithDependencies {
		onlyFetch := []string{"install", "--download-only", "--yes", "--no-install-recommends", "-o", "Debug::NoLocking=true", "-o", "Dir::Cache::Archives=" + dir}
		steps = append(steps, append(onlyFetch, b.Debian...))
	}
	for _, args := range steps {
		cmd := exec.CommandContext(ctx, "apt-get", slices.Concat(options, args)...)
		cmd.Dir = dir
		if err := run(cmd); err != nil {
			return err
		}
	}
	return nil
}
