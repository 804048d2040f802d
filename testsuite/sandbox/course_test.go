package sandbox_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"stagger.dev/stagger/testsuite/sandbox"
)

// A course follows the states of the one pod of a scene.
type course struct {
	scene
	changes watch.Interface
	last    string
}

func (s scene) follow(script sandbox.Script, options ...sandbox.Option) *course {
	s.t.Helper()
	s.Script(s.ns, "", script)
	changes, err := s.Client.CoreV1().Pods(s.ns).Watch(s.t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	require.NoError(s.t, err)
	s.t.Cleanup(changes.Stop)
	require.NoError(s.t, s.Create(s.t.Context(), s.ns, sandbox.Pod("p", options...)))
	c := &course{scene: s, changes: changes}
	c.goesThrough("ContainerCreating 0")
	return c
}

func (c *course) goesThrough(states ...string) {
	c.t.Helper()
	for _, want := range states {
		for before := c.last; c.last == before; {
			select {
			case change := <-c.changes.ResultChan():
				require.IsType(c.t, &corev1.Pod{}, change.Object)
				c.last = describe(change.Object.(*corev1.Pod))
			case <-time.After(sandbox.Patience):
				c.t.Fatalf("the pod stays at %q, and does not go on to %q", c.last, want)
			}
		}
		require.Equal(c.t, want, c.last)
	}
}

// describe gives the state of a pod's container, and its restarts.
func describe(pod *corev1.Pod) string {
	if len(pod.Status.ContainerStatuses) == 0 {
		return ""
	}
	status, state := pod.Status.ContainerStatuses[0], "running"
	switch {
	case status.State.Waiting != nil:
		state = status.State.Waiting.Reason
	case status.State.Terminated != nil:
		state = status.State.Terminated.Reason
	case sandbox.IsReady(pod):
		state = "ready"
	}
	return fmt.Sprint(state, " ", status.RestartCount)
}

func probed() sandbox.Option {
	return sandbox.Template(func(template *corev1.PodTemplateSpec) {
		template.Spec.Containers[0].ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"true"}}}}
	})
}

func TestAWarmUpRestartsAndThenRuns(t *testing.T) {
	newScene(t).follow(sandbox.Script{WarmUpExits: 3}).
		goesThrough("Error 0", "Error 1", "CrashLoopBackOff 1", "Error 2", "CrashLoopBackOff 2", "ready 3")
}

func TestALateCrashIsReadyFirstAndThenLoopsPastItsFourthRestart(t *testing.T) {
	newScene(t).follow(sandbox.Script{CrashAfter: time.Millisecond}).goesThrough("ready 0", "Error 0", "Error 1", "CrashLoopBackOff 1",
		"Error 2", "CrashLoopBackOff 2", "Error 3", "CrashLoopBackOff 3", "Error 4", "CrashLoopBackOff 4", "Error 5")
}

func TestWithNoProbeACrashingPodIsReadyAfterEachRestart(t *testing.T) {
	newScene(t).follow(sandbox.Script{Outcome: sandbox.CrashLoop, RunsFor: time.Millisecond}).
		goesThrough("ready 0", "Error 0", "ready 1", "Error 1", "CrashLoopBackOff 1", "ready 2")
}

func TestWithAProbeACrashingPodIsNeverReady(t *testing.T) {
	newScene(t).follow(sandbox.Script{Outcome: sandbox.CrashLoop, RunsFor: time.Millisecond}, probed()).
		goesThrough("running 0", "Error 0", "running 1", "Error 1", "CrashLoopBackOff 1", "running 2")
}

func TestMendingAPodCutsItsBackOffShort(t *testing.T) {
	c := newScene(t).follow(sandbox.Script{Outcome: sandbox.CrashLoop, BackOff: time.Hour})
	c.goesThrough("Error 0", "Error 1", "CrashLoopBackOff 1")
	require.NoError(t, c.SetOutcome(t.Context(), c.ns, "p", sandbox.Ready))
	c.goesThrough("ready 2")
}

func TestABlipRestartsNothing(t *testing.T) {
	c := newScene(t).follow(sandbox.Script{})
	c.goesThrough("ready 0")
	require.NoError(t, c.Blip(t.Context(), c.ns, "p", time.Millisecond))
	c.goesThrough("running 0", "ready 0")
}
