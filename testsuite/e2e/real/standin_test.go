//go:build realnodes && linux

package real_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/testsuite/realnodes"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// The nodes of a comparison. Each scenario has a pod on both, named after the scenario and the node.
const realNode, simulatedNode = "real", "simulated"

// A scenario is one behaviour, as a program for a real kubelet and as a script for the simulated one.
type scenario struct {
	name string
	// image is left out of the registry if it has no script.
	image  realnodes.Image
	script sandbox.Script
	edits  []func(*corev1.PodTemplateSpec)
	// until is part of the state at which the comparison ends, or at which the pod is deleted.
	until   string
	deleted bool
	// chance is part of the states that the real kubelet reports only if it happens to look at that instant.
	chance string
}

func noRestart(template *corev1.PodTemplateSpec) {
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
}

func withoutItsSecret(template *corev1.PodTemplateSpec) {
	secret := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "app-config"}}
	template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: secret}}
}

func withInitContainer(template *corev1.PodTemplateSpec) {
	template.Spec.InitContainers = []corev1.Container{{Name: "init", Image: template.Spec.Containers[0].Image, Command: []string{"sleep", "45"}}}
}

func scenarios() []scenario {
	type edits = []func(*corev1.PodTemplateSpec)
	shell := func(script string) realnodes.Image { return realnodes.Image{Script: script} }
	const moment = 100 * time.Millisecond
	flapping := sandbox.Script{Outcome: sandbox.CrashLoop, ExitCode: 3, RunsFor: moment}
	draining := server("test ! -e /tmp/stopping")
	draining.Script = "httpd -p 8080 -h /www; trap 'touch /tmp/stopping; sleep 15; exit 143' TERM; sleep 999999 & wait"
	return []scenario{
		{name: "plain", image: shell(realnodes.Idle), until: "Ready"},
		{name: "probed", image: server("true"), edits: edits{probed}, until: "Ready"},
		{name: "init", image: shell(realnodes.Idle), edits: edits{withInitContainer}, until: "Ready"},
		{name: "unready", image: server("false"), script: sandbox.Script{Outcome: sandbox.NeverReady}, edits: edits{probed}, until: "running"},
		{name: "missing", script: sandbox.Script{Outcome: sandbox.ImageNotFound}, until: "ImagePullBackOff"},
		{
			name: "config", image: shell(realnodes.Idle), script: sandbox.Script{Outcome: sandbox.ConfigError},
			edits: edits{withoutItsSecret}, until: "CreateContainerConfigError",
		},
		{name: "crash", image: shell("exit 1"), script: sandbox.Script{Outcome: sandbox.CrashLoop}, until: "restarts=3", chance: "running"},
		{name: "flap", image: shell("sleep 5; exit 3"), script: flapping, until: "restarts=3"},
		{name: "flap-probed", image: shell("sleep 5; exit 3"), script: flapping, edits: edits{probed}, until: "restarts=3"},
		{
			name: "warm-up", image: shell("echo >> /scratch/runs; test $(wc -l < /scratch/runs) = 3 || { sleep 5; exit 1; }; " + realnodes.Idle),
			script: sandbox.Script{WarmUpExits: 2, RunsFor: moment}, until: "restarts=2",
		},
		{name: "succeed", image: shell("sleep 45"), script: sandbox.Script{RunsFor: moment}, edits: edits{noRestart}, until: "Succeeded"},
		{
			name: "fail", image: shell("sleep 45; exit 1"), script: sandbox.Script{Outcome: sandbox.Fail, RunsFor: moment},
			edits: edits{noRestart}, until: "Failed",
		},
		{
			name: "fail-at-once", image: shell("exit 1"), script: sandbox.Script{Outcome: sandbox.Fail},
			edits: edits{noRestart}, until: "Failed", chance: "Running",
		},
		{name: "stop", image: server("true"), edits: edits{probed}, until: "Ready", deleted: true},
		{
			name: "stop-unready", image: draining, edits: edits{probed}, until: "Ready", deleted: true,
			script: sandbox.Script{Stop: sandbox.Span{Min: moment}, UnreadyWhileTerminating: true},
		},
		{
			name: "stop-unstarted", image: shell(realnodes.Idle), script: sandbox.Script{Outcome: sandbox.ConfigError},
			edits: edits{withoutItsSecret}, until: "CreateContainerConfigError", deleted: true,
		},
	}
}

