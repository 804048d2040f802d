package activities

import (
	"cmp"
	"context"
	"errors"
	"time"

	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/rollout"
)

// pending reads where a cluster's tiers stand, or waits for news of them. It writes nothing but dry runs.
func (a *Activities) pending(ctx context.Context, request rollout.PendingRequest) (rollout.Reading, error) {
	// A cloud's pools can't be watched.
	const recheck, shortestRest = 30 * time.Second, time.Second
	ctx, changed := cache.Observe(ctx)
	for {
		began := time.Now()
		reading, err := a.read(ctx, request)
		if err != nil {
			// The engine retries for as long as the Autoroll lives, and the web UI shows the last error.
			return nil, cmp.Or(ctx.Err(), errors.New(err.Error()))
		}
		if !request.Wait || reading.News(request.Known) {
			return reading, nil
		}
		// A revision costs a preview, and a cluster that is being rolled changes all the time.
		sleep(ctx, min(shortestRest+10*time.Since(began), recheck), nil)
		sleep(ctx, recheck, changed)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
}

func (a *Activities) read(ctx context.Context, request rollout.PendingRequest) (rollout.Reading, error) {
	var reading rollout.Reading
	for i, tier := range request.Tiers {
		revision := rollout.Revision{Cluster: request.Cluster.Name, Tier: tier.Name}
		if i < len(request.Known) {
			revision = request.Known[i]
		}
		asked := rollout.Request{Owner: request.Owner, Cluster: request.Cluster, Tier: tier, Began: request.Began}
		revision, err := a.reread(ctx, asked, revision, request.Rolling)
		if err != nil {
			return nil, err
		}
		reading = append(reading, revision)
	}
	return reading, nil
}

// reread brings a revision up to date. A tier that had nothing to roll, and still has not, is spared the preview.
func (a *Activities) reread(ctx context.Context, request rollout.Request, revision rollout.Revision, rolling bool) (rollout.Revision, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	kind, request, err := a.resolve(request)
	if err != nil {
		return revision, err
	}
	if !rolling {
		survey, err := kind.Survey(ctx, request)
		if err != nil || survey.Done && revision.Done {
			return revision, err
		}
		revision.Pending, revision.Done = survey.Pending(request.Tier), survey.Done
	}
	preview, err := kind.Preview(ctx, request)
	revision.Digest = preview.Revision
	if err != nil || rolling {
		return revision, err
	}
	// Only what holds before and after the preview is true of its revision. An edit in between could otherwise lift a bar.
	survey, err := kind.Survey(ctx, request)
	revision.Pending, revision.Done = revision.Pending && survey.Pending(request.Tier), revision.Done && survey.Done
	return revision, err
}
