package kube

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"stagger.dev/stagger/rollout"
)

// loggedContainers picks the containers that have run, those that are not ready first.
func (c *Cluster) loggedContainers(pod *corev1.Pod) []corev1.ContainerStatus {
	if c.omitLogs {
		return nil
	}
	var failing, others []corev1.ContainerStatus
	for i, status := range containerStatuses(pod) {
		exit := status.State.Terminated
		switch {
		case status.State.Running == nil && lastExit(status) == nil:
		case i < len(pod.Status.InitContainerStatuses) && exit != nil && exit.ExitCode == 0:
		case status.Ready:
			others = append(others, status)
		default:
			failing = append(failing, status)
		}
	}
	all := slices.Concat(failing, others)
	return all[:min(len(all), maxLogs)]
}

// logTail returns the end of a container's log, as evidence. For one that is down, that is the log of its last run.
func (c *Cluster) logTail(ctx context.Context, pod *corev1.Pod, status corev1.ContainerStatus) []string {
	options := corev1.PodLogOptions{Container: status.Name, TailLines: new(int64(logLines))}
	options.Previous = !status.Ready && status.State.Terminated == nil && status.LastTerminationState.Terminated != nil
	text, err := c.readLog(ctx, pod, options)
	if err != nil && options.Previous {
		options.Previous = false
		text, err = c.readLog(ctx, pod, options)
	}
	heading := "log of container " + status.Name
	if options.Previous {
		heading += " before its last exit"
	}
	switch {
	case err != nil:
		return []string{evidence(heading + " can't be read: " + err.Error())}
	case text == "":
		return []string{heading + " is empty"}
	}
	lines := strings.Split(text, "\n")
	report := []string{heading + ":"}
	for _, line := range lines[max(0, len(lines)-logLines):] {
		report = append(report, evidence("  "+maskCredentials(rollout.Plain(line))))
	}
	return report
}

func (c *Cluster) readLog(ctx context.Context, pod *corev1.Pod, options corev1.PodLogOptions) (string, error) {
	stream, err := c.Typed.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &options).Stream(ctx)
	if err != nil {
		return "", err
	}
	defer stream.Close()
	text, err := io.ReadAll(io.LimitReader(stream, maxLogBytes))
	return strings.TrimRight(string(text), "\r\n"), err
}

// Events returns, as evidence, the latest events of each object, less those of a routine start. Like Explain, it is
// bounded and never fails.
func (c *Cluster) Events(ctx context.Context, objects ...metav1.Object) []string {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	var lines []string
	for _, object := range objects {
		list, err := c.Typed.CoreV1().Events(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)).List(ctx, metav1.ListOptions{
			FieldSelector: fields.OneTermEqualSelector("involvedObject.uid", string(object.GetUID())).String(),
		})
		if err != nil {
			return append(lines, evidence("events can't be read: "+err.Error()))
		}
		events := slices.DeleteFunc(list.Items, isRoutine)
		slices.SortStableFunc(events, func(a, b corev1.Event) int { return lastSeen(a).Compare(lastSeen(b)) })
		for _, event := range events[max(0, len(events)-maxEvents):] {
			line := fmt.Sprintf("event on %s/%s: %s: %s", strings.ToLower(event.InvolvedObject.Kind), object.GetName(), event.Reason, event.Message)
			if event.Count > 1 {
				line += fmt.Sprintf(" (%d times)", event.Count)
			}
			lines = append(lines, evidence(line))
		}
	}
	return lines
}

func isRoutine(event corev1.Event) bool {
	routine := []string{"Started", "Created", "SuccessfulCreate", "SuccessfulDelete", "Scheduled", "Pulling", "Pulled", "ScalingReplicaSet"}
	return event.Source.Component == FieldManager || slices.Contains(routine, event.Reason)
}

func lastSeen(event corev1.Event) time.Time {
	switch {
	case event.Series != nil:
		return event.Series.LastObservedTime.Time
	case !event.LastTimestamp.IsZero():
		return event.LastTimestamp.Time
	}
	return event.CreationTimestamp.Time
}

func evidence(line string) string { return rollout.Clip(rollout.Plain(line), maxLineBytes) }
