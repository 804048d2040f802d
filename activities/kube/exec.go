package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"
)

// defaultContainerAnnotation names the container that kubectl picks.
const defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"

// ExecInPod runs a command in a container, or with "" in the pod's default one, and returns its exit code and the
// beginning of its standard output. It needs the right to create pods/exec.
func (c *Cluster) ExecInPod(ctx context.Context, pod *corev1.Pod, container string, command []string) (code int, output string, err error) {
	options := &corev1.PodExecOptions{
		Container: cmp.Or(container, pod.Annotations[defaultContainerAnnotation], pod.Spec.Containers[0].Name),
		Command:   command, Stdout: true, Stderr: true,
	}
	address := c.Typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("exec").VersionedParams(options, scheme.ParameterCodec).URL()
	overWebSocket, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, address.String())
	if err != nil {
		return 0, "", err
	}
	overSPDY, err := remotecommand.NewSPDYExecutor(c.config, http.MethodPost, address)
	if err != nil {
		return 0, "", err
	}
	// Only a refused upgrade is tried again, since by any later error the command may have run.
	executor, err := remotecommand.NewFallbackExecutor(overWebSocket, overSPDY, httpstream.IsUpgradeFailure)
	if err != nil {
		return 0, "", err
	}
	var stdout beginning
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: &stdout, Stderr: io.Discard})
	if exit, exited := errors.AsType[exec.CodeExitError](err); exited {
		return exit.Code, string(stdout), nil
	}
	if err != nil {
		return 0, "", fmt.Errorf("run %s in pod %s/%s: %w", command[0], pod.Namespace, pod.Name, redact(err))
	}
	return 0, string(stdout), nil
}

// beginning keeps the first 64 KiB that are written to it.
type beginning []byte

func (b *beginning) Write(p []byte) (int, error) {
	const kept = 64 << 10
	*b = append(*b, p[:min(len(p), kept-len(*b))]...)
	return len(p), nil
}
