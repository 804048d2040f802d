package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

	// doubts counts failed connections, and settled how many of them the last check of the cluster's identity followed.
	doubts, settled atomic.Int64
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

func (t *transport) doubted() bool { return t.doubts.Load() != t.settled.Load() }

func (t *transport) closeIdle() { utilnet.CloseIdleConnectionsFor(t.next) }

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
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

// send gives up after requestTimeout, or for a watch if it has not begun by then.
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

// confirmRefusal believes a 403 only from a server that is ready. One that is starting refuses everybody until it has
// loaded its roles, which would turn a restart into a halt for a missing permission.
func (t *transport) confirmRefusal(request *http.Request, refusal *http.Response) (*http.Response, error) {
	starting, err := t.starting(request.Context())
	if err != nil {
		refusal.Body.Close()
		return nil, err
	}
	if starting {
		return asOutage(refusal)
	}
	// The server may have become ready only after it refused. A refused request had no effect, so it can be repeated.
	again := request.Clone(request.Context())
	if request.Body != nil && request.Body != http.NoBody {
		if request.GetBody == nil {
			return refusal, nil
		}
		if again.Body, err = request.GetBody(); err != nil {
			return refusal, nil
		}
	}
	refusal.Body.Close()
	return t.send(again)
}

// asOutage rewrites a 403 as a 503 that still names it, since a proxy that has shut the user out for good looks the same.
func asOutage(refusal *http.Response) (*http.Response, error) {
	refusal.Body.Close()
	status := apierrors.NewServiceUnavailable("the server answers 403 Forbidden and is not seen to be ready: " +
		"either it is starting, or this user has lost all access").Status()
	status.APIVersion, status.Kind = "v1", "Status"
	body, err := json.Marshal(status)
	if err != nil {
		return nil, err
	}
	refusal.Status, refusal.StatusCode = "503 Service Unavailable", http.StatusServiceUnavailable
	refusal.Header = http.Header{"Content-Type": {"application/json"}}
	refusal.Body, refusal.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return refusal, nil
}

// starting asks first for discovery, which everybody who is signed in may read once there are roles. Some clusters hide
// /readyz for good.
func (t *transport) starting(ctx context.Context) (bool, error) {
	discovery, err := t.probe(ctx, "api")
	if err != nil {
		return false, err
	}
	readiness, err := t.probe(ctx, "readyz")
	return readiness >= http.StatusInternalServerError || discovery == http.StatusForbidden && readiness == http.StatusForbidden, err
}

func (t *transport) probe(ctx context.Context, path string) (status int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, t.server.JoinPath(path).String(), nil)
	if err != nil {
		return 0, err
	}
	response, err := t.send(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

type releasingBody struct {
	io.ReadCloser
	release func()
}

func (b releasingBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

// abandonable returns when ctx ends even if call does not. What call yields after that goes to discard.
func abandonable[T any](ctx context.Context, call func() (T, error), discard func(T)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result)
	go func() {
		value, err := call()
		select {
		case done <- result{value, err}:
		case <-ctx.Done():
			if err == nil {
				discard(value)
			}
		}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
}
