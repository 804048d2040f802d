package activities

import (
	"context"
	"fmt"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/locks"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// Activities has what the activities of one worker share.
type Activities struct {
	Fleet    *kube.Fleet
	Locks    *locks.Locks
	Checks   Checker
	Notifier Notifier
	// KindOf returns the tier kind that rolls a tier, or nil if this worker has none.
	KindOf func(plan.Tier) Kind
	// Installation describes the Temporal namespace.
	Installation func(context.Context) (Installation, error)
	Departure    Departure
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
	// Runner says what hosts it, and for the embedded server who runs that.
	Runner rollout.Runner
	// Searchable says that rollout.AttributeState is registered.
	Searchable bool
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

// atPreflight is a request as the preflight makes it: toward the whole change, with nothing that the engine remembers.
func atPreflight(request rollout.Request) rollout.Request {
	return rollout.Request{Owner: request.Owner, Cluster: request.Cluster, Tier: request.Tier, Began: request.Began}
}

// irreversible says why a rollback will stop short of a tier, or "". It only reads.
func (a *Activities) irreversible(ctx context.Context, request rollout.Request) (string, error) {
	kind, request, err := a.resolve(request)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	survey, err := kind.Survey(ctx, request)
	return survey.Irreversible, err
}

// cleanup is safe to repeat: a tier kind removes only the marks that it finds.
func (a *Activities) cleanup(ctx context.Context, request rollout.Request) (rollout.Leftovers, error) {
	kind, request, err := a.resolve(request)
	if err != nil {
		return rollout.Leftovers{}, err
	}
	// A process that was stopped may have been taken over meanwhile, and the fence sees no write to a cloud or a database.
	ctx, cancel := cancelOn(ctx, pulseOf(ctx).watch.Gap())
	defer cancel()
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
