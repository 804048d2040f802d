package kube

import (
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
	streamspdy "k8s.io/streaming/pkg/httpstream/spdy"
)

// tunnel is a port-forward's connection to the API server.
type tunnel struct {
	httpstream.Connection

	mu sync.Mutex
	// dialed has the sockets of failed attempts too, which are closed.
	dialed []syscall.RawConn
}

// openTunnel tries SPDY, which needs the fewest permissions, and then WebSocket, which passes more proxies.
func (c *Cluster) openTunnel(pod *corev1.Pod) (*tunnel, error) {
	address := c.Typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	t := &tunnel{}
	if err := t.overSPDY(c.config, address); err != nil && t.overWebSocket(c.config, address) != nil {
		return nil, err
	}
	return t, nil
}

func (t *tunnel) overSPDY(config *rest.Config, address *url.URL) error {
	secure, err := rest.TLSConfigFor(config)
	if err != nil {
		return err
	}
	upgrader, err := streamspdy.NewRoundTripperWithConfig(streamspdy.RoundTripperConfig{
		TLS: secure, Proxier: config.Proxy, PingPeriod: 5 * time.Second,
	})
	if err != nil {
		return err
	}
	upgrader.Dialer = &net.Dialer{Timeout: dialTimeout, Control: func(_, _ string, socket syscall.RawConn) error {
		t.note(socket)
		return nil
	}}
	authenticated, err := rest.HTTPWrappersForConfig(config, upgrader)
	if err != nil {
		return err
	}
	client := &http.Client{Transport: authenticated}
	dialer := spdy.NewDialerForStreaming(spdy.NewUpgraderForStreaming(upgrader), client, http.MethodPost, address)
	t.Connection, _, err = dialer.Dial(portforward.PortForwardProtocolV1Name)
	return err
}

func (t *tunnel) overWebSocket(config *rest.Config, address *url.URL) error {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return socketTracer{next, t} })
	dialer, err := portforward.NewSPDYOverWebsocketDialerForStreaming(address, config)
	if err == nil {
		t.Connection, _, err = dialer.Dial(portforward.PortForwardProtocolV1Name)
	}
	return err
}

func (t *tunnel) note(socket syscall.RawConn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dialed = append(t.dialed, socket)
}

func (t *tunnel) sockets() []syscall.RawConn {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.dialed)
}

// socketTracer learns the socket of a WebSocket, whose dialer can't be replaced.
type socketTracer struct {
	next   http.RoundTripper
	tunnel *tunnel
}

func (s socketTracer) RoundTrip(request *http.Request) (*http.Response, error) {
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		if conn, ok := got.Conn.(syscall.Conn); ok {
			if socket, err := conn.SyscallConn(); err == nil {
				s.tunnel.note(socket)
			}
		}
	}}
	return s.next.RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
}
