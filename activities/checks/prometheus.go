package checks

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"stagger.dev/stagger/activities/endpoint"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// query is a Prometheus check for one cluster.
type query struct {
	check plan.Check
	text  string
	// since is zero once all that the query reads is known to have been scraped later.
	since time.Time
}

func newQuery(request rollout.CheckRequest) (*query, error) {
	text, err := fillQuery(request.Check.Query, request.Cluster)
	if err != nil {
		return nil, fmt.Errorf("query %s: %w", oneLine(request.Check.Query), err)
	}
	return &query{check: request.Check, text: text, since: request.Since}, nil
}

func oneLine(text string) string {
	return rollout.Clip(rollout.Plain(strings.Join(strings.Fields(text), " ")), 200)
}

func (q *query) subject() subject {
	var bounds []string
	if q.check.Min != nil {
		bounds = append(bounds, "at least "+model.SampleValue(*q.check.Min).String())
	}
	if q.check.Max != nil {
		bounds = append(bounds, "at most "+model.SampleValue(*q.check.Max).String())
	}
	return subject{name: oneLine(q.text), condition: strings.Join(bounds, " and "), interval: 5 * time.Second, patience: 30 * time.Second}
}

func (q *query) take(ctx context.Context, client *endpoint.Client) sample {
	// Age is asked first: a scrape that lands between the two questions must not vouch for the value before it.
	outdated, ageErr := q.outdated(ctx, client)
	series, err := evaluate(ctx, client, q.text)
	switch {
	case err != nil:
		return q.unanswered(client, err)
	case ageErr != nil:
		failed := q.unanswered(client, ageErr)
		failed.seen = "the age of its samples is unknown: " + failed.seen
		return failed
	case outdated != "":
		return sample{verdict: stale, seen: oneLine(outdated) + " has not been scraped since the hold began"}
	}
	q.since = time.Time{}
	return q.judge(client, series)
}

// outdated names a selector whose samples are from before the hold began. An instant query stamps its result with the
// time of evaluation however old the scrape, and only timestamp() of a bare selector tells.
func (q *query) outdated(ctx context.Context, client *endpoint.Client) (string, error) {
	if q.since.IsZero() {
		return "", nil
	}
	selectors, live := selectorsOf(q.text), false
	for _, s := range selectors {
		// Comparing ages, not times, keeps Prometheus's clock out of it.
		held := time.Since(q.since)
		age, err := evaluate(ctx, client, "time() - min(timestamp("+s.series+"))")
		if err != nil || len(age) > 0 && float64(age[0].Value) > held.Seconds() {
			return s.series, err
		}
		live = live || len(age) > 0
	}
	// A range still returns the samples of series that have all ended.
	for _, s := range selectors {
		if live || s.window == "" {
			continue
		}
		if ended, err := evaluate(ctx, client, "count(count_over_time("+s.series+"["+s.window+"]))"); err != nil || len(ended) > 0 {
			return s.series, err
		}
	}
	return "", nil
}

var errNotNumbers = errors.New("the query gives a range, text or a histogram; a check needs one number for each series")

func evaluate(ctx context.Context, client *endpoint.Client, text string) (model.Vector, error) {
	value, warnings, err := prometheus.NewAPI(client).Query(ctx, text, time.Time{})
	if err != nil {
		return nil, err
	}
	// Advice on the query begins with "PromQL". Other warnings mean that a store did not answer, and its series may be
	// the bad ones.
	if slices.ContainsFunc(warnings, func(warning string) bool { return !strings.HasPrefix(warning, "PromQL ") }) {
		return nil, endpoint.Error("warns that its answer may be partial")
	}
	switch value := value.(type) {
	case *model.Scalar:
		return model.Vector{{Value: value.Value}}, nil
	case model.Vector:
		if !slices.ContainsFunc(value, func(s *model.Sample) bool { return s == nil || s.Histogram != nil }) {
			return value, nil
		}
	}
	return nil, errNotNumbers
}

func (q *query) unanswered(client *endpoint.Client, err error) sample {
	name := "endpoint " + q.check.Prometheus
	var unreachable endpoint.Error
	var refusal *prometheus.Error
	switch {
	case errors.Is(err, errNotNumbers):
		return sample{verdict: hopeless, seen: err.Error()}
	case errors.As(err, &unreachable):
		return badSample(name+" to answer", "%s %v", name, unreachable)
	case !errors.As(err, &refusal), refusal.Type == prometheus.ErrBadResponse:
		return badSample(name+" to answer", "%s gave an answer that is neither numbers nor an error of the Prometheus API", name)
	case refusal.Type == prometheus.ErrBadData:
		return sample{verdict: hopeless, seen: name + " refuses the query: " + oneLine(client.Redact(refusal.Msg))}
	}
	return badSample(name+" to answer", "%s answered: %s", name, oneLine(client.Redact(refusal.Msg)))
}

func (q *query) judge(client *endpoint.Client, series model.Vector) sample {
	about := q.subject()
	if len(series) == 0 {
		return badSample(about.name+" to have data", "the query returned no data")
	}
	var outside []string
	for _, s := range series {
		if q.inRange(float64(s.Value)) {
			continue
		}
		reading := s.Value.String()
		if len(s.Metric) > 0 {
			reading += " for " + oneLine(client.Redact(s.Metric.String()))
		}
		outside = append(outside, reading)
	}
	if len(outside) == 0 {
		return sample{verdict: good}
	}
	slices.Sort(outside)
	return badSample(about.name+" to be "+about.condition, "it must be %s, and is %s", about.condition, rollout.Enumerate(outside, 3))
}

// inRange is false for NaN and infinity, which come from dividing by no traffic.
func (q *query) inRange(value float64) bool {
	return !math.IsNaN(value) && !math.IsInf(value, 0) &&
		(q.check.Min == nil || value >= *q.check.Min) && (q.check.Max == nil || value <= *q.check.Max)
}
