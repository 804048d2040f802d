package activities

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/activities/locks"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// Activities holds what the activities of one worker share.
type Activities struct {
	Fleet    *kube.Fleet
	Locks    *locks.Locks
	Checks   Checker
	Notifier Notifier
	// KindOf returns the tier kind that rolls a tier, or nil if this worker has none.
	KindOf func(plan.Tier) Kind
	// Installation describes the Temporal namespace.
	Installation func(context.Context) (Installation, error)
}

// Checker samples checks.
type Checker interface {
	Check(ctx context.Context, request rollout.CheckRequest) (rollout.Checked, error)
	// Verify says why a check could not be run in a cluster.
	Verify(check plan.Check, cluster rollout.Cluster) error
	// Advise says what may surprise the author of a check, or returns "".
	Advise(check plan.Check, cluster rollout.Cluster) string
}

// Notifier sends notices.
type Notifier interface {
	Notify(ctx context.Context, request rollout.NotifyRequest) error
	// Verify says why an endpoint could not be notified.
	Verify(endpoint string) error
}

// Installation is a Temporal namespace.
type Installation struct {
	ID string
	// Searchable says that rollout.AttributeState is registered.
	Searchable bool
}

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
	register(registry, rollout.ActivityCheck, untilStop(a.check))
	register(registry, rollout.ActivityPending, untilStop(a.pending))
	register(registry, rollout.ActivityFollow, untilStop(follow))
	register(registry, rollout.ActivityRenew, untilStop(renew))
	register(registry, rollout.ActivityNotify, a.notify)
}

// register gives an activity its heartbeat, and keeps a permanent failure or a panic from being retried.
func register[Request, Result any](registry worker.ActivityRegistry, name string, run func(context.Context, Request) (Result, error)) {
	registry.RegisterActivityWithOptions(func(ctx context.Context, request Request) (Result, error) {
		if err := confirmIfLate(ctx); err != nil {
			return *new(Result), err
		}
		ctx, stop := withPulse(ctx)
		defer stop()
		ctx, _ = cache.Observe(ctx)
		var result Result
		err := contain.Call(func() (err error) {
			result, err = run(ctx, request)
			return err
		})
		if failure := permanent(err); failure != nil {
			err = temporal.NewNonRetryableApplicationError(failure.Error(), "Failure", nil)
		}
		return result, err
	}, activity.RegisterOptions{Name: name})
}

// untilStop ends a wait as soon as the worker is asked to stop, so that another takes it up without a heartbeat timeout.
func untilStop[Request, Result any](run func(context.Context, Request) (Result, error)) func(context.Context, Request) (Result, error) {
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

func cancelOn(ctx context.Context, signal <-chan struct{}) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case <-signal:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

func permanent(err error) *rollout.Failure {
	if err == nil {
		return nil
	}
	return kube.Permanent(err)
}

// resolve fills the cluster's name and labels into the tier, and finds its kind.
func (a *Activities) resolve(request rollout.Request) (Kind, rollout.Request, error) {
	tier, err := request.Tier.Expand(request.Cluster.Name, request.Cluster.Labels)
	if err != nil {
		return nil, request, &rollout.Failure{Cause: err.Error()}
	}
	request.Tier = tier
	kind := a.KindOf(tier)
	if kind == nil {
		return nil, request, &rollout.Failure{Cause: fmt.Sprintf("this worker doesn't know the kind of tier %s; upgrade it", tier.Name)}
	}
	return kind, request, nil
}

// cleanup is safe to repeat: a tier kind removes only the marks that it finds.
func (a *Activities) cleanup(ctx context.Context, request rollout.Request) (rollout.Leftovers, error) {
	kind, request, err := a.resolve(request)
	if err != nil {
		return rollout.Leftovers{}, err
	}
	return a.verifiedCleanup(ctx, kind, request)
}

// check only reads.
func (a *Activities) check(ctx context.Context, request rollout.CheckRequest) (rollout.Checked, error) {
	return a.Checks.Check(ctx, request)
}

// notify may send a notice twice, which is better than not at all.
func (a *Activities) notify(ctx context.Context, request rollout.NotifyRequest) (struct{}, error) {
	return struct{}{}, a.Notifier.Notify(ctx, request)
}
