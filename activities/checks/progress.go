package checks

import (
	"cmp"
	"fmt"
	"time"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// progress folds samples into a check's state.
type progress struct {
	subject
	check      plan.Check
	throughout bool
	state      rollout.CheckState
}

// stayingGood is the WaitsFor of a good run, by which a later slice knows that one is going on.
func (p *progress) stayingGood() string {
	if p.throughout {
		return fmt.Sprintf("%s to stay %s", p.name, p.condition)
	}
	return fmt.Sprintf("%s to stay %s for %s", p.name, p.condition, p.check.For)
}

// steady reports whether a during check is good, and has used up none of its timeout.
func (p *progress) steady() bool {
	return p.throughout && p.state.WaitsFor == p.stayingGood() && p.state.Waited == 0
}

// untilDue is the time to the next sample: an interval after the last, or sooner if a verdict falls due.
func (p *progress) untilDue(now time.Time) time.Duration {
	pause := cmp.Or(time.Duration(p.check.Interval), p.interval)
	isGood := p.state.WaitsFor == p.stayingGood()
	if p.state.WaitsFor == p.awaitingScrape() {
		pause = min(pause, staleInterval)
	}
	if p.state.Early || p.state.Stale > 0 {
		pause = min(pause, earlyInterval)
	}
	wait := min(pause, pause-now.Sub(p.state.SampledAt))
	if isGood && !p.throughout {
		wait = min(wait, time.Duration(p.check.For)-p.state.Good)
	}
	// The timeout of a during check runs only while it is not good.
	timeoutRuns := !isGood || !p.throughout
	if left, limited := p.timeLeft(); limited && timeoutRuns {
		wait = min(wait, left)
	}
	return max(0, wait)
}

// timeLeft is what remains of the check's timeout, if it has one.
func (p *progress) timeLeft() (left time.Duration, limited bool) {
	return time.Duration(p.check.Timeout) - p.state.Waited, p.check.Timeout > 0
}

// timeToAnswer is how long the next sample may take.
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
	wasGood := p.state.WaitsFor == p.stayingGood()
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
	p.state.SampledAt = now
	p.state.Early = s.verdict == early
	p.state.WaitsFor = s.waitsFor
	switch s.verdict {
	case good:
		p.state.WaitsFor = p.stayingGood()
		p.state.Stale = 0
	case stale:
		p.state.Stale += watched
	default:
	}
	goodLongEnough := s.verdict == good && p.state.Good >= time.Duration(p.check.For)
	if goodLongEnough && p.throughout {
		p.state.Waited = 0
	}
	if goodLongEnough {
		return rollout.Checked{State: p.state, Passed: !p.throughout}
	}
	return rollout.Checked{State: p.state, Failure: p.failure(s)}
}

// failure returns why the check fails after a sample, or nil if it goes on.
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
