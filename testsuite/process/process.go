// Package process runs the child processes of tests, and reserves ports and addresses for them.
//
// Begin with [Start] and [ReservePort].
package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// A Process is a running child. On Linux it dies with its parent, however that ends.
type Process struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// Start starts cmd in a process group of its own, so that Ctrl-C reaches only the parent, which cleans up in order.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	dieWithParent(cmd.SysProcAttr)
	// A grandchild that inherited the output pipes must not keep Wait from returning.
	cmd.WaitDelay = 5 * time.Second
	started := make(chan error)
	go func() {
		// The parent-death signal fires when the starting thread ends, so that thread has to outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", cmd.Path, err)
	}
	return p, nil
}

// StartLogged is Start with the child's output appended to a file.
func StartLogged(cmd *exec.Cmd, log string) (*Process, error) {
	file, err := os.OpenFile(log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	cmd.Stdout, cmd.Stderr = file, file
	p, err := Start(cmd)
	if err != nil {
		return nil, err
	}
	p.log = log
	return p, nil
}

// PID returns the child's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once the child has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the child to exit. The state's exit code is -1 if a signal ended it.
func (p *Process) Wait() *os.ProcessState {
	<-p.done
	return p.cmd.ProcessState
}

// Signal sends a signal, unless the child has exited.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill is kill -9. It returns once the child is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Stop sends SIGTERM, and kills the child if it outlasts the grace period.
func (p *Process) Stop(grace time.Duration) {
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(grace):
		p.Kill()
	}
}

// WaitReady repeats probe until it succeeds. It fails at once, with the end of the log, if the child exits.
func (p *Process) WaitReady(ctx context.Context, probe func(context.Context) error) error {
	name := filepath.Base(p.cmd.Path)
	for {
		err := probe(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return fmt.Errorf("%s ended before it was ready (%s)\n%s", name, p.cmd.ProcessState, p.logTail())
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w\n%s", name, errors.Join(ctx.Err(), err), p.logTail())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (p *Process) logTail() string {
	text, _ := os.ReadFile(p.log)
	lines := strings.Split(string(text), "\n")
	return strings.Join(lines[max(0, len(lines)-20):], "\n")
}

// Thrifty is the environment in which a Go server costs a crowded machine the least CPU time: it collects garbage seldom, and
// has no second thread to spin.
func Thrifty() []string { return []string{"GOGC=300", "GOMAXPROCS=1"} }
