package activities

import (
	"context"
	"strings"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/rollout"
)

// handler is the form of every activity.
type handler[Request, Result any] func(context.Context, Request) (Result, error)

// Register adds every activity to a worker.
func (a *Activities) Register(registry worker.ActivityRegistry) {
	register(registry, rollout.ActivityLoad, a.load)
	register(registry, rollout.ActivityPreflight, a.Preflight)
	register(registry, rollout.ActivityLock, untilStop(a.lock))
	register(registry, rollout.ActivitySurvey, untilStop(a.survey))
	register(registry, rollout.ActivityStart, a.start)
	register(registry, rollout.ActivityAwait, untilStop(a.await))
	register(registry, rollout.ActivityLookBack, untilStop(a.lookBack))
	register(registry, rollout.ActivityRelease, a.release)
	register(registry, rollout.ActivityCleanup, a.cleanup)
	register(registry, rollout.ActivityIrreversible, untilStop(a.irreversible))
	register(registry, rollout.ActivityUnlock, a.unlock)
	register(registry, rollout.ActivityRecall, untilStop(a.recall))
	register(registry, rollout.ActivityTakeOver, a.Locks.TakeOver)
	register(registry, rollout.ActivityAttend, untilStop(a.attend))
	register(registry, rollout.ActivityLocate, a.locate)
	register(registry, rollout.ActivityCheck, untilStop(a.check))
	register(registry, rollout.ActivityPending, untilStop(a.pending))
	register(registry, rollout.ActivityFollow, untilStop(follow))
	register(registry, rollout.ActivityRenew, untilStop(renew))
	register(registry, rollout.ActivityNotify, a.notify)
}

// register gives an activity its heartbeat, and keeps a permanent failure or a panic from being retried.
func register[Request, Result any](registry worker.ActivityRegistry, name string, run handler[Request, Result]) {
	registry.RegisterActivityWithOptions(func(ctx context.Context, request Request) (Result, error) {
		var result Result
		err := contain.Call(func() error {
			if err := confirmIfLate(ctx); err != nil {
				return err
			}
			return withPulse(ctx, func(ctx context.Context) (err error) {
				ctx, _ = cache.Observe(ctx)
				result, err = run(ctx, request)
				return err
			})
		})
		return result, forTemporal(ctx, err)
	}, activity.RegisterOptions{Name: name})
}

// forTemporal marks an error that no retry would mend. Only its message reaches the workflow, so the stack of a panic
// is logged here.
func forTemporal(ctx context.Context, err error) error {
	failure := permanent(err)
	switch {
	case failure == nil:
		return err
	case failure.IsFault():
		activity.GetLogger(ctx).Error(failure.Error(), "stack", strings.Join(failure.Evidence, "\n"))
		return temporal.NewNonRetryableApplicationError(failure.Error(), rollout.ErrorFault, nil)
	}
	return temporal.NewNonRetryableApplicationError(failure.Error(), "Failure", nil)
}

// permanent returns the failure that an error amounts to, or nil if there is no error or it may pass by itself.
func permanent(err error) *rollout.Failure {
	if err == nil {
		return nil
	}
	return kube.Permanent(err)
}

// untilStop ends a wait as soon as the worker is asked to stop, so that another takes it up without a heartbeat timeout.
func untilStop[Request, Result any](run handler[Request, Result]) handler[Request, Result] {
	return func(ctx context.Context, request Request) (Result, error) {
		waiting, cancel := cancelOn(ctx, activity.GetWorkerStopChannel(ctx))
		defer cancel()
		result, err := run(waiting, request)
		if waiting.Err() != nil && ctx.Err() == nil {
			err = temporal.NewApplicationErrorWithOptions("the worker is stopping", "Handover", temporal.ApplicationErrorOptions{
				NextRetryDelay: time.Millisecond, Category: temporal.ApplicationErrorCategoryBenign,
			})
		}
		return result, err
	}
}

// cancelOn returns a context that also ends when a channel is closed. The function that it returns must be called.
func cancelOn(ctx context.Context, closed <-chan struct{}) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher contain.Group
	watcher.Go(func() error {
		defer cancel()
		select {
		case <-closed:
		case <-ctx.Done():
		}
		return nil
	})
	return ctx, cancel
}
