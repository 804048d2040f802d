package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// The bounds of a failure report, which is stored in the history.
const (
	reportTimeout = 4 * time.Second
	logLines      = 25
	maxLogBytes   = 256 << 10
	maxLogs       = 4
	maxEvents     = 8
	maxLineBytes  = 300
)

// Explain reports why a pod is hopeless or not available. The evidence is the recent events of the pod and of related
// objects, such as its workload, and the end of its containers' logs. It makes requests, for a few seconds at most, and
// says so in the evidence if one fails. The caller fills in Unit.
func (c *Cluster) Explain(ctx context.Context, pod *corev1.Pod, related ...metav1.Object) *rollout.Failure {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	containers := c.loggedContainers(pod)
	parts := make([][]string, 1+len(containers))
	var reads contain.Group
	reads.Go(func() error {
		parts[0] = c.Events(ctx, append([]metav1.Object{pod}, related...)...)
		return nil
	})
	for i, status := range containers {
		reads.Go(func() error {
			parts[1+i] = c.logTail(ctx, pod, status)
			return nil
		})
	}
	cause := c.cause(ctx, pod)
	if err := reads.Wait(); err != nil {
		parts = append(parts, []string{err.Error()})
	}
	return &rollout.Failure{
		Object: "pod/" + pod.Name, Namespace: pod.Namespace, Node: pod.Spec.NodeName, Images: suspectImages(pod),
		Cause: rollout.Clip(rollout.Plain(cause), maxCause), Evidence: slices.Concat(parts...),
	}
}

// suspectImages returns the first images of a pod's containers that are not ready, or of all if each one is.
func suspectImages(pod *corev1.Pod) []string {
	const maxImages = 3
	ready := map[string]bool{}
	for _, status := range containerStatuses(pod) {
		ready[status.Name] = status.Ready
	}
	var suspect, all []string
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		image := rollout.Clip(container.Image, maxLineBytes)
		all = append(all, image)
		if !ready[container.Name] {
			suspect = append(suspect, image)
		}
	}
	if len(suspect) == 0 {
		suspect = all
	}
	suspect = slices.Compact(suspect)
	return suspect[:min(len(suspect), maxImages)]
}

// ExplainOverdue is Explain for a pod that has not become available in the time allowed.
func (c *Cluster) ExplainOverdue(ctx context.Context, pod *corev1.Pod, allowed time.Duration, related ...metav1.Object) *rollout.Failure {
	failure := c.Explain(ctx, pod, related...)
	failure.Cause = fmt.Sprintf("timed out after %s: it %s", plan.Duration(allowed.Round(time.Second)), failure.Cause)
	failure.TimedOut = true
	return failure
}

// cause says what is wrong with a pod, in words that read well after its name.
func (c *Cluster) cause(ctx context.Context, pod *corev1.Pod) string {
	health := Judge(pod, 0, time.Now())
	switch scheduling := unschedulable(pod); {
	case health.Hopeless != "":
		return health.Hopeless
	case health.Available:
		return "is ready"
	case health.Serving:
		return health.Why
	case pod.DeletionTimestamp != nil:
		return health.Why
	case scheduling != nil:
		return health.Why + ": " + cmp.Or(scheduling.Message, scheduling.Reason)
	}
	for _, status := range containerStatuses(pod) {
		if judgeContainer(status).why == restarting {
			return health.Why + ": " + describeExit(status.Name, lastExit(status))
		}
		if waiting := status.State.Waiting; waiting != nil && waiting.Reason != "PodInitializing" {
			return strings.TrimSuffix(fmt.Sprintf("%s: container %s: %s: %s", health.Why, status.Name, waiting.Reason, waiting.Message), ": ")
		}
		if status.State.Running != nil && !status.Ready {
			return fmt.Sprintf("%s: container %s %s", health.Why, status.Name, c.failingProbe(ctx, pod, status))
		}
	}
	if gate := closedGate(pod); gate != "" {
		return health.Why + ": " + gate
	}
	return strings.TrimSuffix(health.Why+": "+pod.Status.Message, ": ")
}

// closedGate describes the readiness gate that keeps a pod from being Ready although its containers are, or returns "".
func closedGate(pod *corev1.Pod) string {
	if containers := condition(pod, corev1.ContainersReady); containers == nil || containers.Status != corev1.ConditionTrue {
		return ""
	}
	for _, gate := range pod.Spec.ReadinessGates {
		switch set := condition(pod, gate.ConditionType); {
		case set == nil:
			return fmt.Sprintf("nothing has set its readiness gate %s", gate.ConditionType)
		case set.Status != corev1.ConditionTrue:
			said := fmt.Sprintf("its readiness gate %s is %s: %s", gate.ConditionType, set.Status, cmp.Or(set.Message, set.Reason))
			return strings.TrimSuffix(said, ": ")
		}
	}
	return ""
}

// failingProbe says which probe keeps a container from being ready. It reads the pod live, because cached pods
// have no probes.
func (c *Cluster) failingProbe(ctx context.Context, pod *corev1.Pod, status corev1.ContainerStatus) string {
	const unknown = "is running but not ready"
	live, err := c.Typed.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	if err != nil || live.UID != pod.UID {
		return unknown
	}
	started := status.Started != nil && *status.Started
	for _, container := range slices.Concat(live.Spec.InitContainers, live.Spec.Containers) {
		switch {
		case container.Name != status.Name:
		case container.StartupProbe != nil && !started:
			return "has not passed its startup probe" + describeProbe(container.StartupProbe)
		case container.ReadinessProbe != nil:
			return "fails its readiness probe" + describeProbe(container.ReadinessProbe)
		}
	}
	return unknown
}

// describeProbe says what a probe asks. It leaves out commands and headers, which may hold a password.
func describeProbe(probe *corev1.Probe) string {
	switch {
	case probe.HTTPGet != nil:
		path, _, _ := strings.Cut(probe.HTTPGet.Path, "?")
		return fmt.Sprintf(" (GET %s on port %s)", path, probe.HTTPGet.Port.String())
	case probe.TCPSocket != nil:
		return fmt.Sprintf(" (TCP port %s)", probe.TCPSocket.Port.String())
	case probe.GRPC != nil:
		return fmt.Sprintf(" (gRPC port %d)", probe.GRPC.Port)
	}
	return ""
}