// A comparison runs pods on a real and a simulated node side by side.
type comparison struct {
	t         *testing.T
	cluster   *realnodes.Cluster
	namespace string
	ref       *referee.Referee
	gate      gate
	// seen has the states of all pods, by node.
	seen map[string][]string
}

// TestTheSimulatedKubeletGoesThroughTheStatesOfTheRealOne holds the stand-in to its original both ways. A real kubelet may
// skip a short state, so each real course must be part of the simulated one, in order. And every kind of state that the
// stand-in shows must have been seen on some real pod.
func TestTheSimulatedKubeletGoesThroughTheStatesOfTheRealOne(t *testing.T) {
	t.Parallel()
	cluster := realnodes.New(t, sandbox.Options{NoNodes: true})
	node, err := cluster.AddRealNode(t.Context(), realNode, nil)
	require.NoError(t, err)
	require.NoError(t, cluster.AddNode(t.Context(), sandbox.Node{Name: simulatedNode}))
	c := &comparison{t: t, cluster: cluster, namespace: cluster.Namespace(t), gate: newGate(t), seen: map[string][]string{}}
	c.ref = referee.Watch(t, cluster.Cluster, c.namespace)

	all := scenarios()
	for _, s := range all {
		c.create(s)
		c.awaitPull(s)
	}
	for _, s := range all {
		c.compare(s, 0)
		if s.deleted {
			deletion := c.ref.Mark(t)
			c.delete(s)
			c.compare(scenario{name: s.name, until: "gone"}, deletion)
		}
	}

	restart, release := c.ref.Mark(t), c.gate.stall()
	require.NoError(t, node.RestartKubelet(t.Context()))
	cluster.RestartKubelet(simulatedNode)
	c.compare(scenario{name: "probed", until: "ready=false"}, restart)
	release()
	c.compare(scenario{name: "probed", until: "Ready"}, restart)
	// The real kubelet may replace its mistaken Ready before it has reported it.
	mistaken := c.course(scenario{name: "unready", until: "ready=false"}, simulatedNode, restart)
	require.Subset(t, mistaken, changes(c.ref.Seen(t), "unready-"+realNode, restart))

	reboot := c.ref.Mark(t)
	require.NoError(t, node.Reboot(t.Context()))
	require.NoError(t, cluster.RebootNode(t.Context(), simulatedNode))
	c.compare(scenario{name: "plain", until: "Ready"}, reboot)
	c.compare(scenario{name: "probed", until: "Ready"}, reboot)

	genuine := kinds(c.seen[realNode])
	invented := slices.DeleteFunc(kinds(c.seen[simulatedNode]), func(kind string) bool { return slices.Contains(genuine, kind) })
	require.Empty(t, invented, "the stand-in shows states that the real kubelet does not")
}

func (c *comparison) create(s scenario) {
	image := "app:" + s.name
	if s.image.Script != "" {
		require.NoError(c.t, c.cluster.Push(c.t.Context(), image, s.image))
	}
	c.cluster.Script(c.namespace, image, s.script)
	options := []sandbox.Option{sandbox.Image(image), scratchVolume(), sandbox.Template(c.gate.mount)}
	for _, edit := range s.edits {
		options = append(options, sandbox.Template(edit))
	}
	for _, node := range []string{realNode, simulatedNode} {
		pod := sandbox.Pod(s.name+"-"+node, options...)
		pod.Spec.NodeName = node
		require.NoError(c.t, c.cluster.Create(c.t.Context(), c.namespace, pod))
	}
}

// awaitPull waits until the real kubelet has tried to pull a scenario's image. A kubelet refuses pulls that come in a burst of more
// than ten, and the stand-in has no such limit.
func (c *comparison) awaitPull(s scenario) {
	isPastPull := func(status corev1.ContainerStatus) bool {
		waiting := status.State.Waiting
		return waiting == nil || !slices.Contains([]string{"ContainerCreating", "PodInitializing"}, waiting.Reason)
	}
	require.NoError(c.t, sandbox.Until(c.t.Context(), func(ctx context.Context) error {
		pod, err := c.cluster.Client.CoreV1().Pods(c.namespace).Get(ctx, s.name+"-"+realNode, metav1.GetOptions{})
		if err == nil && !slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), isPastPull) {
			return fmt.Errorf("the image of %s has not been pulled", s.name)
		}
		return err
	}))
}

