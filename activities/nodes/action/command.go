package action

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/rollout"
)

// cannotRun is the exit code of a command that could not be started, as in a shell.
const cannotRun = 127

// runCommand starts the action's command for a node. It claims the node by compare-and-swap first, so that of all
// attempts, living or dead, one runs the command. The command outlives the call, and the worker's process too: one that is
// cut off may leave a node half upgraded.
func (a Action) runCommand(ctx context.Context, node *corev1.Node, idOf MemberID) error {
	s := a.supervisor
	if err := s.enter(); err != nil {
		return err
	}
	t, err := a.claim(ctx, node, idOf)
	if t == nil {
		s.leave()
		return err
	}
	command := exec.Command(a.Command[0], a.Command[1:]...)
	command.SysProcAttr = detached()
	command.Env = os.Environ()
	for _, variable := range a.environment(node) {
		command.Env = append(command.Env, variable.Name+"="+variable.Value)
	}
	output, startErr := begin(command, t)

	// The supervisor waits for leave, and not for this group. After a panic in it the run has no exit code, as if its worker had died.
	var background contain.Group
	background.Go(func() error {
		defer s.leave()
		code, said := cannotRun, ""
		if startErr == nil {
			code, said = s.awaitExit(command, output, t)
		} else {
			said = startErr.Error()
		}
		t.Run.Exit, t.Run.Said = &code, said
		// The file matters only if the node can't be told now.
		_ = t.save()
		s.settle(context.Background(), t, time.Now())
		return nil
	})
	return nil
}

// claim returns a ticket if this attempt has got the node, and may start the command.
func (a Action) claim(ctx context.Context, node *corev1.Node, idOf MemberID) (*ticket, error) {
	s, cluster := a.supervisor, a.scope.Request.Cluster
	attempt := run{Member: idOf(node), Boot: node.Status.NodeInfo.BootID, At: time.Now(), Worker: s.hostname}
	t := &ticket{Cluster: cluster, Node: node.Name, NodeUID: node.UID, Run: attempt}
	if err := t.create(s.folder); err != nil {
		return nil, a.noFolder(err)
	}
	claimed, err := s.editNode(ctx, cluster, node, func(live *corev1.Node) {
		if attempt.mayClaim(live, idOf) {
			attempt.store(live)
		}
	})
	// A worker that was frozen meanwhile may have been taken for lost, and its command given to another.
	if err == nil && time.Since(attempt.At.Round(0)) > longestSilence/2 {
		err = fmt.Errorf("the claim on node %s took too long to be relied on", node.Name)
	}
	// The claim may be stored although its answer was lost, or came when this attempt was over. A sweep withdraws it.
	if err = cmp.Or(err, ctx.Err()); err != nil {
		t.putDown()
		return nil, err
	}
	if !claimed {
		t.discard()
		return nil, nil
	}
	return t, nil
}

// checkFolder tries whether a ticket can be written.
func (a Action) checkFolder() error {
	trial := &ticket{}
	if err := trial.create(a.supervisor.folder); err != nil {
		return a.noFolder(err)
	}
	trial.discard()
	return nil
}

func (a Action) noFolder(err error) error {
	return rollout.Fail("node action "+a.Name, "has nowhere to write its output: %v; set TMPDIR for the worker", err)
}

// begin starts a command, right after it has written on the ticket that it does. It returns the command's output.
func begin(command *exec.Cmd, t *ticket) (*os.File, error) {
	t.Begun = true
	output, err := t.createOutput()
	if err != nil {
		return nil, err
	}
	// The third copy keeps the lock for a script that redirects its own output.
	command.Stdout, command.Stderr, command.ExtraFiles = output, output, []*os.File{output}
	if err = t.save(); err == nil {
		err = command.Start()
	}
	if err != nil {
		output.Close()
		return nil, err
	}
	return output, nil
}

// awaitExit vouches for a command until it ends. It returns the exit code and, after a failure, the last thing that it said.
func (s *Supervisor) awaitExit(command *exec.Cmd, output *os.File, t *ticket) (code int, said string) {
	defer output.Close()
	running, ended := context.WithCancel(context.Background())
	var vouching contain.Group
	vouching.Go(func() error {
		for {
			select {
			case <-running.Done():
				return nil
			case now := <-time.After(vouchEvery):
				s.vouch(running, t, now)
			}
		}
	})
	err := command.Wait()
	ended()
	_ = vouching.Wait()
	if err != nil {
		return command.ProcessState.ExitCode(), lastLine(output)
	}
	return 0, ""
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
