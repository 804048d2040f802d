package sandbox

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const missingConfig = `secret "app-config" not found`

// pullError is what containerd says of an image that its registry lacks.
func pullError(image string) string {
	switch host, _, hasPath := strings.Cut(image, "/"); {
	case !hasPath:
		image = "docker.io/library/" + image
	case !strings.ContainsAny(host, ".:"):
		image = "docker.io/" + image
	}
	return fmt.Sprintf("rpc error: code = NotFound desc = failed to pull and unpack image %q: "+
		"failed to resolve reference %[1]q: %[1]s: not found", image)
}

// warn records the event that a kubelet would for a pod in trouble, once for each kind of trouble. As there, one that
// can't be written is dropped.
func (a *agent) warn(ctx context.Context, pod *corev1.Pod, l *life) {
	state := l.reported
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == state.container })
	if i < 0 || pod.DeletionTimestamp != nil || slices.Contains(l.warned, state.stage) {
		return
	}
	var reason, message string
	switch image := pod.Spec.Containers[i].Image; {
	case state.stage == running && !state.ready:
		reason, message = "Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 503"
	case state.stage == backingOff:
		reason, message = "BackOff", fmt.Sprintf("Back-off restarting failed container %s in pod %s", state.container, fullName(pod))
	case state.stage == pullFailed:
		reason, message = "Failed", fmt.Sprintf("Failed to pull image %q: %s", image, pullError(image))
	case state.stage == misconfigured:
		reason, message = "Failed", "Error: "+missingConfig
	default:
		return
	}
	l.warned = append(l.warned, state.stage)
	now := metav1.Now()
	_, _ = a.client.CoreV1().Events(pod.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: pod.Name + "-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
			FieldPath: "spec.containers{" + state.container + "}",
		},
		Type: corev1.EventTypeWarning, Reason: reason, Message: message,
		Source:         corev1.EventSource{Component: "kubelet", Host: pod.Spec.NodeName},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
}
