package action

import (
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// runCommand starts the action's command for a node. It claims the node by compare-and-swap first, so that of all
// attempts, living or dead, one runs the command. The command outlives the call, and the worker too: one that is cut
// off may leave a node half upgraded.
func (a Action) runCommand(ctx context.Context, node *corev1.Node, idOf MemberID) error {
	output, err := a.outputFile()
	if err != nil {
		return err
	}
	claim := run{Member: idOf(node), Boot: node.Status.NodeInfo.BootID, At: time.Now()}
	claimed, err := claim.take(ctx, a.scope, node, idOf)
	if !claimed {
		output.Close()
		return err
	}
	command := exec.Command(a.Command[0], a.Command[1:]...)
	command.Stdout, command.Stderr = output, output
	command.SysProcAttr = detached()
	command.Env = os.Environ()
	for _, variable := range a.environment(node) {
		command.Env = append(command.Env, variable.Name+"="+variable.Value)
	}
	startErr := command.Start()

	// Nobody waits for this group. After a panic in it the run has no exit code, as if its worker had died.
	var background contain.Group
	background.Go(func() error {
		defer output.Close()
		code, said := awaitExit(command, startErr, output)
		claim.Exit, claim.Said = &code, said
		claim.report(context.WithoutCancel(ctx), a.scope, node)
		return nil
	})
	return nil
}

// awaitExit returns a command's exit code and, if it failed, the last thing that it said.
func awaitExit(command *exec.Cmd, startErr error, output *os.File) (code int, said string) {
	const cannotRun = 127
	if startErr != nil {
		return cannotRun, startErr.Error()
	}
	if err := command.Wait(); err != nil {
		return command.ProcessState.ExitCode(), lastLine(output)
	}
	return 0, ""
}

// outputFile returns a file with no name, for a command's output. A pipe would break with the worker, and take the
// command with it.
func (a Action) outputFile() (*os.File, error) {
	output, err := os.CreateTemp("", "stagger-node-action-")
	if err != nil {
		return nil, rollout.Fail("node action "+a.Name, "has nowhere to write its output: %v; set TMPDIR for the worker", err)
	}
	_ = os.Remove(output.Name())
	return output, nil
}

// take claims the node, and reports whether this attempt has the claim. After a lost response it looks, since nobody
// else would ever run a command that it has claimed.
func (r run) take(ctx context.Context, scope pool.Scope, node *corev1.Node, idOf MemberID) (bool, error) {
	claimed, err := pool.EditNode(ctx, scope.Cluster, node, func(live *corev1.Node) {
		if r.mayClaim(live, idOf) {
			r.store(live)
		}
	})
	if err == nil {
		return claimed, nil
	}
	live, readErr := scope.Cluster.Typed.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
	if readErr == nil && r.isOn(live) {
		return true, nil
	}
	return false, err
}

// report stores how the command ended. It is best effort: the node itself shows whether the action has worked.
func (r run) report(ctx context.Context, scope pool.Scope, node *corev1.Node) {
	_, _ = pool.EditNode(ctx, scope.Cluster, node, func(live *corev1.Node) {
		if r.isOn(live) {
			r.store(live)
		}
	})
}

// lastLine returns the end of a command's output, fit for a report.
func lastLine(output *os.File) string {
	const window, limit = 4096, 200
	size, _ := output.Seek(0, io.SeekEnd)
	tail, _ := io.ReadAll(io.NewSectionReader(output, max(0, size-window), window))
	text := strings.TrimSpace(string(tail))
	if text == "" {
		return "no output"
	}
	return rollout.Clip(rollout.Plain(text[strings.LastIndexByte(text, '\n')+1:]), limit)
}
