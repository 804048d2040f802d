package kube

import (
	"context"
	"net/http"
)

// A Fence returns an error if a rollout may not write to a cluster now.
type Fence func(context.Context) error

type fenceKey struct{}

// WithFence returns a context under which every write to a cluster first asks the fence. It is asked in the transport, so that no
// writer can forget it, and a process that was stopped in the middle of an activity asks again when it wakes.
func WithFence(ctx context.Context, fence Fence) context.Context {
	return context.WithValue(ctx, fenceKey{}, fence)
}

// passFence returns the fence's objection to a request. The fence's own requests pass.
func passFence(request *http.Request) error {
	fence, _ := request.Context().Value(fenceKey{}).(Fence)
	if fence == nil || request.Method == http.MethodGet {
		return nil
	}
	err := fence(WithFence(request.Context(), nil))
	if err != nil && request.Body != nil {
		request.Body.Close()
	}
	return err
}
