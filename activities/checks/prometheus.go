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
	check     plan.Check
	text      string
	request   rollout.CheckRequest
	selectors []selector
	workloads Workloads
	// proven says that a sample has been good.
	proven bool
}

func newQuery(request rollout.CheckRequest, workloads Workloads) (*query, error) {
	text, err := fillQuery(request.Check.Query, request.Cluster)
	var selectors []selector
	if err == nil {
		selectors, err = selectorsOf(text)
	}
	if err != nil {
		return nil, fmt.Errorf("query %s: %w", oneLine(request.Check.Query), err)
	}
	return &query{
		check: request.Check, text: text, request: request, selectors: selectors, workloads: workloads, proven: request.State.Good > 0,
	}, nil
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
	// Evidence is gathered first: a scrape that lands between the two questions must not vouch for the value before it.
	found, evidenceErr := q.gather(ctx, client)
	series, err := evaluate(ctx, client, withoutEnded(q.text, found.ended), time.Time{})
	switch {
	case err != nil:
		// A fault of the query shows at once, but an outage matters only when there is something to judge.
		tooEarly := found.lack != nil && found.lack.verdict == early
		if failed := q.unanswered(client, err); failed.verdict == hopeless || !tooEarly {
			return failed
		}
	case evidenceErr != nil:
		failed := q.unanswered(client, evidenceErr)
		failed.seen = "the age of its samples is unknown: " + failed.seen
		return failed
	}
	judged := q.judge(client, series)
	// Pods that are missing at first may explain a bad value. Once one has been good, they excuse none.
	turnedBad := q.proven && found.allNew && judged.verdict == bad
	if found.lack != nil && !turnedBad {
		return *found.lack
	}
	q.proven = q.proven || judged.verdict == good
	return judged
}

var errNotNumbers = errors.New("the query gives a range, text or a histogram; a check needs one number for each series")

// evaluate asks for the value of a query at a time by Prometheus's clock, or with the zero time, now.
func evaluate(ctx context.Context, client *endpoint.Client, text string, at time.Time) (model.Vector, error) {
	value, warnings, err := prometheus.NewAPI(client).Query(ctx, text, at)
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

// unanswered words an error as a sample. It is hopeless if the query is at fault, and otherwise bad.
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

// judge returns a good sample if there are series, and all are in range.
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
		value := s.Value.String()
		if len(s.Metric) > 0 {
			value += " for " + oneLine(client.Redact(s.Metric.String()))
		}
		outside = append(outside, value)
	}
	if len(outside) == 0 {
		return sample{verdict: good}
	}
	slices.Sort(outside)
	return badSample(about.name+" to be "+about.condition, "it must be %s, and is %s", about.condition, rollout.Enumerate(outside, 3))
}

// inRange reports whether a value is within the check's bounds. NaN and infinity, which come from dividing by no traffic,
// never are.
func (q *query) inRange(value float64) bool {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return false
	}
	highEnough := q.check.Min == nil || value >= *q.check.Min
	lowEnough := q.check.Max == nil || value <= *q.check.Max
	return highEnough && lowEnough
}
