package realnodes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/programs"
)

const (
	namespaces = syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC
	// initVariable tells the first process of the new namespaces from that of a container.
	initVariable = "STAGGER_TEST_INIT"
	// scratch is the temporary folder of the tests. A file system of their own hides the machine's, and ends with them.
	scratch = "/dev/shm"
	marker  = scratch + "/.stagger-isolated"
)

// Isolate runs this program again in new mount, network, PID, UTS and IPC namespaces, and returns only there. Call it
// first in TestMain. Nothing can be downloaded from inside, so it first installs what real nodes need, and the bundles
// that it is given.
func Isolate(bundles ...programs.Bundle) {
	if Isolated() {
		return
	}
	var code int
	var err error
	if os.Getpid() == 1 && os.Getenv(initVariable) != "" {
		code, err = actAsInit()
	} else {
		code, err = enterNamespaces(bundles)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "real nodes:", err)
		os.Exit(1)
	}
	os.Exit(code)
}

// Isolated reports whether this program runs in the namespaces that Isolate makes.
func Isolated() bool {
	_, err := os.Stat(marker)
	return err == nil
}

func enterNamespaces(bundles []programs.Bundle) (int, error) {
	if os.Geteuid() != 0 {
		return 0, errors.New("a kubelet needs root: run this as root, for example with `sudo -E env PATH=\"$PATH\" make test-real`")
	}
	for _, bundle := range append(bundles, programs.DefaultKubernetes(), programs.Kubelet(), programs.ContainerRuntime()) {
		if _, err := bundle.Find(context.Background()); err != nil {
			return 0, err
		}
	}
	cmd, err := again(initVariable + "=1")
	if err != nil {
		return 0, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces}
	first, err := process.Start(cmd)
	if err != nil {
		return 0, fmt.Errorf("make namespaces, which takes CAP_SYS_ADMIN: %w", err)
	}
	return first.Wait().ExitCode(), nil
}

// actAsInit prepares the namespaces, runs the tests as a child, and reaps the orphans that it inherits meanwhile.
func actAsInit() (int, error) {
	if err := mountOwnFileSystems(); err != nil {
		return 0, err
	}
	if err := createBridge(); err != nil {
		return 0, fmt.Errorf("create the bridge: %w", err)
	}
	if err := os.WriteFile(marker, nil, 0o600); err != nil {
		return 0, err
	}
	tests, err := again(initVariable+"=", "TMPDIR="+scratch, "NO_PROXY=*")
	if err != nil {
		return 0, err
	}
	if err := tests.Start(); err != nil {
		return 0, err
	}
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return 0, err
		}
		if pid == tests.Process.Pid {
			return status.ExitStatus(), nil
		}
	}
}

func mountOwnFileSystems() error {
	// This comes first: until then, a mount may propagate to the machine.
	if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make the mounts private: %w", err)
	}
	for path, kind := range map[string]string{"/proc": "proc", scratch: "tmpfs"} {
		if err := syscall.Mount(kind, path, kind, 0, ""); err != nil {
			return fmt.Errorf("mount %s: %w", path, err)
		}
	}
	return nil
}

// again prepares this program to run once more, with further variables.
func again(env ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), os.Stdout, os.Stderr
	return cmd, nil
}
