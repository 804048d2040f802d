package sandbox

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ScriptAnnotation on a pod names its script, in place of its images.
const ScriptAnnotation = "sandbox.test/script"

// An Outcome is what becomes of a pod once it has started. Each is also an image tag that needs no script:
// a pod of "app:crash" crash-loops.
type Outcome string

// The outcomes. With none, a pod becomes Ready, or succeeds if its restart policy is not Always.
const (
	Ready         Outcome = "ready"
	NeverReady    Outcome = "never-ready"
	CrashLoop     Outcome = "crash"
	OutOfMemory   Outcome = "oom"
	ImageNotFound Outcome = "missing"
	ConfigError   Outcome = "bad-config"
	Succeed       Outcome = "succeed"
	Fail          Outcome = "fail"
)

// A Span is a range of durations. With no Max it is exactly Min.
type Span struct{ Min, Max time.Duration }

// A Script says how pods behave. With the zero value they start and stop at once.
type Script struct {
	Start, Stop Span
	Outcome     Outcome
	// ExitCode is that of CrashLoop and Fail. The default is 1.
	ExitCode int32
	// WarmUpExits is how often the container exits and is restarted before it goes on to its outcome.
	WarmUpExits int32
	// CrashAfter makes the pod Ready for so long, and then crash-loop, or meet its Outcome if that is another exit.
	CrashAfter time.Duration
	// RunsFor is how long the container runs before each exit. With no readiness probe the pod is Ready meanwhile. By
	// default it exits before the kubelet has seen it running.
	RunsFor time.Duration
	// BackOff is the wait before the second restart, which doubles with each further one. A kubelet's is 10 s. The
	// default is 50 ms, so the fourth restart comes after 350 ms; with a Runtime it is 1 s.
	BackOff time.Duration
	// UnreadyWhileTerminating fails the readiness probe once the pod is deleted. Otherwise it is Ready until it has stopped.
	UnreadyWhileTerminating bool
	// HoldStart keeps a pod in ContainerCreating, and HoldStop keeps it terminating, until Release or ReleaseAll.
	HoldStart, HoldStop bool
	// Log is what the pod's containers have logged.
	Log string
	// Runtime runs something real as the pod. It then decides readiness and crashes in place of Outcome.
	Runtime Runtime
}

type scriptKey struct{ namespace, name string }

// Script sets the script of the pods that run an image, or whose ScriptAnnotation has that value. An empty image or
// namespace stands for all that have no script of their own. Pods that have already started keep their outcome, but
// stop as the new script says.
func (c *Cluster) Script(namespace, image string, script Script) {
	c.agent.change(namespace, func() { c.agent.scripts[scriptKey{namespace, image}] = script })
}

// ReleaseAll lifts the holds of a namespace's scripts, for present and future pods.
func (c *Cluster) ReleaseAll(namespace string) {
	c.agent.change(namespace, func() {
		for key, script := range c.agent.scripts {
			if key.namespace == namespace {
				script.HoldStart, script.HoldStop = false, false
				c.agent.scripts[key] = script
			}
		}
	})
}

// Release lets one pod stop if it is terminating, and otherwise start.
func (c *Cluster) Release(ctx context.Context, namespace, name string) error {
	return c.direct(ctx, namespace, name, func(pod *corev1.Pod, d *directions) {
		d.mayStart = d.mayStart || pod.DeletionTimestamp == nil
		d.mayStop = d.mayStop || pod.DeletionTimestamp != nil
	})
}

// SetOutcome breaks or mends one running pod, and the empty outcome gives it back to its script. A pod that is mended
// keeps its count of restarts. Its replacement follows the script again.
func (c *Cluster) SetOutcome(ctx context.Context, namespace, name string, outcome Outcome) error {
	return c.direct(ctx, namespace, name, func(_ *corev1.Pod, d *directions) { d.outcome = outcome })
}

// Blip makes a running pod fail its readiness probe, with no restart. It returns once the pod has been shown as not
// Ready for the duration, or has gone; the probe passes again from then on.
func (c *Cluster) Blip(ctx context.Context, namespace, name string, duration time.Duration) error {
	var uid types.UID
	if err := c.direct(ctx, namespace, name, func(pod *corev1.Pod, d *directions) { uid, d.blips = pod.UID, d.blips+1 }); err != nil {
		return err
	}
	defer c.agent.change(namespace, func() {
		if d, ok := c.agent.directions[uid]; ok {
			d.blips--
			c.agent.directions[uid] = d
		}
	})
	if _, err := c.WaitPods(ctx, namespace, "", 0, IsReady, func(pod *corev1.Pod) bool { return pod.UID == uid }); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

// ScriptedTimes returns how long a pod takes to start and to stop. They depend on its script, its name and the seed.
func (c *Cluster) ScriptedTimes(pod *corev1.Pod) (start, stop time.Duration) {
	script := c.agent.orders(pod).script
	return script.Start.draw(c.options.Seed, "start "+pod.Name), script.Stop.draw(c.options.Seed, "stop "+pod.Name)
}

// direct reads the pod from the API server, since the agent may not have seen it yet.
func (c *Cluster) direct(ctx context.Context, namespace, name string, edit func(*corev1.Pod, *directions)) error {
	pod, err := c.Client.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("find pod %s/%s: %w", namespace, name, err)
	}
	c.agent.change(namespace, func() {
		d := c.agent.directions[pod.UID]
		edit(pod, &d)
		c.agent.directions[pod.UID] = d
	})
	return nil
}

func (s Span) draw(seed uint64, key string) time.Duration {
	if s.Max <= s.Min {
		return s.Min
	}
	hash := fnv.New64a()
	hash.Write([]byte(key))
	return s.Min + time.Duration(rand.New(rand.NewPCG(seed, hash.Sum64())).Int64N(int64(s.Max-s.Min)))
}

// chooseScript returns the pod's script and the container that it is about.
func chooseScript(scripts map[scriptKey]Script, pod *corev1.Pod) (Script, string) {
	find := func(name string) (Script, bool) {
		if script, ok := scripts[scriptKey{pod.Namespace, name}]; ok {
			return script, true
		}
		script, ok := scripts[scriptKey{"", name}]
		return script, ok
	}
	first := pod.Spec.Containers[0].Name
	if name := pod.Annotations[ScriptAnnotation]; name != "" {
		if script, ok := find(name); ok {
			return script, first
		}
	}
	for _, container := range pod.Spec.Containers {
		if script, ok := find(container.Image); ok {
			return script, container.Name
		}
	}
	script, _ := find("")
	for _, container := range pod.Spec.Containers {
		for _, outcome := range []Outcome{Ready, NeverReady, CrashLoop, OutOfMemory, ImageNotFound, ConfigError, Succeed, Fail} {
			if strings.HasSuffix(container.Image, ":"+string(outcome)) {
				script.Outcome, script.Runtime = outcome, nil
				return script, container.Name
			}
		}
	}
	return script, first
}
