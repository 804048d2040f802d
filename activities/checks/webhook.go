package checks

import (
	"context"
	"time"

	"stagger.dev/stagger/activities/endpoint"
	"stagger.dev/stagger/rollout"
)

// webhook is a check that passes if its endpoint answers a POST with 2xx.
type webhook struct{ request rollout.CheckRequest }

// question is the body of a webhook's POST.
type question struct {
	Rollout string            `json:"rollout"`
	Step    string            `json:"step,omitempty"`
	Tier    string            `json:"tier,omitempty"`
	Cluster string            `json:"cluster"`
	Labels  map[string]string `json:"labels,omitempty"`
}

func (w webhook) subject() subject {
	return subject{name: "webhook " + w.request.Check.Webhook, condition: "passing", interval: 10 * time.Second, patience: time.Minute}
}

func (w webhook) take(ctx context.Context, client *endpoint.Client) sample {
	r := w.request
	err := client.Post(ctx, question{Rollout: r.Rollout, Step: r.Step, Tier: r.Tier, Cluster: r.Cluster.Name, Labels: r.Cluster.Labels})
	if err != nil {
		return badSample(w.subject().name+" to pass", "it %v", err)
	}
	return sample{verdict: good}
}
