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
		if err := download(ctx, downloads, b.Debian); err != nil {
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

func download(ctx context.Context, dir string, packages []string) error {
	lists := filepath.Join(dir, "lists")
	if err := os.MkdirAll(filepath.Join(lists, "partial"), 0o755); err != nil {
		return err
	}
	options := []string{"--quiet", "-o", "Dir::State::Lists=" + lists, "-o", "Dir::Cache=" + dir}
	for _, args := range [][]string{{"update"}, append([]string{"download"}, packages...)} {
		cmd := exec.CommandContext(ctx, "apt-get", slices.Concat(options, args)...)
		cmd.Dir = dir
		if err := run(cmd); err != nil {
			return err
		}
	}
	return nil
}
