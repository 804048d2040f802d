package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/streaming/pkg/httpstream"

	"stagger.dev/stagger/config"
)

const forwardTimeout = 15 * time.Second

// DialNeeds returns the permissions that DialPod uses in a namespace.
func (c *Cluster) DialNeeds(namespace string) []Need {
	if c.Settings.PodAccess == config.Direct {
		return nil
	}
	return []Need{{Verbs: "create", Resource: "pods/portforward", Namespace: namespace}}
}

// DialPod opens a TCP connection to a pod's port, directly or by port-forward as the cluster's podAccess says. It fits
// http.Transport.DialContext and grpc.WithContextDialer: ctx bounds only the dial, and deadlines work. By port-forward, a
// closed port shows as an error from the first read.
func (c *Cluster) DialPod(ctx context.Context, pod *corev1.Pod, port int) (conn net.Conn, err error) {
	switch {
	case c.Settings.PodAccess != config.Direct:
		ctx, cancel := context.WithTimeoutCause(ctx, forwardTimeout, noAnswer(forwardTimeout))
		defer cancel()
		conn, err = abandonable(ctx, func() (net.Conn, error) { return c.forward(pod, port) }, func(late net.Conn) { late.Close() })
	case pod.Status.PodIP == "":
		err = errors.New("it has no IP address")
	default:
		conn, err = c.config.Dial(ctx, "tcp", net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(port)))
	}
	if err != nil {
		return nil, fmt.Errorf("connect to port %d of pod %s/%s (podAccess %s): %w",
			port, pod.Namespace, pod.Name, c.Settings.PodAccess, redact(err))
	}
	return conn, nil
}

// forward opens a port-forward of its own to a pod's port.
func (c *Cluster) forward(pod *corev1.Pod, port int) (net.Conn, error) {
	tunnel, err := c.openTunnel(pod)
	if err != nil {
		return nil, err
	}
	headers := http.Header{}
	headers.Set(corev1.PortHeader, strconv.Itoa(port))
	headers.Set(corev1.PortForwardRequestIDHeader, "0")
	var streams [2]httpstream.Stream
	for i, kind := range []string{corev1.StreamTypeError, corev1.StreamTypeData} {
		headers.Set(corev1.StreamType, kind)
		if streams[i], err = tunnel.CreateStream(headers.Clone()); err != nil {
			tunnel.Close()
			return nil, err
		}
	}
	return bridge(tunnel, streams[0], streams[1]), nil
}

// forwarded is the caller's end of a pipe to a port-forward. The pipe supplies the deadlines that a stream lacks.
type forwarded struct {
	net.Conn
	tunnel  httpstream.Connection
	problem chan error
}

// bridge copies between a port-forward's data stream and the connection that it returns.
func bridge(tunnel httpstream.Connection, problems, data httpstream.Stream) net.Conn {
	near, far := net.Pipe()
	conn := &forwarded{Conn: near, tunnel: tunnel, problem: make(chan error, 1)}
	reported := make(chan struct{})
	inBackground(func() {
		defer close(reported)
		problems.Close()
		if message, _ := io.ReadAll(io.LimitReader(problems, maxCause)); len(message) > 0 {
			conn.problem <- fmt.Errorf("port-forward: %s", message)
			data.Reset() //nolint:errcheck // It only ends the copy below.
		}
	})
	inBackground(func() { _, _ = io.Copy(data, far) })
	inBackground(func() {
		defer tunnel.Close()
		defer far.Close()
		// The kubelet's reason for an empty stream may arrive just after its end.
		if copied, _ := io.Copy(far, data); copied == 0 {
			select {
			case <-reported:
			case <-time.After(time.Second):
			}
		}
	})
	return conn
}

func (f *forwarded) Read(p []byte) (int, error) {
	n, err := f.Conn.Read(p)
	if errors.Is(err, io.EOF) {
		select {
		case err = <-f.problem:
		default:
		}
	}
	return n, err
}

func (f *forwarded) Close() error {
	defer f.tunnel.Close()
	return f.Conn.Close()
}
