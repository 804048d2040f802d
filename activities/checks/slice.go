package checks

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"stagger.dev/stagger/activities/stopwatch"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

const (
	sliceLength = time.Minute
	// longGap is the most time that may go unwatched between two samples of one good run.
	longGap = 15 * time.Second
	// staleLimit ends the wait for a new scrape in a check with no timeout. It is a little more than the five minutes
	// after which Prometheus stops returning an old sample.
	staleLimit = 6 * time.Minute
	// staleInterval is short because each betweenUnits hold begins by waiting for a scrape.
	staleInterval = time.Second
	// earlyInterval keeps a long interval from adding to the wait for evidence.
	earlyInterval = 5 * time.Second
	// leastPatience is what a request gets even when the check's timeout is at hand.
	leastPatience = 5 * time.Second
)

type verdict int

const (
	bad verdict = iota
	good
	// stale is a sample that says nothing about the change, because a scrape is missing. It counts neither way.
	stale
	// early is like stale, but time alone will end it. So it counts against no timeout.
	early
	// hopeless is a fault that waiting can't mend, such as a syntax error.
	hopeless
)

type sample struct {
	verdict verdict
	// waitsFor holds no live value, since each change of it ends a slice. What was seen is in seen.
	waitsFor string
	seen     string
}

func badSample(waitsFor, format string, args ...any) sample {
	return sample{verdict: bad, waitsFor: waitsFor, seen: fmt.Sprintf(format, args...)}
}

// subject is what a check is about.
type subject struct {
	// name and condition make sentences such as "NAME to stay CONDITION".
	name, condition string
	// interval is the default time between samples, and patience the most that one may take.
	interval, patience time.Duration
}

// progress folds samples into a check's state.
type progress struct {
	subject
	check      plan.Check
	throughout bool
	state      rollout.CheckState
}

func sampleSlice(ctx context.Context, request rollout.CheckRequest, about subject, take func(context.Context) sample) (rollout.Checked, error) {
	p := progress{subject: about, check: request.Check, throughout: request.Throughout, state: request.State}
	watch := stopwatch.Start(nil)
	defer watch.Close()
	var counted time.Duration
	end := time.Now().Add(sliceLength)
	for {
		select {
		case <-ctx.Done():
			return rollout.Checked{}, ctx.Err()
		case <-time.After(p.untilDue(time.Now())):
		}
		bounded, cancel := context.WithTimeout(ctx, p.timeToAnswer())
		taken := take(bounded)
		cancel()
		// A request that was cut short by cancellation says nothing about the endpoint.
		if ctx.Err() != nil {
			return rollout.Checked{}, ctx.Err()
		}
		before, now, watched := p.state, time.Now(), watch.Elapsed()
		checked := p.record(taken, now, watched-counted)
		counted = watched
		changed := p.state.WaitsFor != before.WaitsFor || p.state.Good < before.Good
		if checked.Passed || checked.Failure != nil || changed || now.Add(p.untilDue(now)).After(end) {
			return checked, nil
		}
	}
}

// holding is the WaitsFor of a good run, by which a later slice knows that one is going on.
func (p *progress) holding() string {
	if p.throughout {
		return fmt.Sprintf("%s to stay %s", p.name, p.condition)
	}
	return fmt.Sprintf("%s to stay %s for %s", p.name, p.condition, p.check.For)
}

func (s subject) awaitingScrape() string { return "a new sample of " + s.name }

// untilDue is the time to the next sample: an interval after the last, or sooner if a verdict falls due.
func (p *progress) untilDue(now time.Time) time.Duration {
	pause := cmp.Or(time.Duration(p.check.Interval), p.interval)
	holding := p.state.WaitsFor == p.holding()
	if p.state.WaitsFor == p.awaitingScrape() {
		pause = min(pause, staleInterval)
	}
	if p.state.Early || p.state.Stale > 0 {
		pause = min(pause, earlyInterval)
	}
	wait := min(pause, pause-now.Sub(p.state.SampledAt))
	if holding && !p.throughout {
		wait = min(wait, time.Duration(p.check.For)-p.state.Good)
	}
	if left, limited := p.timeLeft(); limited && (!holding || !p.throughout) {
		wait = min(wait, left)
	}
	return max(0, wait)
}

func (p *progress) timeLeft() (left time.Duration, limited bool) {
	return time.Duration(p.check.Timeout) - p.state.Waited, p.check.Timeout > 0
}

func (p *progress) timeToAnswer() time.Duration {
	if left, limited := p.timeLeft(); limited && !p.throughout {
		return min(p.patience, max(left, leastPatience))
	}
	return p.patience
}

// record takes in a sample, and the time watched since the one before.
func (p *progress) record(s sample, now time.Time, watched time.Duration) rollout.Checked {
	// The wall clock, unlike the monotonic one, runs on while the machine sleeps.
	now = now.Round(0)
	wasGood := p.state.WaitsFor == p.holding()
	wasBad := !wasGood && !p.state.SampledAt.IsZero()
	// A missing scrape stops the count of a good run and doesn't end it: in a large fleet, one is missing now and then.
	switch unwatched := now.Sub(p.state.SampledAt) - watched; {
	case s.verdict == bad, unwatched > longGap:
		p.state.Good = 0
	case s.verdict == good && wasGood:
		p.state.Good += watched
	}
	if p.state.Early || s.verdict == early {
		watched = 0
	}
	if !p.throughout || wasBad {
		p.state.Waited += watched
	}
	p.state.SampledAt, p.state.Early, p.state.WaitsFor = now, s.verdict == early, s.waitsFor
	switch s.verdict {
	case good:
		p.state.WaitsFor, p.state.Stale = p.holding(), 0
	case stale:
		p.state.Stale += watched
	default:
	}
	held := s.verdict == good && p.state.Good >= time.Duration(p.check.For)
	if held && p.throughout {
		p.state.Waited = 0
	}
	if held {
		return rollout.Checked{State: p.state, Passed: !p.throughout}
	}
	return rollout.Checked{State: p.state, Failure: p.failure(s)}
}

func (p *progress) failure(s sample) *rollout.Failure {
	left, limited := p.timeLeft()
	var failure *rollout.Failure
	switch {
	case s.verdict == hopeless, s.verdict == bad && !limited:
		return rollout.Fail(p.name, "%s", s.seen)
	case s.verdict == stale && !limited && p.state.Stale >= staleLimit:
		failure = rollout.Fail(p.name, "after %s, %s", plan.Duration(staleLimit), s.seen)
	case !limited, left > 0, s.verdict == good && p.throughout:
		return nil
	case p.throughout:
		return rollout.Fail(p.name, "it has been failing for %s: %s", p.check.Timeout, s.seen)
	case s.verdict == good:
		failure = rollout.Fail(p.name, "it did not stay %s for %s within %s", p.condition, p.check.For, p.check.Timeout)
	default:
		failure = rollout.Fail(p.name, "it did not pass within %s: %s", p.check.Timeout, s.seen)
	}
	failure.TimedOut = true
	return failure
}
