// Command sandbox runs a three-zone cluster with a sample job in it, until it is interrupted.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/sandbox"
)

const instructions = `The sandbox is up. In another terminal, from this folder:

  . %s

That shell then has stagger, kubectl and helm, all pointed at the sandbox. Follow docs/tutorial.md, or try:

  kubectl get pods -o wide
  stagger run %s

Pods are simulated, so any image runs. These tags fail: crash, oom, missing, never-ready, bad-config.
Ctrl-C stops the sandbox and removes it.
`

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	cluster, err := sandbox.Start(ctx, sandbox.Options{NodesPerZone: 2})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	if err := cluster.Deploy(ctx, "default", sandbox.SampleJob(6)...); err != nil {
		return err
	}
	cluster.Script("", "", sandbox.Script{
		Start: sandbox.Span{Min: 2 * time.Second, Max: 4 * time.Second},
		Stop:  sandbox.Span{Min: time.Second},
	})
	// The tutorial's pods are quicker, since it replaces them one at a time.
	cluster.Script("shop", "", sandbox.Script{
		Start: sandbox.Span{Min: time.Second, Max: 2 * time.Second},
		Stop:  sandbox.Span{Min: time.Second / 2},
	})
	path := filepath.Join(cluster.Dir, "plan.yaml")
	if err := os.WriteFile(path, []byte(sandbox.SamplePlan), 0o600); err != nil {
		return err
	}
	shellFile, err := writeShell(ctx, cluster)
	if err != nil {
		return err
	}
	defer os.Remove(shellFile)
	fmt.Printf(instructions, sandbox.ShellFile, path)
	<-ctx.Done()
	return nil
}

// writeShell writes the file that people source, and returns its path.
func writeShell(ctx context.Context, cluster *sandbox.Cluster) (string, error) {
	root, err := programs.Checkout()
	if err != nil {
		return "", err
	}
	onPath, err := sandbox.ShellPrograms(ctx)
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox: it runs, but lacks a program that the tutorial needs:", err)
	}
	onPath["stagger"] = filepath.Join(root, "bin", "stagger")
	file := filepath.Join(root, sandbox.ShellFile)
	return file, cluster.WriteShell(file, cluster.Dir, onPath)
}
