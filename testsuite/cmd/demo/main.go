// Command demo rolls the sample job on a sandbox with the real binary, kills it half way, runs it again, and shows the
// referee's verdict.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/term"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	podsPerZone = 4
	ingesters   = "app=ingester"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	binary, err := harness.Binary(ctx)
	if err != nil {
		return err
	}
	say("Starting a Kubernetes control plane with three zones, a StatefulSet in each, and a Deployment in front.")
	cluster, err := sandbox.Start(ctx, sandbox.Options{})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	if err := cluster.Deploy(ctx, "default", sandbox.SampleJob(podsPerZone)...); err != nil {
		return err
	}
	cluster.Script("", "", sandbox.Script{
		Start: sandbox.Span{Min: 1500 * time.Millisecond, Max: 3 * time.Second},
		Stop:  sandbox.Span{Min: 500 * time.Millisecond},
	})
	ref, err := referee.Start(ctx, cluster, "default")
	if err != nil {
		return err
	}
	defer ref.Stop()
	if err := os.WriteFile(filepath.Join(cluster.Dir, "plan.yaml"), []byte(sandbox.SamplePlan), 0o600); err != nil {
		return err
	}
	say("$ cat plan.yaml")
	fmt.Print(sandbox.SamplePlan)

	stagger := func() *exec.Cmd {
		say("$ stagger run plan.yaml")
		cmd := exec.CommandContext(ctx, binary, "run", "plan.yaml")
		cmd.Dir, cmd.Stdout, cmd.Stderr = cluster.Dir, os.Stdout, os.Stderr
		cmd.Env = harness.Environment(cluster.Dir, cluster.Kubeconfig)
		for _, name := range []string{"TERM", "COLORTERM", "NO_COLOR"} {
			cmd.Env = append(cmd.Env, name+"="+os.Getenv(name))
		}
		return cmd
	}
	if err := killHalfWay(ctx, stagger(), ref); err != nil {
		return err
	}
	say("Killed with kill -9, half way: the command, its worker and its Temporal server. Running it again.")
	if err := stagger().Run(); err != nil {
		return fmt.Errorf("stagger run: %w", err)
	}
	return showVerdict(ctx, ref)
}

func killHalfWay(ctx context.Context, cmd *exec.Cmd, ref *referee.Referee) error {
	// A killed program can't put the terminal back as it found it.
	if state, err := term.GetState(int(os.Stdout.Fd())); err == nil {
		defer func() {
			_ = term.Restore(int(os.Stdout.Fd()), state)
			fmt.Print("\x1b[?25h\n")
		}()
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	go func() { cancel(errors.Join(errors.New("stagger ended early"), cmd.Wait())) }()
	err := sandbox.Until(ctx, func(ctx context.Context) error {
		timeline, err := ref.Timeline(ctx)
		if err == nil && len(timeline.Disrupted(ingesters)) < 3*podsPerZone/2+1 {
			return errors.New("the rollout is not half way yet")
		}
		return err
	})
	_ = cmd.Process.Kill()
	<-ctx.Done()
	if err != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	return nil
}

func showVerdict(ctx context.Context, ref *referee.Referee) error {
	timeline, err := ref.Timeline(ctx)
	if err != nil {
		return err
	}
	verdict := timeline.Judge(referee.OneZoneAtATime(ingesters), referee.AtMostDown(ingesters, 2),
		referee.ReplacedOnce(ingesters), referee.InOrder(ingesters, "app=api"), referee.NoLitter("sample"))
	say("The referee watched the API server throughout. Its verdict:")
	fmt.Println(verdict)
	if !verdict.Passed() {
		return errors.New("a promise was broken")
	}
	return nil
}

func say(text string) { fmt.Printf("\n%s\n", text) }
