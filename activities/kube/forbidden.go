package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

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

// starting reports whether the server is not ready yet. Some clusters hide /readyz for good, so a refusal there counts
// only if discovery is refused too, which everybody who is signed in may read once there are roles.
func (t *transport) starting(ctx context.Context) (bool, error) {
	discovery, err := t.probe(ctx, "api")
	if err != nil {
		return false, err
	}
	readiness, err := t.probe(ctx, "readyz")
	hasNoRoles := discovery == http.StatusForbidden && readiness == http.StatusForbidden
	return hasNoRoles || readiness >= http.StatusInternalServerError, err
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