func (c *comparison) delete(s scenario) {
	for _, node := range []string{realNode, simulatedNode} {
		require.NoError(c.t, c.cluster.Client.CoreV1().Pods(c.namespace).Delete(c.t.Context(), s.name+"-"+node, metav1.DeleteOptions{}))
	}
}

func (c *comparison) compare(s scenario, since referee.Moment) {
	original, standIn := c.course(s, realNode, since), c.course(s, simulatedNode, since)
	// The stand-in is the faster one, so it has got at least as far.
	original = original[:1+slices.IndexFunc(original, s.endsAt)]
	both := fmt.Sprintf("real:\n  %s\nsimulated:\n  %s", strings.Join(original, "\n  "), strings.Join(standIn, "\n  "))
	c.seen[realNode], c.seen[simulatedNode] = append(c.seen[realNode], original...), append(c.seen[simulatedNode], standIn...)
	for _, state := range original {
		i := slices.Index(standIn, state)
		if i < 0 {
			c.t.Errorf("the stand-in of %s does not go on to %q\n%s", s.name, state, both)
			return
		}
		standIn = standIn[i+1:]
	}
}

func (s scenario) endsAt(state string) bool { return strings.Contains(state, s.until) }

// course waits for a pod to reach the scenario's last state, and returns the changes of its state since a moment.
func (c *comparison) course(s scenario, node string, since referee.Moment) (states []string) {
	require.NoError(c.t, sandbox.Until(c.t.Context(), func(ctx context.Context) error {
		timeline, err := c.ref.Timeline(ctx)
		states = slices.DeleteFunc(changes(timeline, s.name+"-"+node, since), func(state string) bool {
			return s.chance != "" && strings.Contains(state, s.chance)
		})
		if err == nil && !slices.ContainsFunc(states, s.endsAt) {
			return fmt.Errorf("%s on the %s node has not got to %q: %q", s.name, node, s.until, states)
		}
		return err
	}))
	return states
}

func changes(timeline referee.Timeline, name string, since referee.Moment) (states []string) {
	last := ""
	for _, event := range timeline {
		pod, isPod := event.Object.(*corev1.Pod)
		if !isPod || pod.Name != name {
			continue
		}
		state := describe(pod, event.Deleted)
		if state != last && event.Moment > since {
			states = append(states, state)
		}
		last = state
	}
	return states
}

// describe gives what Stagger may read of a pod, less its times and its name.
func describe(pod *corev1.Pod, deleted bool) string {
	if deleted {
		return "gone"
	}
	words := []string{string(pod.Status.Phase)}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			words = append(words, "Ready")
		}
	}
	if sandbox.IsTerminating(pod) {
		words = append(words, "terminating")
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		words = append(words, fmt.Sprintf("[%s %s ready=%t restarts=%d last=%s]",
			status.Name, describeState(status.State), status.Ready, status.RestartCount, describeState(status.LastTerminationState)))
	}
	return strings.NewReplacer(pod.Name, "NAME", string(pod.UID), "UID").Replace(strings.Join(words, " "))
}

func describeState(state corev1.ContainerState) string {
	switch {
	case state.Waiting != nil:
		return fmt.Sprintf("%s(%s)", state.Waiting.Reason, state.Waiting.Message)
	case state.Terminated != nil:
		return fmt.Sprintf("%s(%d)", state.Terminated.Reason, state.Terminated.ExitCode)
	case state.Running != nil:
		return "running"
	}
	return "none"
}

// kinds lists the phases and the states of containers that occur, each once, without numbers or earlier exits.
func kinds(states []string) []string {
	text := regexp.MustCompile(`\d+m?\d*|restarts=.*?]`).ReplaceAllString(strings.Join(states, "\n"), "")
	parts := regexp.MustCompile(` *[\[\n] *`).Split(text, -1)
	return slices.Compact(slices.Sorted(slices.Values(parts)))
}
