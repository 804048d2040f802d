package kube

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"stagger.dev/stagger/activities/kube/cache"
)

const requestTimeout = 30 * time.Second

// transport carries every request to one cluster. It bounds each in time, names the cluster when one fails, and reports
// the writes that succeed.
type transport struct {
	next             http.RoundTripper
	cluster, address string
	server           *url.URL
	wrote            func(cache.Write)

	// doubts counts failed connections, and cleared how many of them the last check of the cluster's identity followed.
	doubts, cleared atomic.Int64
}

// unreachable is a request that got no answer.
type unreachable struct {
	cluster, address string
	cause            error
}

func (e *unreachable) Error() string {
	return fmt.Sprintf("cluster %s is unreachable at %s: %v", e.cluster, e.address, e.cause)
}

func (e *unreachable) Unwrap() error { return e.cause }

// noAnswer is the cause of a request that timed out.
type noAnswer time.Duration

func (n noAnswer) Error() string { return fmt.Sprintf("no answer within %s", time.Duration(n)) }

func (t *transport) doubt() { t.doubts.Add(1) }

// doubted reports whether a connection has failed since the cluster's identity was last checked.
func (t *transport) doubted() bool { return t.doubts.Load() != t.cleared.Load() }

func (t *transport) closeIdle() { utilnet.CloseIdleConnectionsFor(t.next) }

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := passFence(request); err != nil {
		return nil, err
	}
	response, err := t.send(request)
	if err == nil && response.StatusCode == http.StatusForbidden {
		response, err = t.confirmRefusal(request, response)
	}
	if err == nil {
		err = t.noteWrite(request, response)
	}
	if err != nil {
		if request.Context().Err() == nil {
			t.doubt()
		}
		return nil, &unreachable{cluster: t.cluster, address: t.address, cause: redact(err)}
	}
	return response, nil
}

// send makes one request. It gives up after requestTimeout, or for a watch if it has not begun by then.
func (t *transport) send(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	timer := time.AfterFunc(requestTimeout, func() { cancel(noAnswer(requestTimeout)) })
	release := func() { timer.Stop(); cancel(nil) }
	// A credential plugin heeds no context, so the request is left behind if need be.
	response, err := abandonable(ctx,
		func() (*http.Response, error) { return t.next.RoundTrip(request.Clone(ctx)) },
		func(late *http.Response) { late.Body.Close() })
	if err != nil {
		release()
		return nil, err
	}
	if request.URL.Query().Get("watch") == "true" {
		timer.Stop()
	}
	response.Body = releasingBody{response.Body, release}
	return response, nil
}

// releasingBody frees a request's timer and context once its response has been read.
type releasingBody struct {
	io.ReadCloser
	release func()
}

func (b releasingBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
