// Package checks samples a plan's checks: Prometheus queries and webhooks.
//
// Begin with Checker.Check, which runs one slice of sampling (slice.go) and folds each sample into the check's state
// (progress.go). A Prometheus sample (prometheus.go) counts only on evidence that it is about the change (evidence.go): its
// ranges lie after the change, its series are fresh (freshness.go), and the changed pods are scraped (coverage.go).
package checks

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"stagger.dev/stagger/activities/checks/rolled"
	"stagger.dev/stagger/activities/endpoint"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// Checker samples checks at the endpoints in the settings.
type Checker struct {
	settings  config.Settings
	workloads Workloads
}

// Workloads lists the workloads that a rollout has begun to roll in a cluster.
type Workloads func(context.Context, rollout.Owner, rollout.Cluster) ([]rolled.Workload, error)

// New returns a Checker.
func New(settings config.Settings, workloads Workloads) *Checker {
	return &Checker{settings: settings, workloads: workloads}
}

// Verify reports why a check could not be sampled for a cluster, as far as that shows without sending anything.
func (c *Checker) Verify(check plan.Check, cluster rollout.Cluster) error {
	source, _, err := c.resolve(rollout.CheckRequest{Check: check, Cluster: cluster})
	if err != nil {
		return err
	}
	if _, err := endpoint.Open(source); err != nil {
		return fmt.Errorf("endpoint %s: %w", source.Name, err)
	}
	return nil
}

// Advise warns of a check whose range reaches so far back that its author hardly means to wait it out. Otherwise it returns "".
func (c *Checker) Advise(check plan.Check, cluster rollout.Cluster) string {
	const longRange = time.Hour
	_, probe, err := c.resolve(rollout.CheckRequest{Check: check, Cluster: cluster})
	q, isQuery := probe.(*query)
	if err != nil || !isQuery || q.reach() <= longRange {
		return ""
	}
	return fmt.Sprintf("%s is first judged %s after the change, since it reads that far back; "+
		"if it is meant to cover the time before the change, add `@ end()` to its selectors", q.subject().name, plan.Duration(q.reach()))
}

// Check samples for about a minute at most, unless it is idle, and returns sooner when there is something to record. Its
// only error is that of the context.
//
// Running it twice is safe: it starts from the state in the request, a query only reads, and a webhook is told to
// expect repeated calls.
func (c *Checker) Check(ctx context.Context, request rollout.CheckRequest) (rollout.Checked, error) {
	source, probe, err := c.resolve(request)
	if err != nil {
		return rollout.Checked{Failure: rollout.Fail("check", "%v", err)}, nil
	}
	return sampleSlice(ctx, request, probe.subject(), func(ctx context.Context) sample {
		// Opened for each sample, so that a rotated credential is picked up.
		client, err := endpoint.Open(source)
		if err != nil {
			return badSample(source.Name+"'s credentials to be readable", "endpoint %s: %v", source.Name, err)
		}
		return probe.take(ctx, client)
	})
}

// probe is one kind of check.
type probe interface {
	subject() subject
	take(context.Context, *endpoint.Client) sample
}

// resolve finds a check's endpoint in the settings, and the probe that samples it.
func (c *Checker) resolve(request rollout.CheckRequest) (config.Endpoint, probe, error) {
	check := request.Check
	source, err := c.settings.Endpoint(cmp.Or(check.Prometheus, check.Webhook), request.Cluster.Name)
	switch {
	case err != nil:
		return source, nil, err
	case check.Prometheus != "" && source.Prometheus == "":
		return source, nil, fmt.Errorf("endpoint %s is not a prometheus endpoint in the settings", source.Name)
	case check.Prometheus != "":
		query, err := newQuery(request, c.workloads)
		return source, query, err
	case source.Webhook == "":
		return source, nil, fmt.Errorf("endpoint %s is not a webhook endpoint in the settings", source.Name)
	}
	return source, webhook{request}, nil
}
