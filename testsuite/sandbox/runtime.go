package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/testsuite/process"
)

// A Runtime runs something real as a pod. It calls SetReady, and returns once the context ends, which is when the
// pod has been deleted and its script's Stop has passed; the pod terminates until then. An earlier return is a crash,
// followed by a restart, unless the pod's restart policy lets it finish.
type Runtime func(ctx context.Context, container *Container) error

// A Container is a Runtime's view of its pod, for one run.
type Container struct {
	Pod *corev1.Pod
	// IP is the pod's own loopback address. Port-forward connects to it.
	IP string
	// Log is served as the pod's log.
	Log io.Writer

	exec    *atomic.Pointer[Exec]
	changed func()
	cancel  context.CancelFunc

	mu      sync.Mutex
	current processState
}

// A processState is how one run of a Runtime stands. The zero value stands for none.
type processState struct {
	alive, ready, exited bool
	code                 int32
}

// SetReady sets the pod's readiness.
func (c *Container) SetReady(ready bool) { c.update(func(s *processState) { s.ready = ready }) }

// Address returns the pod's IP with a port.
func (c *Container) Address(port int) string { return net.JoinHostPort(c.IP, strconv.Itoa(port)) }

// ServeHTTP runs each pod as an HTTP server inside this process.
func ServeHTTP(port int, handler func(*Container) http.Handler) Runtime {
	return func(ctx context.Context, c *Container) error {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Address(port))
		if err != nil {
			return err
		}
		server := &http.Server{Handler: handler(c), ReadHeaderTimeout: time.Minute}
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		c.SetReady(true)
		return server.Serve(listener)
	}
}

// RunCommand runs a local process from a Runtime. The pod is Ready while the probe succeeds. When the context ends
// the process gets SIGTERM, and SIGKILL after the pod's grace period.
func (c *Container) RunCommand(ctx context.Context, cmd *exec.Cmd, probe func(context.Context) error) error {
	cmd.Stdout, cmd.Stderr = c.Log, c.Log
	child, err := process.Start(cmd)
	if err != nil {
		return err
	}
	for {
		c.SetReady(probe(ctx) == nil)
		select {
		case <-ctx.Done():
			child.Stop(time.Duration(*c.Pod.Spec.TerminationGracePeriodSeconds) * time.Second)
			return nil
		case <-child.Done():
			if state := child.Wait(); !state.Success() {
				return &exec.ExitError{ProcessState: state}
			}
			return nil
		case <-time.After(250 * time.Millisecond):
		}
	}
}

func (a *agent) launch(ctx context.Context, key string, pod *corev1.Pod, l *life) *Container {
	ctx, cancel := context.WithCancel(ctx)
	c := &Container{
		Pod: pod.DeepCopy(), IP: l.ip, Log: l.log, exec: &l.exec,
		changed: func() { a.queue.Add(key) }, cancel: cancel, current: processState{alive: true},
	}
	runtime := l.script.Runtime
	a.running.Go(func() {
		err := runtime(ctx, c)
		if err != nil && ctx.Err() == nil {
			fmt.Fprintln(l.log, err)
		}
		c.update(func(s *processState) { *s = processState{exited: true, code: exitCode(err)} })
	})
	return c
}

func exitCode(err error) int32 {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 {
		return int32(exit.ExitCode())
	}
	if err != nil {
		return 1
	}
	return 0
}

func (c *Container) update(edit func(*processState)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.current
	if edit(&c.current); c.current != before {
		c.changed()
	}
}

// state and stop take a nil container, which is what a scripted pod has.
func (c *Container) state() processState {
	if c == nil {
		return processState{}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current
}

func (c *Container) stop() {
	if c != nil {
		c.cancel()
	}
}
