package checks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"stagger.dev/stagger/activities/checks/rolled"
	"stagger.dev/stagger/rollout"
)

const (
	// clockSlack is how far the API server's clock may be from Temporal's.
	clockSlack = time.Minute
	// sampleLifetime is how long Prometheus returns a sample.
	sampleLifetime = 5 * time.Minute
)

// coverage looks for changed pods that the query should see and can't.
func (in *inquiry) coverage(ctx context.Context) (*sample, error) {
	for _, s := range distinct(in.selectors) {
		if s.offset > 0 && !in.followsChange(s) {
			continue
		}
		if lack, err := in.coverageOf(ctx, s); lack != nil || err != nil {
			return lack, err
		}
	}
	return nil, nil
}

// coverageOf is coverage for one selector.
func (in *inquiry) coverageOf(ctx context.Context, s selector) (*sample, error) {
	end := in.now.Add(-s.offset)
	if lack, err := in.coverageAt(ctx, s, end); lack != nil || err != nil {
		return lack, err
	}
	length := s.window + s.subqueries
	if length <= 0 || !in.followsChange(s) || in.proven {
		return nil, nil
	}
	// A pod that was found only at the end of a range has too few samples in it for a rate.
	lack, err := in.coverageAt(ctx, s, end.Add(-length/2))
	if lack != nil {
		lack.verdict = early
	}
	return lack, err
}

// scraping is what the jobs behind a selector scraped before the rollout, and what they scrape at a later time.
type scraping struct {
	// scope is the matchers for those jobs, in this cluster.
	scope string
	// before and fresh are the selector's own series.
	before, fresh []source
	// targetsBefore and targets are the jobs' targets, up or down. up has those that have answered since the change.
	targetsBefore, targets, up []source
	// others has any further series by which a pod is known to be scraped.
	others []source
}

// coverageAt returns a stale sample if, at a time, a selector's jobs leave out changed pods or have no target that is up.
func (in *inquiry) coverageAt(ctx context.Context, s selector, at time.Time) (*sample, error) {
	seen, err := in.scraping(ctx, s, at)
	if err != nil {
		return nil, err
	}
	for _, w := range in.workloads {
		if missing := seen.missing(w, in.request); len(missing) > 0 {
			if seen.others, err = in.otherSeries(ctx, seen, missing, at); err != nil {
				return nil, err
			}
		}
		if missing := seen.missing(w, in.request); len(missing) > 0 {
			return &sample{
				verdict: stale, waitsFor: "Prometheus to scrape the changed pods of " + w.Name,
				seen: fmt.Sprintf("Prometheus does not scrape %s, so %s says nothing about the change there",
					rollout.Enumerate(missing, 3), oneLine(s.series)),
			}, nil
		}
	}
	if len(seen.fresh) == 0 && len(seen.targetsBefore) > 0 && len(seen.up) == 0 {
		allDown := "no target that gave " + oneLine(s.series) + " is up"
		return &sample{verdict: stale, waitsFor: in.subject().awaitingScrape(), seen: allDown}, nil
	}
	return nil, nil
}

func (in *inquiry) scraping(ctx context.Context, s selector, at time.Time) (seen scraping, err error) {
	began := in.theirs(in.request.Change.Began)
	ended := seconds(in.theirs(in.request.Change.Ended))
	// ask asks nothing more after the first error.
	ask := func(at time.Time, format string, args ...any) (found []source) {
		if err == nil {
			found, err = in.sources(ctx, at, format, args...)
		}
		return found
	}
	// The scrape just before the rollout may have failed.
	seen.before = ask(began, "last_over_time(%s[%s])", s.series, model.Duration(sampleLifetime))
	seen.fresh = ask(at, "timestamp(%s) >= %s", s.series, ended)
	hasSeries := len(seen.before)+len(seen.fresh) > 0
	// A counter of errors may never have had a series. The job that it names is then all that there is to go by.
	jobs := s.matching(func(m matcher) bool { return m.label == model.JobLabel })
	if hasSeries {
		jobs = jobsOf(seen.before, seen.fresh) + ","
	}
	if jobs == "" {
		return seen, err
	}
	seen.scope = jobs + s.inCluster(in.request.Cluster)
	seen.targetsBefore = ask(began, "up{%s}", seen.scope)
	seen.targets = ask(at, "up{%s}", seen.scope)
	seen.up = ask(at, "timestamp(up{%[1]s}) >= %[2]s and up{%[1]s} == 1", seen.scope, ended)
	if !hasSeries {
		seen.before, seen.fresh = seen.targetsBefore, seen.up
	}
	return seen, err
}

// otherSeries asks whether the jobs have any series at all for some pods. That is how a pod shows in a job whose targets are
// not the pods themselves, such as the kubelets or kube-state-metrics.
func (in *inquiry) otherSeries(ctx context.Context, seen scraping, pods []string, at time.Time) (found []source, err error) {
	sinceChange := model.Duration(min(sampleLifetime, at.Sub(in.theirs(in.request.Change.Ended))).Truncate(time.Millisecond))
	own := slices.Concat(seen.before, seen.fresh)
	for _, label := range podLabels() {
		if sinceChange <= 0 || !slices.ContainsFunc(own, func(s source) bool { return s.labels[label] != "" }) {
			continue
		}
		// Prometheus itself writes up and scrape_*, also for a target that is down.
		series := fmt.Sprintf(`{%s%s,__name__!~"up|scrape_.+"}`, seen.scope, oneOf(label, pods))
		more, err := in.sources(ctx, at, "%[1]s and last_over_time(%[1]s[%[2]s])", series, sinceChange)
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	return found, nil
}

// missing names the changed pods of a workload that should be scraped and are not.
func (s scraping) missing(w rolled.Workload, request rollout.CheckRequest) (names []string) {
	skipped := rollout.SkipsIn(request.Change.Skip, w.Namespace)
	if readsWorkload := len(podsIn(w, s.before, s.fresh)) > 0; !readsWorkload || slices.Contains(skipped, w.Name) {
		return nil
	}
	scraped := podsIn(w, s.fresh, s.up, s.others)
	discovered := podsIn(w, s.targets)
	// A job may scrape only some of a workload's pods, such as its leader. As many as before are then enough.
	usual := cmp.Or(len(podsIn(w, s.targetsBefore)), len(podsIn(w, s.before)))
	present := 0
	for _, pod := range w.Pods {
		if scraped[pod.Name] && !pod.Bystander {
			present++
		}
	}
	asManyAsBefore := usual > 0 && present >= usual
	for _, pod := range w.Pods {
		// Pods that an autoscaler adds during the hold are not waited for, since more may always follow.
		createdForChange := pod.Created.After(request.Change.Began.Add(-clockSlack)) && pod.Created.Before(request.Since.Add(clockSlack))
		changed := pod.Updated && createdForChange
		notOfTheJob := asManyAsBefore && !discovered[pod.Name]
		excused := notOfTheJob || slices.Contains(skipped, pod.Name)
		if changed && !scraped[pod.Name] && !excused {
			names = append(names, pod.Name)
		}
	}
	return names
}
