package driver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"stagger.dev/stagger/config/system"
)

// A Pod is one place of a set that declares a system. The only way to reach it is through its methods, which is what keeps
// calls and credentials to the system's own pods.
type Pod struct {
	Name, Set, IP string
	Ordinal       int
	// Running says that the pod exists, has started and is not terminating.
	Running, Ready bool
	// Declared is the annotation of its own set, and the credentials are those that it names.
	Declared           system.Declaration
	Username, Password string
	// TLS is nil for plain connections.
	TLS  *tls.Config
	Link Link
}

// A Link is the way into one pod.
type Link interface {
	Dial(ctx context.Context, port int) (net.Conn, error)
	// Exec runs a command, and returns its exit code.
	Exec(ctx context.Context, container string, command []string) (int, error)
}

// Pods are all the places of a system, in order.
type Pods []Pod

// Named returns a pod by its name. With none of that name it returns one that is not running.
func (p Pods) Named(name string) Pod {
	if at := slices.IndexFunc(p, func(pod Pod) bool { return pod.Name == name }); at >= 0 {
		return p[at]
	}
	return Pod{Name: name}
}

// At names the pod that a member's advertised host stands for, or returns "". The host is the pod's IP, or a DNS name that
// begins with the pod's name. It may have a port.
func (p Pods) At(host string) string {
	if bare, _, err := net.SplitHostPort(host); err == nil {
		host = bare
	}
	label, _, _ := strings.Cut(host, ".")
	for _, pod := range p {
		if host != "" && (pod.IP == host || pod.Name == label) {
			return pod.Name
		}
	}
	return ""
}

// MaxLag is how far the pod's member may be behind.
func (p Pod) MaxLag() time.Duration { return time.Duration(p.Declared.MaxLag) }

// Dial connects to a port of the pod, by TLS if its set declares that. protocols are offered in the handshake.
func (p Pod) Dial(ctx context.Context, port int, protocols ...string) (net.Conn, error) {
	if !p.Running {
		return nil, ErrNotRunning
	}
	conn, err := p.Link.Dial(ctx, port)
	if err != nil || p.TLS == nil {
		return conn, err
	}
	config := p.TLS.Clone()
	config.NextProtos = protocols
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		conn.Close()
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			return nil, Denied(p, err.Error())
		}
		return nil, err
	}
	return secure, nil
}

// A Request is an HTTP call to a pod.
type Request struct {
	Method string
	Port   int
	// Path may have a query.
	Path string
	// Body is JSON.
	Body string
}

// A Response is the answer to a Request.
type Response struct {
	Status int
	Body   []byte
}

// OK reports whether the status is a success.
func (r Response) OK() bool { return r.Status/100 == 2 }

// Denied reports whether the status refuses the credentials.
func (r Response) Denied() bool {
	return r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden
}

const maxBody = 1 << 20

// Call makes an HTTP request. It uses no proxy and follows no redirect. A password is sent by basic authentication, or as a
// bearer token if there is no user.
func (p Pod) Call(ctx context.Context, call Request) (Response, error) {
	// The scheme stays http, since Dial has done the handshake.
	url := "http://" + net.JoinHostPort(p.host(), strconv.Itoa(call.Port)) + call.Path
	request, err := http.NewRequestWithContext(ctx, call.Method, url, strings.NewReader(call.Body))
	if err != nil {
		return Response{}, err
	}
	if call.Body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	switch {
	case p.Username != "":
		request.SetBasicAuth(p.Username, p.Password)
	case p.Password != "":
		request.Header.Set("Authorization", "Bearer "+p.Password)
	}
	transport := http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return p.Dial(ctx, call.Port) },
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	if err != nil {
		return Response{}, fmt.Errorf("read the answer: %w", err)
	}
	return Response{Status: response.StatusCode, Body: body}, nil
}

func (p Pod) host() string {
	if p.TLS != nil {
		return p.TLS.ServerName
	}
	return p.IP
}
