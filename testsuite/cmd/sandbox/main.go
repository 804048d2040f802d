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

	"stagger.dev/stagger/testsuite/sandbox"
)

const instructions = `The sandbox is up. In another terminal:

  export KUBECONFIG=%s
  kubectl get pods -o wide
  bin/stagger run %s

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
	path := filepath.Join(cluster.Dir, "plan.yaml")
	if err := os.WriteFile(path, []byte(sandbox.SamplePlan), 0o600); err != nil {
		return err
	}
	fmt.Printf(instructions, cluster.Kubeconfig, path)
	<-ctx.Done()
	return nil
}
