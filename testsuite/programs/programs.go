// Package programs finds or installs the external programs that tests run.
//
// A bundle comes from the first of: KUBEBUILDER_ASSETS or the PATH; conda-forge, if micromamba is installed; a build
// from a pinned module under testsuite/tools. A bundle of Debian packages is unpacked instead. Installs are cached outside
// the checkout and shared between processes.
package programs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// A Bundle is a set of programs that are installed together.
type Bundle struct {
	Name string
	// Programs maps each program to its Go main package, or to "" if the bundle has no Module.
	Programs map[string]string
	// Pinned ignores what the machine already has, for programs whose version matters.
	Pinned bool
	// Conda lists the conda-forge packages that hold the programs.
	Conda []string
	// Debian lists the packages that hold the programs, and the libraries that they need beyond those of apt itself.
	Debian []string
	// WithDependencies adds what those packages depend on, as far as the machine lacks it.
	WithDependencies bool
	// Module names the folder under testsuite/tools whose go.mod pins the programs' source.
	Module string
	// LinkFlags are added to the -ldflags of a source build.
	LinkFlags string
	// Tags are the build tags of a source build.
	Tags string
}

// Paths maps the names of programs to their files.
type Paths map[string]string

// DefaultKubernetes is Kubernetes, or KubernetesFromSource when STAGGER_TEST_KUBERNETES is 1.37.
func DefaultKubernetes() Bundle {
	if os.Getenv("STAGGER_TEST_KUBERNETES") == "1.37" {
		return KubernetesFromSource()
	}
	return Kubernetes()
}

// Find returns the bundle's programs, installing them if need be.
func (b Bundle) Find(ctx context.Context) (Paths, error) {
	if paths, ok := b.onMachine(); ok {
		return paths, nil
	}
	sources := []func(context.Context) (string, error){b.fromConda, b.fromModule}
	if len(b.Debian) > 0 {
		sources = []func(context.Context) (string, error){b.fromDebian}
	}
	var failures []error
	for _, source := range sources {
		dir, err := source(ctx)
		if err == nil {
			if paths, ok := b.in(dir); ok {
				return paths, nil
			}
			err = fmt.Errorf("%s lacks some of the programs", dir)
		}
		failures = append(failures, err)
	}
	if b.Pinned {
		return nil, fmt.Errorf("install %s: %w", b.Name, errors.Join(failures...))
	}
	return nil, fmt.Errorf("install %s, or put its programs on the PATH: %w", b.Name, errors.Join(failures...))
}

// Path returns one of the bundle's programs, installing it if need be.
func (b Bundle) Path(ctx context.Context, program string) (string, error) {
	if _, ok := b.Programs[program]; !ok {
		return "", fmt.Errorf("bundle %s has no program %q", b.Name, program)
	}
	paths, err := b.Find(ctx)
	return paths[program], err
}

func (b Bundle) onMachine() (Paths, bool) {
	if b.Pinned {
		return nil, false
	}
	paths := Paths{}
	for name := range b.Programs {
		candidate := name
		if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" && exists(filepath.Join(assets, name)) {
			candidate = filepath.Join(assets, name)
		}
		path, err := exec.LookPath(candidate)
		if err != nil {
			return nil, false
		}
		paths[name] = path
	}
	return paths, true
}

func (b Bundle) in(dir string) (Paths, bool) {
	paths := Paths{}
	for name := range b.Programs {
		for _, folder := range []string{"bin", "usr/bin", "usr/lib/cni"} {
			if path := filepath.Join(dir, folder, name); exists(path) {
				paths[name] = path
			}
		}
	}
	return paths, len(paths) == len(b.Programs)
}

// CacheDir returns the folder, outside the checkout, that holds installed programs. STAGGER_TEST_CACHE moves it.
func CacheDir() (string, error) {
	dir := os.Getenv("STAGGER_TEST_CACHE")
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("find a cache folder (set STAGGER_TEST_CACHE): %w", err)
		}
		dir = filepath.Join(base, "stagger")
	}
	return dir, os.MkdirAll(dir, 0o755)
}

// Checkout returns the root of the repository.
func Checkout() (string, error) {
	_, source, _, _ := runtime.Caller(0)
	// Under -trimpath the source path is not a real one, and the working directory has to do.
	working, _ := os.Getwd()
	for _, dir := range []string{filepath.Dir(source), working} {
		for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if exists(filepath.Join(dir, "testsuite", "tools")) {
				return dir, nil
			}
		}
	}
	return "", errors.New("no checkout of Stagger found: run this from inside one")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
