package checks

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"stagger.dev/stagger/activities/checks/rolled"
)

// An instant query stamps its result with the time of evaluation however old the scrape, and only timestamp() of a bare
// selector tells. Prometheus marks the end of most series, but not of those that bring their own timestamps, as cAdvisor's
// do. It returns their last sample for five more minutes.

const (
	// scrapedSilence is how far a series may lag behind the scrapes of its target. The kubelet's lag by up to half a minute.
	scrapedSilence = 45 * time.Second
	// pushedSilence is how long a series with no target may go without a sample. They are mostly sent every minute.
	pushedSilence = 2 * time.Minute
)

// A cutoff says that the series of a selector have ended if they have no sample after a time.
type cutoff struct {
	selector selector
	last     time.Time
}

// withoutEnded returns a query that doesn't read the series that have ended. The cutoffs are in the query's order.
func withoutEnded(text string, cutoffs []cutoff) string {
	for _, c := range slices.Backward(cutoffs) {
		s := c.selector
		// In parentheses, timestamp() would give the time of evaluation.
		before, _ := tokensBefore(text, s.start)
		if function, _ := enclosingCall(before); function != "timestamp" {
			text = fmt.Sprintf("%s(%s and timestamp(%[2]s) > %s)%s", text[:s.start], text[s.start:s.end], seconds(c.last), text[s.end:])
		}
	}
	return text
}

// freshness looks for series whose last sample is too old, and that may yet get another.
func (in *inquiry) freshness(ctx context.Context) (found evidence, err error) {
	anyFresh := false
	for _, s := range in.selectors {
		at, since := in.now, in.theirs(in.request.Since)
		switch {
		case in.followsChange(s) && s.window > 0:
			anyFresh = true
			continue
		case in.followsChange(s):
			// The first evaluation of a subquery looks further back, for the last sample before it.
			at, since = in.now.Add(-s.reach()), in.theirs(in.request.Change.Ended)
		case s.offset > 0:
			continue
		}
		ages, err := in.ages(ctx, s, at, since)
		if err != nil {
			return found, err
		}
		anyFresh = anyFresh || ages.anyFresh
		last, wait := ages.judge(in.workloads)
		if wait != good {
			return evidence{lack: in.unscraped(s, wait)}, nil
		}
		if len(ages.old) > 0 && s.window == 0 {
			found.ended = append(found.ended, cutoff{s, last})
		}
	}
	if !anyFresh {
		found.lack, err = in.onlyEndedInRange(ctx)
	}
	return found, err
}

// onlyEndedInRange finds a range that would be judged on series that have all ended.
func (in *inquiry) onlyEndedInRange(ctx context.Context) (*sample, error) {
	for _, s := range in.selectors {
		if s.reach() == 0 || s.offset > 0 || in.followsChange(s) {
			continue
		}
		ended, err := in.sources(ctx, in.now, "last_over_time(%s[%s])", s.series, model.Duration(s.reach()))
		if err != nil || len(ended) > 0 {
			return in.unscraped(s, stale), err
		}
	}
	return nil, nil
}

func (in *inquiry) unscraped(s selector, wait verdict) *sample {
	seen := oneLine(s.series) + " has not been scraped since the hold began"
	return &sample{verdict: wait, waitsFor: in.subject().awaitingScrape(), seen: seen}
}

// ages is how old the series of a selector were at a time.
type ages struct {
	at, since time.Time
	// old has the series with no sample since then, and anyFresh says that there are others.
	old      []source
	anyFresh bool
	// scrapes has the last scrape of each target in the jobs of the old series, whether it succeeded or not.
	scrapes map[target]time.Time
}

// target is what Prometheus scrapes.
type target struct{ job, instance model.LabelValue }

func (s source) target() target {
	return target{s.labels[model.JobLabel], s.labels[model.InstanceLabel]}
}

func (in *inquiry) ages(ctx context.Context, s selector, at, since time.Time) (ages, error) {
	a := ages{at: at, since: since, scrapes: map[target]time.Time{}}
	var err error
	if a.old, err = in.lastSamples(ctx, at, "timestamp(%s) < %s", s.series, seconds(since)); err != nil {
		return a, err
	}
	fresh, err := evaluate(ctx, in.client, fmt.Sprintf("count(timestamp(%s) >= %s)", s.series, seconds(since)), at)
	a.anyFresh = len(fresh) > 0
	if err != nil || len(a.old) == 0 {
		return a, err
	}
	scrapes, err := in.lastSamples(ctx, at, "timestamp(up{%s})", jobsOf(a.old))
	for _, scrape := range scrapes {
		a.scrapes[scrape.target()] = scrape.at
	}
	return a, err
}

// judge returns good if every old series has ended, with the time of their last sample. Otherwise it returns stale while a
// scrape is missing, and early while a series has not been silent for long enough to count as ended.
func (a ages) judge(workloads []rolled.Workload) (last time.Time, wait verdict) {
	wait = good
	for _, old := range a.old {
		scraped, hasTarget := a.scrapes[old.target()]
		silence, enough := scraped.Sub(old.at), scrapedSilence
		if !hasTarget {
			silence, enough = a.at.Sub(old.at), pushedSilence
		}
		switch {
		case hasTarget && scraped.Before(a.since):
			return last, stale
		case slices.ContainsFunc(workloads, old.isOfReplacedPod):
		case !a.anyFresh:
			// An exporter that is stuck, or whose timestamps all lag, is no sign that anything has ended.
			return last, stale
		case silence < enough:
			wait = early
		}
		if old.at.After(last) {
			last = old.at
		}
	}
	return last, wait
}
