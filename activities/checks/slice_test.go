package checks

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

const second = time.Second

// scripted runs a check in simulated time, slice after slice as the engine does.
type scripted struct {
	hold, timeout time.Duration
	throughout    bool
	// verdictAt is the endpoint's answer at each time since the start.
	verdictAt func(time.Duration) verdict
	// gaps is the time that passes unwatched after each slice, by its number.
	gaps map[int]time.Duration
}

type outcome struct {
	rollout.Checked
	took   time.Duration
	slices int
}

func (s scripted) run(t *testing.T) (result outcome) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		request := rollout.CheckRequest{Throughout: s.throughout, Check: plan.Check{For: plan.Duration(s.hold), Timeout: plan.Duration(s.timeout)}}
		about := subject{name: "errors", condition: "at most 1", interval: 5 * second, patience: 30 * second}
		for !result.Passed && result.Failure == nil && result.took < 10*time.Minute {
			began := time.Now()
			checked, err := sampleSlice(t.Context(), request, about, func(context.Context) sample {
				taken := sample{verdict: s.verdictAt(time.Since(start)), waitsFor: "errors to fall", seen: "it is 7"}
				if taken.verdict == stale {
					taken.waitsFor = about.awaitingScrape()
				}
				return taken
			})
			require.NoError(t, err)
			require.LessOrEqual(t, time.Since(began), sliceLength)
			result = outcome{Checked: checked, took: time.Since(start), slices: result.slices + 1}
			request.State = checked.State
			time.Sleep(s.gaps[result.slices])
		}
	})
	return result
}

func always(v verdict) func(time.Duration) verdict { return func(time.Duration) verdict { return v } }

// goodExcept gives another verdict inside each pair of times, in seconds.
func goodExcept(v verdict, bounds ...float64) func(time.Duration) verdict {
	return func(now time.Duration) verdict {
		for i := 0; i < len(bounds); i += 2 {
			if bounds[i] <= now.Seconds() && now.Seconds() < bounds[i+1] {
				return v
			}
		}
		return good
	}
}

func TestACheckPassesOnceItsSamplesHaveStayedGood(t *testing.T) {
	for name, test := range map[string]struct {
		scripted
		want time.Duration
	}{
		"at once with no for":                     {scripted{verdictAt: always(good)}, 0},
		"between two intervals":                   {scripted{hold: 7 * second, verdictAt: always(good)}, 7 * second},
		"over several slices":                     {scripted{hold: 200 * second, verdictAt: always(good)}, 200 * second},
		"after a bad spell":                       {scripted{hold: 30 * second, timeout: time.Hour, verdictAt: goodExcept(bad, 20, 40)}, 70 * second},
		"after a new scrape":                      {scripted{hold: 10 * second, verdictAt: goodExcept(stale, 0, 12)}, 22 * second},
		"after a range that outlasts the timeout": {scripted{hold: 10 * second, timeout: 20 * second, verdictAt: goodExcept(early, 0, 300)}, 310 * second},
		"after a range that outlasts staleLimit":  {scripted{verdictAt: goodExcept(early, 0, 500)}, 500 * second},
		"not counting a missed scrape":            {scripted{hold: 500 * second, verdictAt: goodExcept(stale, 400, 410)}, 515 * second},
		"not counting a short gap":                {scripted{hold: 100 * second, verdictAt: always(good), gaps: map[int]time.Duration{2: 10 * second}}, 110 * second},
		"from zero after a long gap":              {scripted{hold: 100 * second, verdictAt: always(good), gaps: map[int]time.Duration{2: 40 * second}}, 200 * second},
		"with no timeout run in a gap":            {scripted{timeout: 30 * second, verdictAt: goodExcept(bad, 0, 110), gaps: map[int]time.Duration{1: 100 * second}}, 110 * second},
	} {
		t.Run(name, func(t *testing.T) {
			result := test.run(t)
			assert.True(t, result.Passed, "%+v", result.Failure)
			assert.Equal(t, test.want, result.took)
		})
	}
}

func TestACheckFailsWithWhatWasSeen(t *testing.T) {
	for name, test := range map[string]struct {
		scripted
		want     time.Duration
		cause    string
		timedOut bool
	}{
		"on the first bad sample": {scripted{hold: time.Minute, verdictAt: goodExcept(bad, 20, 21)}, 20 * second, "it is 7", false},
		"at its timeout":          {scripted{timeout: 92 * second, verdictAt: always(bad)}, 92 * second, "it did not pass within 1m32s: it is 7", true},
		"when good too late": {
			scripted{hold: 30 * second, timeout: time.Minute, verdictAt: goodExcept(bad, 0, 40)},
			time.Minute, "it did not stay at most 1 for 30s within 1m", true,
		},
		"at once when hopeless": {scripted{timeout: time.Hour, verdictAt: always(hopeless)}, 0, "it is 7", false},
		"with no new scrape":    {scripted{verdictAt: always(stale)}, staleLimit, "after 6m, it is 7", true},
		"during":                {scripted{throughout: true, verdictAt: goodExcept(bad, 300, 301)}, 300 * second, "it is 7", false},
		"during, when bad for its timeout": {
			scripted{throughout: true, timeout: 20 * second, verdictAt: goodExcept(bad, 100, 115, 200, 300)},
			220 * second, "it has been failing for 20s: it is 7", false,
		},
		"during, when bad again too soon": {
			scripted{throughout: true, timeout: 20 * second, hold: time.Minute, verdictAt: goodExcept(bad, 100, 115, 130, 145)},
			135 * second, "it has been failing for 20s: it is 7", false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := test.run(t)
			assert.Equal(t, &rollout.Failure{Object: "errors", Cause: test.cause, TimedOut: test.timedOut}, result.Failure)
			assert.Equal(t, test.want, result.took)
		})
	}
}

func TestADuringCheckNeverPassesAndRecordsOneSliceAMinute(t *testing.T) {
	result := scripted{throughout: true, verdictAt: always(good)}.run(t)
	assert.False(t, result.Passed)
	assert.Nil(t, result.Failure)
	assert.Equal(t, 11, result.slices)
}

func TestAnIdleSliceEndsOnlyWithABadSampleAndOnceSamplesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		request := rollout.CheckRequest{Throughout: true, Check: plan.Check{For: plan.Duration(time.Minute), Timeout: plan.Duration(time.Hour)}}
		about := subject{name: "errors", condition: "at most 1", interval: 5 * second, patience: 30 * second}
		slice := func(idle, once bool) (steady bool, ended time.Duration) {
			request.Idle, request.Once = idle, once
			checked, err := sampleSlice(t.Context(), request, about, func(context.Context) sample {
				return sample{verdict: goodExcept(bad, 86400, 86405)(time.Since(start)), waitsFor: "errors to fall"}
			})
			require.NoError(t, err)
			request.State = checked.State
			return checked.Steady, time.Since(start)
		}

		steady, _ := slice(false, false)
		assert.True(t, steady)
		_, ended := slice(false, true)
		assert.Zero(t, ended)
		steady, ended = slice(true, false)
		assert.False(t, steady)
		assert.Equal(t, 24*time.Hour, ended)
		steady, _ = slice(false, false)
		assert.False(t, steady, "it is good again, but has used up some of its timeout")
		steady, _ = slice(false, false)
		assert.True(t, steady)
	})
}

func TestCancellationIsNoVerdict(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	checked, err := sampleSlice(ctx, rollout.CheckRequest{}, subject{patience: time.Minute}, func(context.Context) sample {
		cancel()
		return sample{verdict: bad}
	})
	require.ErrorIs(t, err, context.Canceled)
	assert.Zero(t, checked)
}
