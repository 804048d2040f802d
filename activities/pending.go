package activities

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// pending finds or awaits a change that an Autoroll should roll. It writes nothing but dry runs.
func (a *Activities) pending(ctx context.Context, request rollout.PendingRequest) (rollout.Drift, error) {
	// A cloud's pools can't be watched, and a settled change costs a preview at each look.
	const recheck, rest, settledRest = 30 * time.Second, time.Second, 5 * time.Second
	ctx, changed := kube.Observe(ctx)
	pulse := pulseOf(ctx)
	for {
		drift, err := a.drift(ctx, request.PreflightRequest)
		if err != nil {
			// The engine retries for as long as the Autoroll lives, and the web UI shows the last error.
			return drift, errors.New(err.Error())
		}
		lapsed := request.Limit > 0 && pulse.elapsed() >= request.Limit
		if !request.Wait || (drift.Pending && (lapsed || drift.Revision != request.Settled)) {
			return drift, nil
		}
		if drift.Pending {
			sleep(ctx, settledRest, nil)
		}
		sleep(ctx, rest, nil)
		sleep(ctx, recheck, changed)
		if ctx.Err() != nil {
			return drift, ctx.Err()
		}
	}
}

func (a *Activities) drift(ctx context.Context, request rollout.PreflightRequest) (rollout.Drift, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	var drift rollout.Drift
	for _, tier := range request.Tiers {
		kind, asked, err := a.resolve(rollout.Request{Owner: request.Owner, Cluster: request.Cluster, Tier: tier, Began: request.Began})
		if err != nil {
			return drift, err
		}
		survey, err := kind.Survey(ctx, asked)
		if err != nil {
			return drift, err
		}
		// A unit that is merely unhealthy is no change, and neither is an `expect` that nobody has met yet.
		outdated := slices.ContainsFunc(survey.Waves, func(w rollout.Wave) bool { return w.Outdated > 0 })
		if survey.Done || (len(survey.Moves) == 0 && (!outdated || (tier.Workloads != nil && tier.Workloads.Expect != nil))) {
			continue
		}
		preview, err := kind.Preview(ctx, asked)
		if err != nil {
			return drift, err
		}
		drift.Pending = true
		drift.Revision += tier.Name + "=" + cmp.Or(preview.Revision, "?") + " "
	}
	return drift, nil
}
