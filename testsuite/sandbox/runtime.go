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
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/testsuite/process"
)

const restartDelay = time.Second

// A Runtime runs something real as a pod. It calls SetReady, and returns once the context ends, which is when the
// pod has been deleted and its script's Stop has passed; the pod terminates until then. An earlier return is a crash,
// followed by a restart, unless the pod's restart policy lets it finish.
type Runtime func(ctx context.Context, container *Container) error

// A Container is a Runtime's view of its pod.
type Container struct {
	Pod *corev1.Pod
	// IP is the pod's own loopback address. Port-forward connects to it.
	IP string
	// Log is served as the pod's log.
	Log io.Writer

	changed func()
	cancel  context.CancelFunc
	done    chan struct{}

	mu      sync.Mutex
	current podState
}

// SetReady sets the pod's readiness.
func (c *Container) SetReady(ready bool) {
	c.update(func(s *podState) {
		s.outcome = NeverReady
		if ready {
			s.outcome = Ready
		}
	})
}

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

func (a *agent) launch(ctx context.Context, key string, pod *corev1.Pod, l *life, runtime Runtime) *Container {
	ctx, cancel := context.WithCancel(ctx)
	c := &Container{
		Pod: pod.DeepCopy(), IP: l.ip, Log: l.log,
		changed: func() { a.queue.Add(key) }, cancel: cancel, done: make(chan struct{}),
		current: podState{outcome: NeverReady},
	}
	a.running.Go(func() {
		c.supervise(ctx, runtime)
		close(c.done)
		c.changed()
	})
	return c
}

func (c *Container) supervise(ctx context.Context, runtime Runtime) {
	for {
		err := runtime(ctx, c)
		if ctx.Err() != nil {
			return
		}
		outcome, code := c.ending(err)
		c.update(func(s *podState) { s.outcome, s.exitCode = outcome, code })
		if outcome != CrashLoop {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(restartDelay):
			// The crash loop stays on the pod until the runtime reports its readiness again.
			c.update(func(s *podState) { s.restarts++ })
		}
	}
}

func (c *Container) ending(err error) (Outcome, int32) {
	var code int32
	if err != nil {
		fmt.Fprintln(c.Log, err)
		code = 1
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 {
		code = int32(exit.ExitCode())
	}
	switch policy := c.Pod.Spec.RestartPolicy; {
	case err == nil && policy != corev1.RestartPolicyAlways:
		return Succeed, 0
	case policy == corev1.RestartPolicyNever:
		return Fail, code
	default:
		return CrashLoop, code
	}
}

func (c *Container) update(edit func(*podState)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.current
	if edit(&c.current); c.current != before {
		c.changed()
	}
}

func (c *Container) state(name string) podState {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.current
	state.container = name
	return state
}

// stop and exited take a nil container, which is what a scripted pod has.
func (c *Container) stop() {
	if c != nil {
		c.cancel()
	}
}

func (c *Container) exited() bool {
	if c == nil {
		return true
	}
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}
