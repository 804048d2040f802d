package kube

import (
	"context"
	"log/slog"

	"stagger.dev/stagger/activities/contain"
)

// inBackground runs a function that nobody waits for. A panic has no rollout to fail there, so it is logged.
func inBackground(run func()) {
	go func() {
		err := contain.Call(func() error {
			run()
			return nil
		})
		if err != nil {
			slog.Error("Background work for a cluster failed", "error", err)
		}
	}()
}

// abandonable returns when ctx ends even if call does not. What call yields after that goes to discard. A panic of call
// is its error.
func abandonable[T any](ctx context.Context, call func() (T, error), discard func(T)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result)
	inBackground(func() {
		var value T
		err := contain.Call(func() (err error) {
			value, err = call()
			return err
		})
		select {
		case done <- result{value, err}:
		case <-ctx.Done():
			if err == nil {
				discard(value)
			}
		}
	})
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
}
