package sandbox

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// serveKubelet serves the part of the kubelet's API that the API server calls for logs, port-forward and exec.
func (c *Cluster) serveKubelet() error {
	certificate, err := tls.LoadX509KeyPair(c.path(servingCertFile), c.path(servingKeyFile))
	if err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certificate}})
	if err != nil {
		return err
	}
	c.agent.port = listener.Addr().(*net.TCPAddr).Port
	mux := http.NewServeMux()
	mux.Handle("/containerLogs/{namespace}/{pod}/{container}", c.agent.forPod(serveLog))
	mux.Handle("/portForward/{namespace}/{pod}", c.agent.forPod(servePortForward))
	mux.Handle("/exec/{namespace}/{pod}/{container}", c.agent.forPod(serveExec))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(listener) }()
	c.onStop(func() { _ = server.Close() })
	return nil
}

func (a *agent) forPod(serve func(http.ResponseWriter, *http.Request, *life)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		key := r.PathValue("namespace") + "/" + r.PathValue("pod")
		if l := a.life(key); l != nil {
			serve(w, r, l)
			return
		}
		http.Error(w, fmt.Sprintf("pod %q does not exist", key), http.StatusNotFound)
	}
}

func serveLog(w http.ResponseWriter, r *http.Request, l *life) {
	lines := slices.Collect(bytes.Lines(l.log.bytes()))
	if tail, err := strconv.Atoi(r.FormValue("tailLines")); err == nil && tail >= 0 {
		lines = lines[max(0, len(lines)-tail):]
	}
	text := bytes.Join(lines, nil)
	if limit, err := strconv.Atoi(r.FormValue("limitBytes")); err == nil && limit > 0 {
		text = text[:min(limit, len(text))]
	}
	w.Header().Set("Content-Type", "text/plain")
	_, _ = w.Write(text)
}

// servePortForward speaks the SPDY protocol, in which each forwarded connection is an error stream followed by a
// data stream with the same request ID.
func servePortForward(w http.ResponseWriter, r *http.Request, l *life) {
	if _, err := httpstream.Handshake(r, w, []string{"portforward.k8s.io"}); err != nil {
		return
	}
	var errorStreams sync.Map
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		id := stream.Headers().Get(corev1.PortForwardRequestIDHeader)
		if stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeError {
			errorStreams.Store(id, stream)
			return nil
		}
		failures, ok := errorStreams.LoadAndDelete(id)
		if !ok {
			return fmt.Errorf("request %s has no error stream", id)
		}
		go func() {
			<-replied
			forward(stream, failures.(httpstream.Stream), net.JoinHostPort(l.ip, stream.Headers().Get(corev1.PortHeader)))
		}()
		return nil
	})
	if conn != nil {
		<-conn.CloseChan()
		_ = conn.Close()
	}
}

func forward(data, failures httpstream.Stream, address string) {
	defer failures.Close()
	defer data.Close()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		fmt.Fprintf(failures, "error forwarding to %s: %v", address, err)
		return
	}
	defer conn.Close()
	go func() {
		_, _ = io.Copy(conn, data)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(data, conn)
}

// A logBuffer keeps the end of a pod's log.
type logBuffer struct {
	mu   sync.Mutex
	text []byte
}

func (b *logBuffer) Write(p []byte) (int, error) {
	const kept = 1 << 20
	b.mu.Lock()
	defer b.mu.Unlock()
	b.text = append(b.text, p...)
	b.text = b.text[max(0, len(b.text)-kept):]
	return len(p), nil
}

func (b *logBuffer) bytes() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.text)
}
