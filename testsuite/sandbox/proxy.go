package sandbox

import (
	"bytes"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// A Proxy stands before the API server, with its certificate, for clients that sign in with a token. It holds a client at
// the moment when a write has been stored and the client doesn't know yet.
type Proxy struct {
	// Address is its host and port, and Kubeconfig is the cluster's with that address.
	Address, Kubeconfig string

	forward *httputil.ReverseProxy
	trap    atomic.Pointer[trap]
}

// A trap waits for one patch.
type trap struct {
	text   string
	sprung atomic.Bool
}

// Proxy serves a Proxy until the test ends.
func (c *Cluster) Proxy(tb testing.TB) *Proxy {
	tb.Helper()
	trust, err := rest.TLSConfigFor(rest.AnonymousClientConfig(c.Config))
	require.NoError(tb, err)
	target, err := url.Parse(c.Config.Host)
	require.NoError(tb, err)
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", net.JoinHostPort(c.options.Address, "0"))
	require.NoError(tb, err)
	p := &Proxy{
		Address: listener.Addr().String(), Kubeconfig: filepath.Join(tb.TempDir(), "kubeconfig"),
		forward: httputil.NewSingleHostReverseProxy(target),
	}
	quiet := log.New(io.Discard, "", 0)
	p.forward.Transport, p.forward.ErrorLog = &http.Transport{TLSClientConfig: trust, ForceAttemptHTTP2: true}, quiet
	server := &http.Server{Handler: http.HandlerFunc(p.serve), ErrorLog: quiet}
	go func() { _ = server.ServeTLS(listener, c.path(servingCertFile), c.path(servingKeyFile)) }()
	tb.Cleanup(func() { _ = server.Close() })

	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	require.NoError(tb, err)
	config.Clusters[c.Name].Server = "https://" + p.Address
	require.NoError(tb, clientcmd.WriteToFile(*config, p.Kubeconfig))
	return p
}

// WithholdPatch lets the next patch that contains a text be stored, and never passes its answer on. stored reports
// whether that has happened.
func (p *Proxy) WithholdPatch(text string) (stored func() bool) {
	set := &trap{text: text}
	p.trap.Store(set)
	return set.sprung.Load
}

func (p *Proxy) serve(answer http.ResponseWriter, request *http.Request) {
	set := p.trap.Load()
	if set == nil || request.Method != http.MethodPatch {
		p.forward.ServeHTTP(answer, request)
		return
	}
	body, _ := io.ReadAll(request.Body)
	request.Body = io.NopCloser(bytes.NewReader(body))
	if !bytes.Contains(body, []byte(set.text)) {
		p.forward.ServeHTTP(answer, request)
		return
	}
	kept := httptest.NewRecorder()
	p.forward.ServeHTTP(kept, request.WithContext(context.WithoutCancel(request.Context())))
	if kept.Code == http.StatusOK && p.trap.CompareAndSwap(set, nil) {
		set.sprung.Store(true)
		<-request.Context().Done()
		return
	}
	// The patch has met a conflict, so the trap stays for its next attempt.
	answer.Header().Set("Content-Type", kept.Header().Get("Content-Type"))
	answer.WriteHeader(kept.Code)
	_, _ = kept.Body.WriteTo(answer)
}
