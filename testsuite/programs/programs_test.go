package programs_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"stagger.dev/stagger/testsuite/programs"
)

// installer stands in for micromamba: it installs the program "widget", and leaves a line in "calls" each time.
const installer = `echo called >> "$STAGGER_TEST_CACHE/calls"
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin" && touch "$2/bin/widget"`

func widget() programs.Bundle {
	return programs.Bundle{Name: "widget", Programs: map[string]string{"widget": ""}, Conda: []string{"widget=1"}}
}

func script(t *testing.T, dir, name, body string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700))
	return path
}

func isolate(t *testing.T) (bin, cache string) {
	bin, cache = t.TempDir(), t.TempDir()
	t.Setenv("PATH", bin+":/usr/bin:/bin")
	t.Setenv("STAGGER_TEST_CACHE", cache)
	t.Setenv("KUBEBUILDER_ASSETS", "")
	return bin, cache
}

func TestAssetsComeBeforeThePathAndAPinnedBundleTakesNeither(t *testing.T) {
	bin, cache := isolate(t)
	script(t, bin, "micromamba", installer)
	bundle := widget()
	find := func() string {
		path, err := bundle.Path(t.Context(), "widget")
		require.NoError(t, err)
		return path
	}
	require.Equal(t, script(t, bin, "widget", ""), find())
	assets := t.TempDir()
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	require.Equal(t, script(t, assets, "widget", ""), find())
	bundle.Pinned = true
	require.Contains(t, find(), cache)
}

func TestConcurrentCallersInstallOnce(t *testing.T) {
	bin, cache := isolate(t)
	script(t, bin, "micromamba", installer)
	var group errgroup.Group
	for range 8 {
		group.Go(func() error {
			_, err := widget().Find(t.Context())
			return err
		})
	}
	require.NoError(t, group.Wait())
	calls, err := os.ReadFile(filepath.Join(cache, "calls"))
	require.NoError(t, err)
	require.Equal(t, "called\n", string(calls))
}

func TestAnInterruptedInstallIsReportedAndNeverUsed(t *testing.T) {
	bin, _ := isolate(t)
	script(t, bin, "micromamba", installer+"\necho disk full; exit 1")
	for range 2 {
		_, err := widget().Find(t.Context())
		require.ErrorContains(t, err, "disk full")
	}
	script(t, bin, "micromamba", installer)
	_, err := widget().Find(t.Context())
	require.NoError(t, err)
}

func TestEverySourceBuildNamesToolsOfItsModule(t *testing.T) {
	root, err := programs.Checkout()
	require.NoError(t, err)
	for _, bundle := range programs.All() {
		if bundle.Module == "" {
			continue
		}
		pins, err := os.ReadFile(filepath.Join(root, "testsuite", "tools", bundle.Module, "go.mod"))
		require.NoError(t, err)
		for _, pkg := range bundle.Programs {
			require.Contains(t, string(pins), pkg+"\n")
		}
	}
}
