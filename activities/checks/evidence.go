package checks

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"stagger.dev/stagger/activities/checks/rolled"
	"stagger.dev/stagger/activities/endpoint"
	"stagger.dev/stagger/config/plan"
)

// evidence is whether a query's value would be about the change.
type evidence struct {
	// lack, if set, says why not. It is early or stale.
	lack *sample
	// allNew says that the query reads nothing from before the change, though pods may be missing from it.
	allNew bool
	// ended has the selectors whose value would include series that have ended.
	ended []cutoff
}

// gather finds out, in this order, whether the query's ranges lie after the change, whether its series have been scraped
// since the hold began, and whether the changed pods are among what is scraped.
func (q *query) gather(ctx context.Context, client *endpoint.Client) (found evidence, err error) {
	if q.request.Throughout || len(q.selectors) == 0 {
		return found, nil
	}
	if lack := q.rangeLack(time.Now()); lack != nil {
		return evidence{lack: lack}, nil
	}
	in := inquiry{query: q, client: client}
	if owner := q.request.Change.Owner; owner.Name != "" {
		if in.workloads, err = q.workloads(ctx, owner, q.request.Cluster); err != nil {
			seen := "the changed pods can't be listed: " + oneLine(err.Error())
			found.lack = &sample{verdict: stale, waitsFor: "the changed pods to be listed", seen: seen}
			return found, nil
		}
	}
	if err := in.readClock(ctx); err != nil {
		return found, err
	}
	found, err = in.freshness(ctx)
	if err != nil || found.lack != nil || q.request.Change.Ended.IsZero() {
		return found, err
	}
	found.allNew = true
	found.lack, err = in.coverage(ctx)
	return found, err
}

// followsChange reports whether all that a selector reads must lie after the change.
func (q *query) followsChange(s selector) bool {
	return !q.request.Change.Ended.IsZero() && !s.asWritten && s.reach() > 0
}

// reach is how far back the selectors read that are not meant to cover the time before the change.
func (q *query) reach() (reach time.Duration) {
	for _, s := range q.selectors {
		if !s.asWritten {
			reach = max(reach, s.reach())
		}
	}
	return reach
}

// rangeLack returns an early sample while the query's ranges still cover the time before the change.
func (q *query) rangeLack(now time.Time) *sample {
	reach := q.reach()
	changed := q.request.Change.Ended
	if reach == 0 || changed.IsZero() || now.Sub(changed) > reach {
		return nil
	}
	return &sample{
		verdict:  early,
		waitsFor: fmt.Sprintf("%s to pass since the change, which is the range of %s", plan.Duration(reach), q.subject().name),
		seen:     "its range still covers the time before the change",
	}
}

// inquiry is the questions that go with one sample. Its times are by Prometheus's clock.
type inquiry struct {
	*query
	client    *endpoint.Client
	workloads []rolled.Workload
	now       time.Time
	// ahead is how far Prometheus's clock is ahead of the worker's, at most.
	ahead time.Duration
}

func (in *inquiry) readClock(ctx context.Context) error {
	asked := time.Now()
	clock, err := evaluate(ctx, in.client, "time()", time.Time{})
	if err != nil {
		return err
	}
	if len(clock) != 1 {
		return endpoint.Error("does not tell its time")
	}
	in.now = timeOf(clock[0].Value)
	in.ahead = in.now.Sub(asked)
	return nil
}

// theirs converts a time to Prometheus's clock.
func (in *inquiry) theirs(ours time.Time) time.Time { return ours.Add(in.ahead) }

// A source is the series of one target and pod.
type source struct {
	labels model.Metric
	// at is the time of their last sample, where that was asked for.
	at time.Time
}

// sources lists where the series of an expression come from, at a time.
func (in *inquiry) sources(ctx context.Context, at time.Time, format string, args ...any) ([]source, error) {
	series, err := evaluate(ctx, in.client, fmt.Sprintf("count by (%s) (%s)", sourceLabels(), fmt.Sprintf(format, args...)), at)
	sources := make([]source, len(series))
	for i, s := range series {
		sources[i] = source{labels: s.Metric}
	}
	return sources, err
}

// lastSamples is sources with their times, for an expression that gives timestamps.
func (in *inquiry) lastSamples(ctx context.Context, at time.Time, format string, args ...any) ([]source, error) {
	series, err := evaluate(ctx, in.client, fmt.Sprintf("max by (%s) (%s)", sourceLabels(), fmt.Sprintf(format, args...)), at)
	sources := make([]source, len(series))
	for i, s := range series {
		sources[i] = source{labels: s.Metric, at: timeOf(s.Value)}
	}
	return sources, err
}

// distinct leaves out the selectors that repeat another.
func distinct(selectors []selector) (kept []selector) {
	for _, s := range selectors {
		repeats := func(other selector) bool {
			return other.series == s.series && other.reach() == s.reach() && other.offset == s.offset
		}
		if !slices.ContainsFunc(kept, repeats) {
			kept = append(kept, s)
		}
	}
	return kept
}

func timeOf(seconds model.SampleValue) time.Time {
	return time.UnixMilli(int64(math.Round(float64(seconds) * 1000)))
}

// seconds spells a time as timestamp() gives it.
func seconds(t time.Time) string { return fmt.Sprintf("%.3f", float64(t.UnixMilli())/1000) }
